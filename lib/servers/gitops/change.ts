// What to change in Git, so that a sync leaves a certificate to certrotor. No step of it takes a
// caBundle or a key out of the cluster, whether or not certrotor has run yet.
import { stringify } from 'yaml';
import { INDENT, kubectl } from '../../job/remedy.js';
import { groupOf, type NamespacedName, type Resource } from '../../kube/api.js';
import { sharing } from '../../kube/resources/claims.js';
import { SECRETS } from '../../kube/resources/secrets.js';
import { groupBy } from '../../util/values.js';
import { listOf } from '../../util/words.js';
import { type Caller, objectsOf } from '../caller.js';
import { KINDS } from '../kinds.js';
import type { Serving } from '../locate-secret.js';
import { STANDARD_KEY_NAMES } from '../secret.js';
import { type GitApplier, gitApplierOfSecret, IGNORED_BY_SYNC } from './applier.js';

const KUSTOMIZE = 'kustomize.toolkit.fluxcd.io';

/** An object whose caBundles or data a tool applies. */
export interface Applied {
  readonly applier: GitApplier;
  readonly resource: Resource<unknown>;
  readonly namespace?: string | undefined;
  readonly name: string;
  /** Its entries that the tool applies. None for a Secret. */
  readonly callers: readonly Caller[];
}

export function appliedAmong(
  callers: readonly Caller[],
  secret?: NamespacedName & { readonly git: GitApplier | undefined },
): Applied[] {
  const objects = groupBy(
    callers.filter(({ git }) => git),
    ({ object }) => object,
  ).flatMap((own): Applied | [] => {
    const [{ git, source }] = own;
    if (!git) return [];
    const applier = { ...git, unshared: own.flatMap((each) => each.git?.unshared ?? []) };
    return { applier, resource: KINDS[source.kind].resource, name: source.name, callers: own };
  });
  if (!secret?.git) return objects;
  const { namespace, name, git: applier } = secret;
  return [...objects, { applier, resource: SECRETS, namespace, name, callers: [] }];
}

/** For a server whose Secret was searched for. */
export function appliedAt(callers: readonly Caller[], serving: Serving | undefined): Applied[] {
  const metadata = serving?.stored.secret?.metadata;
  if (!metadata) return appliedAmong(callers);
  const { cert, key, ca } = {
    ...STANDARD_KEY_NAMES,
    ...serving.keys,
    ...serving.evidence?.entries,
  };
  const git = gitApplierOfSecret(metadata, [cert, key, ca]);
  return appliedAmong(callers, { namespace: metadata.namespace ?? '', name: metadata.name, git });
}

const isSecret = ({ resource }: Applied): boolean => resource === SECRETS;

function describe(applied: Applied): string {
  return isSecret(applied)
    ? `the data of the Secret ${applied.namespace ?? ''}/${applied.name}`
    : `the caBundle of ${objectsOf(applied.callers)}`;
}

function kubectlOn(
  verb: string,
  { resource, namespace, name }: Applied,
  ...rest: string[]
): string {
  const type = [resource.plural, groupOf(resource)].filter(Boolean).join('.');
  const place = namespace ? ['-n', namespace] : [];
  return kubectl(verb, ...place, type, name, ...rest);
}

/** A manifest with nothing but these caBundles, each of them null. */
function withoutBundles({ callers }: Applied): object {
  const nested = (keys: readonly string[]): object | null =>
    keys[0] === undefined ? null : { [keys[0]]: nested(keys.slice(1)) };
  const entries = callers.map(({ path, webhook }) => {
    const keys = path.split('/').slice(1);
    return webhook ? { name: webhook, ...nested(keys.slice(2)) } : { ...nested(keys) };
  });
  return callers[0]?.webhook ? { webhooks: entries } : { ...entries[0] };
}

function targetOf({ resource: { kind }, namespace, name }: Applied): object {
  // A manifest that gets its namespace from `targetNamespace` counts as being in `default`.
  return { kind, name, ...(namespace && { namespace: `${namespace}|default` }) };
}

/**
 * Flux applies only what differs, so an annotation has it apply and give up the caBundles. It is not
 * `IGNORED_BY_SYNC`, which would speak for the other servers' entries too.
 */
