// Where certificates come from: the configuration's list, discovery, or cert-manager's objects.
import { z } from 'zod';
import type { Interest, JobItem } from '../../job/job.js';
import { allow, type Permission } from '../../job/permission.js';
import type { Result, Status } from '../../job/result.js';
import type { Run } from '../../job/run.js';
import type { NamespacedName } from '../../kube/api.js';
import { KubeError } from '../../kube/errors.js';
import type { ObjectId } from '../../kube/mirror.js';
import { NAMESPACES } from '../../kube/resources/core.js';
import { metadata } from '../../kube/resources/metadata.js';
import { SECRETS } from '../../kube/resources/secrets.js';
import type { Caller } from '../../servers/caller.js';
import type { CallerObject } from '../../servers/kinds.js';
import { listerOf } from '../../servers/lists.js';
import { CERTIFICATE_STATUS } from '../../servers/renewal.js';
import type { ClusterView } from '../../servers/view.js';
import { oncePer } from '../../util/memo.js';
import { matchesSelector, type Selector } from '../../util/selector.js';
import type { Reconciled } from '../apply/reconcile.js';
import { permissions, targetInterests, watches } from '../permissions.js';
import type { CertificateRun } from '../run.js';
import type { CertificateSpec } from '../spec.js';
import { ALL } from './names.js';

/** A certificate for the planner, and what its source adds to the outcome. */
export interface Task {
  readonly spec: CertificateSpec;
  /** What the spec rests on is enough to find that all is well, and not for a write. */
  readonly isReadOnly?: boolean;
  /** The run's `rotate` or `retire` is not for this one. */
  readonly isExempt?: boolean;
  /** It runs in an install hook, while its server may be down until the install is done. */
  readonly isHook?: boolean;
  /** Its source has seen something amiss, of which no watch may have told. */
  readonly isInDoubt?: boolean;
  /** The objects that ask for it, and all that `conclude` takes from those. */
  readonly request?: { readonly ids: readonly ObjectId[]; readonly content: unknown };
  /** The Secret in its cluster whose CA signs it. */
  readonly signedWith?: NamespacedName | undefined;
  /** The source's own writes. They come before the next round, and wait for no pod. */
  conclude?(reconciled: Reconciled): Promise<Result>;
  /** Given where each of its Services gets a result, in their order. Omitted: one result for all. */
  readonly resultNames?: readonly string[];
  /** Takes the results, with the verdicts on its servers, and gives those to be told. */
  report?(results: readonly Result[]): Result[];
}

/** What a source has in one cluster. */
export interface Found {
  /** Each round waits for the one before it. */
  readonly rounds: readonly (readonly Task[])[];
  /** In focus or not. No later source gets their caBundles. */
  readonly keeps: readonly CertificateSpec[];
  /** No later source gets these. */
  readonly secrets?: readonly NamespacedName[];
  /** The names of its results, in focus or not. */
  readonly names?: readonly string[];
  /** Those that ask it for a certificate. */
  readonly objects?: readonly Created[];
  /** Why something may have been missed. */
  readonly blindSpots?: readonly KubeError[];
  /** The results that no planner gives, once every round of every source is done. */
  rest?(): Promise<Result[]>;
}

/** Its neighbours are the certificates that earlier sources keep. */
export interface SourceRun extends CertificateRun {
  /** What it is to cover: `*`, `NAMESPACE/*` or one name. */
  readonly scope: string;
  readonly isWanted: (name: string) => boolean;
  /** After a change to caBundles alone: the certificates that had all of that object's servers. */
  readonly concerned?: readonly CertificateSpec[] | undefined;
  /** Whether the configuration or an earlier source has another use for this Secret. */
  readonly isTaken: (secret: NamespacedName, options?: { unlessMonitored?: boolean }) => boolean;
  /** Whether an earlier source has a result of this name. */
  readonly isNamed: (name: string) => boolean;
}

export interface CertificateSource extends JobItem {
  /** Given for one that the configuration lists, which is known without asking the cluster. */
  readonly listed?: CertificateSpec;
  /** Given for one that injects: the callers whose caBundle it can keep. */
  readonly injected?: (run: SourceRun) => Promise<readonly Caller[]>;
  /** Given for one that stands back for another program, whose start no watch would tell. */
  readonly hasRival?: (view: ClusterView) => Promise<boolean>;
  find(run: SourceRun): Promise<Found>;
  /** For `cleanup`: what is uninstalled is no longer found, so only its record leads to it. */
  leftovers(run: SourceRun): Promise<CertificateSpec[] | undefined>;
  /** The Secrets whose record may have the cache of CRDs. It is told the other callers. */
  recorded(view: ClusterView, others: readonly CallerObject[]): Promise<NamespacedName[]>;
  permissions(isLive: boolean): Permission[];
  hubPermissions(): Permission[];
  watches(): Interest[];
}

const byName = oncePer(
  (specs: readonly CertificateSpec[]) => new Map(specs.map((spec) => [spec.name, spec])),
);

