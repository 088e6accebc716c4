// Git is a writer that always comes back. Managed fields show which tool applies a caBundle or a
// Secret's data, until certrotor changes that field: from then on its own annotation does.
import { z } from 'zod';
import { hasField } from '../../kube/resources/field-set.js';
import {
  type FieldPath,
  type ManagedFields,
  type Metadata,
  owners,
  TRUST_MARK,
} from '../../kube/resources/metadata.js';
import { parseJson } from '../../util/values.js';
import { brief } from '../../util/words.js';

/** On an object whose caBundles or data the tool has been told to leave alone. */
export const IGNORED_BY_SYNC = 'certrotor/ignored-by-sync';

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/** These apply manifests when they are asked to. They keep no CA, and renew nothing. */
export const INSTALLERS =
  /^(certrotor|helm|tiller|kubectl|kustomize|argo|flux|kapp|kpt|tanka|timoni|werf|terraform|opentofu|pulumi|ansible|puppet|skaffold|spinnaker)/i;
/** These set single fields, which no manifest need have. */
const AMENDERS = /^(certrotor|kubectl-(patch|edit))/;

interface Tool {
  readonly tool: string;
  /** The object that tells it what to apply, where certrotor knows what to change in that. */
  readonly kind?: 'Kustomization' | 'HelmRelease' | 'Application';
  readonly manager: RegExp;
  /** The label or annotation by which it knows its objects. Whoever applies that is the tool too. */
  readonly tracking?: string;
}

// prettier-ignore
const TOOLS: readonly Tool[] = [
  { tool: 'Flux', kind: 'Kustomization', manager: /^kustomize-controller/, tracking: 'kustomize.toolkit.fluxcd.io/name' },
  { tool: 'Flux', kind: 'HelmRelease', manager: /^helm-controller/, tracking: 'helm.toolkit.fluxcd.io/name' },
  { tool: 'Argo CD', kind: 'Application', manager: /^argo-?cd/i, tracking: 'argocd.argoproj.io/tracking-id' },
  { tool: 'Flux Operator', manager: /^flux-operator/ },
  { tool: 'Config Sync', manager: /^configsync\.gke\.io/, tracking: 'configmanagement.gke.io/managed' },
  { tool: 'Fleet', manager: /^fleet-?agent/ },
  { tool: 'kapp-controller', manager: /^kapp/, tracking: 'kapp.k14s.io/app' },
  { tool: 'Open Cluster Management', manager: /^work-agent/ },
];

export interface GitApplier extends Pick<Tool, 'tool' | 'kind'> {
  readonly manager: string;
  /** The name of the Kustomization, HelmRelease or Application, where the object tells it. */
  readonly source: string | undefined;
  readonly isServerSide: boolean;
  /** When it last changed the object. */
  readonly appliedAt: string | undefined;
  /** The value is the one from Git. False: certrotor has changed it since the last sync. */
  readonly isCurrent: boolean;
  /** What it would delete from the cluster, were that taken out of Git. */
  readonly unshared: readonly FieldPath[];
}

const mark = z.object({ appliedBy: z.string(), appliedAt: z.string().optional() });

function toolOf(metadata: Metadata, manager: string): Tool | undefined {
  const tracks = (key: string): boolean =>
    ['f:labels', 'f:annotations'].some((section) =>
      owners(metadata, ['f:metadata', section, `f:${key}`]).includes(manager),
    );
  return (
    TOOLS.find((each) => each.manager.test(manager)) ??
    TOOLS.find(({ tracking }) => tracking && tracks(tracking))
  );
}

function entriesOf({ managedFields = [] }: Metadata, name: string): ManagedFields[] {
  return managedFields.filter(({ manager }) => manager === name);
}

function lastChangeBy(metadata: Metadata, manager: string): string | undefined {
  return entriesOf(metadata, manager)
    .flatMap(({ time }) => time ?? [])
    .sort()
    .at(-1);
}