function kustomizePatch(applied: Applied): object {
  const { apiVersion, kind } = applied.resource;
  const names = applied.callers.map(({ webhook }) => webhook ?? 'caBundle');
  // A TLS Secret without its data could not be made in a new cluster.
  const annotations = isSecret(applied)
    ? { [IGNORED_BY_SYNC]: 'true', [`${KUSTOMIZE}/ssa`]: 'IfNotPresent' }
    : { 'certrotor/not-in-git': names.join(',') };
  const metadata = { name: applied.name, annotations };
  const patch = stringify({ apiVersion, kind, metadata, ...withoutBundles(applied) });
  return { target: targetOf(applied), patch };
}

/** For the whole object, as `IGNORED_BY_SYNC` is. */
function driftRule(applied: Applied): object {
  const paths = applied.callers[0]?.source.clients.map(({ path }) => path) ?? ['/data'];
  return { target: targetOf(applied), paths };
}

function ignoredDifference({ resource, namespace, name, callers: [caller] }: Applied): object {
  const what = caller
    ? { jqPathExpressions: [KINDS[caller.source.kind].jqPath] }
    : { jsonPointers: ['/data', '/stringData'] };
  return { group: groupOf(resource), kind: resource.kind, namespace, name, ...what };
}

/** `removed` are the objects whose caBundles it takes out of the manifests. */
function changeOf(
  all: readonly Applied[],
): { spec: object; removed: readonly Applied[] } | undefined {
  const { kind, isServerSide } = all[0]?.applier ?? {};
  const patches = all.map(kustomizePatch);
  if (kind === 'Kustomization')
    return { spec: { patches }, removed: all.filter((each) => !isSecret(each)) };
  // A chart that renders no Secret has the caBundle from its values, and brings it back at each upgrade.
  if (kind === 'HelmRelease' && isServerSide && !all.some(isSecret))
    return { spec: { postRenderers: [{ kustomize: { patches } }] }, removed: all };
  if (kind === 'HelmRelease')
    return { spec: { driftDetection: { ignore: all.map(driftRule) } }, removed: [] };
  if (kind !== 'Application') return undefined;
  const syncPolicy = { syncOptions: ['RespectIgnoreDifferences=true'] };
  return { spec: { ignoreDifferences: all.map(ignoredDifference), syncPolicy }, removed: [] };
}

function stepsFor(all: readonly [Applied, ...Applied[]]): string[] {
  const { tool, kind = '', source = 'that has them' } = all[0].applier;
  const { spec, removed = [] } = changeOf(all) ?? {};
  const step = (text: string, lines: readonly string[]): string[] =>
    lines.length > 0 ? [text, ...lines] : [];

  const shares = removed
    .filter(({ applier }) => applier.unshared.length > 0)
    .map((each) => {
      const patch = JSON.stringify([sharing(each.resource.apiVersion, each.applier.unshared)]);
      return kubectlOn('patch', each, '--type=json', '-p', patch);
    });
  // Flux never applies the patched Secret, so a patch that has missed it would not show.
  const skipped = kind === 'Kustomization' ? [`${KUSTOMIZE}/reconcile=disabled`] : [];
  const marks = all
    .filter((each) => !removed.includes(each))
    .map((each) =>
      kubectlOn('annotate', each, '--overwrite', `${IGNORED_BY_SYNC}=true`, ...skipped),
    );
  return [
    ...step(`First run this, or ${tool} will delete the caBundle:`, shares),
    ...(spec
      ? step(
          `Add this to the ${kind} ${source}:`,
          stringify({ spec }, { lineWidth: 0 })
            .trimEnd()
            .split('\n')
            .map((line) => INDENT + line),
        )
      : [`Have ${tool} ignore those fields, and do not take them out of Git.`]),
    ...step('Once that is in the cluster, run:', marks),
  ];
}

const HELD = 'A rotation that a sync would undo waits until it is urgent.';
const LATER =
  'Change nothing in Git before certrotor can keep this certificate. Its plan then prints the change.';

/**
 * One text of several lines for each Kustomization, HelmRelease or Application. The steps are safe
 * only where the Secret is known, and certrotor can keep it.
 */
export function gitAdvice(all: readonly Applied[], canKeep = true, effect = HELD): string[] {
  return groupBy(all, ({ applier }) => `${applier.manager} ${applier.source ?? ''}`).map((own) =>
    [
      `${own[0].applier.tool} applies ${listOf(own.map(describe))}. ${effect}`,
      ...(canKeep ? stepsFor(own) : [LATER]),
    ].join('\n'),
  );
}