export function configuredSource(spec: CertificateSpec): CertificateSource {
  const isHook = spec.createSecret === 'always';
  return {
    name: spec.name,
    clusterSelector: spec.clusterSelector,
    listed: spec,
    find({ neighbours }) {
      const own = byName(neighbours).get(spec.name) ?? spec;
      return Promise.resolve({ rounds: [[{ spec: own, isHook }]], keeps: [own] });
    },
    leftovers: () => Promise.resolve([spec]),
    recorded: () => Promise.resolve([spec.secret]),
    permissions: (isLive) => permissions(spec, isLive),
    hubPermissions: () => spec.issuer?.hubPermissions() ?? [],
    watches: () => watches(spec),
  };
}

/** What the keys `discovery` and `certManager` have in common, with every default applied. */
export interface SourceSettings extends JobItem {
  readonly namespaceSelector?: Selector | undefined;
  /** What every found certificate has, but for its name, Secret and Services. */
  readonly template: CertificateSpec;
}

const LABELLED = {
  ...NAMESPACES,
  schema: z.object({ metadata: metadata.pick({ name: true, labels: true }) }),
};
const listNamespaces = listerOf(LABELLED, { metadataOnly: true });

/** What has no namespace counts as having no labels. With `only`, no other namespace is selected. */
export async function selectNamespaces(
  { api, mirroring }: ClusterView,
  { namespaceSelector }: SourceSettings,
  only?: string,
): Promise<NamespaceSelection> {
  const list = (): ReturnType<typeof listNamespaces> =>
    only && !mirroring
      ? api.list(LABELLED, { metadataOnly: true, fieldSelector: `metadata.name=${only}` })
      : listNamespaces(api, mirroring);
  const all = namespaceSelector ? await list() : [];
  const labels = new Map(all.map(({ metadata }) => [metadata.name, metadata.labels]));
  const has = (namespace = ''): boolean =>
    (only === undefined || namespace === only) &&
    matchesSelector(namespaceSelector, labels.get(namespace) ?? {});
  return { has, isEmpty: all.length > 0 && ![...labels.keys()].some(has) };
}

export interface NamespaceSelection {
  readonly has: (namespace?: string) => boolean;
  /** The selector matches none of the namespaces. */
  readonly isEmpty: boolean;
}

/** A slip in the selector must not look like a cluster with nothing to do. */
export function nothingSelected(
  run: SourceRun,
  key: string,
  { isEmpty }: NamespaceSelection,
): Result[] {
  const message = `No namespace matches ${key}.namespaceSelector. Check it, and the namespaces' labels.`;
  const isSaid = isEmpty && run.scope === ALL && !run.intent;
  return isSaid
    ? [resultOf(run, { name: key, state: 'Skipped', reason: 'NothingMatches', message })]
    : [];
}

/** One of the template's rights, for every certificate that may be found. RBAC cannot name those. */
export function everywhere({ verb, group, resource }: Permission): Permission {
  return { verb, group, resource };
}

export function commonPermissions(
  { template, namespaceSelector }: SourceSettings,
  isLive: boolean,
): Permission[] {
  const isOfSecrets = ({ resource }: Permission): boolean => resource === SECRETS.plural;
  return [
    ...permissions(template, isLive)
      .filter((each) => template.mode === 'manage' || !isOfSecrets(each))
      .map(everywhere),
    ...allow(['get'], CERTIFICATE_STATUS),
    ...(namespaceSelector ? allow(['list'], NAMESPACES) : []),
  ];
}

/** A change to one of these starts a search of its namespace, or of the cluster if it has none. */
export function searchOn(interest: Omit<Interest, 'focus'>): Interest {
  return { ...interest, focus: ({ namespace }) => ({ kind: 'discovery', namespace }) };
}

export function commonWatches({ template, namespaceSelector }: SourceSettings): Interest[] {
  const ofNamespaces: Interest[] = [
    { resource: NAMESPACES, focus: ({ name }) => ({ kind: 'discovery', namespace: name }) },
  ];
  return [...targetInterests(template).map(searchOn), ...(namespaceSelector ? ofNamespaces : [])];
}

/** A result that no planner gave. */
export type Judged = Status &
  Pick<Result, 'name' | 'notBefore' | 'notAfter' | 'ready' | 'namespace'>;

export function resultOf({ cluster }: Pick<Run, 'cluster'>, judged: Judged): Result {
  return { cluster: cluster.name, kind: 'Certificate', ...judged, actions: [] };
}

/** `rotate` and `retire` must not seem to have worked. */
export function unmanaged<Verdict extends Judged>(verdict: Verdict): Verdict {
  if (verdict.state === 'Unreachable') return verdict;
  const message = `Nothing was changed: certrotor does not manage it.\n${verdict.message}`;
  return { ...verdict, state: 'Broken', reason: 'OnlyMonitored', message };
}

export interface Created {
  readonly namespace?: string | undefined;
  readonly creationTimestamp?: string | null | undefined;
}