function appliesOnServer(metadata: Metadata, manager: string): boolean {
  return entriesOf(metadata, manager).some(({ operation }) => operation === 'Apply');
}

/**
 * On the client's side a tool gets only the fields that it changes, and so none of an install that it
 * has taken over. kubectl's copy of its manifest tells. Without one, it has what the installer had.
 */
function clientSideManager(metadata: Metadata, fields: readonly FieldPath[]): string | undefined {
  const { managedFields = [], annotations } = metadata;
  const copy = annotations?.[LAST_APPLIED];
  const copiers = owners(metadata, ['f:metadata', 'f:annotations', `f:${LAST_APPLIED}`]);
  const applies = (manager: string): boolean =>
    copy && copiers.includes(manager)
      ? fields.some(
          (field) =>
            copy.includes(field.at(-1)?.slice(2) ?? '') && hasField(parseJson(copy), field),
        )
      : isInstallers(metadata, fields);
  return managedFields
    .flatMap(({ manager }) => manager ?? [])
    .find((each) => !appliesOnServer(metadata, each) && toolOf(metadata, each) && applies(each));
}

function isInstallers(metadata: Metadata, fields: readonly FieldPath[]): boolean {
  return fields.some((field) =>
    owners(metadata, field).some((each) => INSTALLERS.test(each) && !AMENDERS.test(each)),
  );
}

/** A sync that came later, and left the value alone, no longer has it. */
function overwrittenManager(metadata: Metadata): string | undefined {
  return Object.entries(metadata.annotations ?? {})
    .flatMap(
      ([key, text]) => (key.startsWith(TRUST_MARK) && mark.safeParse(parseJson(text)).data) || [],
    )
    .find(({ appliedBy, appliedAt = '' }) => (lastChangeBy(metadata, appliedBy) ?? '') <= appliedAt)
    ?.appliedBy;
}

function sourceOf(
  { labels, annotations }: Metadata,
  { kind, tracking = '' }: Tool,
): string | undefined {
  const all = { ...labels, ...annotations };
  const [name] = all[tracking]?.split(':') ?? [];
  const namespace =
    kind === 'Application' ? undefined : all[tracking.replace(/name$/, 'namespace')];
  return kind && name ? brief([namespace, name].filter(Boolean).join('/')) : undefined;
}

/** The tool whose next sync would put its own value in one of these fields. */
export function gitApplierOf(
  metadata: Metadata,
  fields: readonly FieldPath[],
): GitApplier | undefined {
  if (metadata.annotations?.[IGNORED_BY_SYNC] === 'true') return undefined;
  const owner = fields
    .flatMap((field) => owners(metadata, field))
    .find((name) => toolOf(metadata, name));
  const manager = owner ?? overwrittenManager(metadata) ?? clientSideManager(metadata, fields);
  const found = manager === undefined ? undefined : toolOf(metadata, manager);
  if (manager === undefined || !found) return undefined;

  const isServerSide = appliesOnServer(metadata, manager);
  const isUnshared = (field: FieldPath): boolean => owners(metadata, field).join() === manager;
  return {
    tool: found.tool,
    kind: found.kind,
    manager,
    source: sourceOf(metadata, found),
    isServerSide,
    appliedAt: lastChangeBy(metadata, manager),
    isCurrent: owner !== undefined || (!isServerSide && isInstallers(metadata, fields)),
    unshared: isServerSide ? fields.filter(isUnshared) : [],
  };
}

/** For these entries of a Secret. A manifest may have them under `stringData`, which is never stored. */
export function gitApplierOfSecret(
  metadata: Metadata,
  entries: readonly string[],
): GitApplier | undefined {
  const under = (section: string): FieldPath[] => entries.map((entry) => [section, `f:${entry}`]);
  const found = gitApplierOf(metadata, [...under('f:data'), ...under('f:stringData')]);
  return (
    found && { ...found, unshared: found.unshared.filter(([section]) => section === 'f:data') }
  );
}
