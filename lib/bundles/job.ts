// Trust bundles as a job: what it does in a cluster, the rights it needs, and what it watches.

import type { CertificateSpec } from '../certificates/spec.js';
import type { Cluster } from '../clusters/cluster.js';
import { type Interest, itemsIn, type Job } from '../job/job.js';
import type { Focus } from '../job/operation.js';
import { allow, type Permission } from '../job/permission.js';
import type { Sweep } from '../job/run.js';
import { CONFIG_MAPS, EVENTS, NAMESPACES } from '../kube/resources/core.js';
import { SECRETS } from '../kube/resources/secrets.js';
import { oncePer } from '../util/memo.js';
import { matchesSelector } from '../util/selector.js';
import type { ObjectSource } from './read-source.js';
import { createSources } from './sources.js';
import type { TrustBundle } from './spec.js';
import { syncBundles } from './sync.js';

export function bundlesJob(
  configured: readonly TrustBundle[],
  certificates: readonly CertificateSpec[],
): Job<TrustBundle> {
  const sourcesOf = oncePer((sweep: Sweep) => createSources(sweep, certificates));
  return {
    about: { kind: 'TrustBundle', name: '*' },
    configured,
    items: ({ cluster, focus }) =>
      Promise.resolve(itemsIn(cluster, configured).filter((each) => isInFocus(focus, each))),
    readsFrom: (bundle) => gathersFrom(bundle, certificates),
    async reconcile(run, bundles) {
      const syncs = await syncBundles(run, bundles, sourcesOf(run.sweep));
      return syncs.map(({ result }) => result);
    },
    permissions,
    hubPermissions: (bundle) => sourcePermissions(bundle, 'hub'),
    watches,
  };
}

function isInFocus(focus: Focus | undefined, { name }: TrustBundle): boolean {
  return !focus || focus.kind === 'namespace' || (focus.kind === 'bundle' && focus.name === name);
}

function gathersFrom(
  { sources }: TrustBundle,
  certificates: readonly CertificateSpec[],
): ((cluster: Cluster) => boolean) | undefined {
  const gathered = sources.flatMap((source) =>
    source.type === 'certificate' && source.clusters ? source : [],
  );
  if (gathered.length === 0) return undefined;
  return (cluster) =>
    gathered.some(
      ({ name, clusters }) =>
        matchesSelector(clusters, cluster.labels) &&
        itemsIn(cluster, certificates).some((each) => each.name === name),
    );
}

const HOLDERS = { ConfigMap: CONFIG_MAPS, Secret: SECRETS };

/**
 * Cluster-wide, since any namespace may come to match. A managed CA is read with the permissions
 * that its certificate already has.
 */
export function permissions(bundle: TrustBundle): Permission[] {
  const { kind, name } = bundle.target;
  return [
    ...allow(['get', 'list'], NAMESPACES),
    ...allow(['get', 'list', 'patch', 'delete'], HOLDERS[kind], { name }),
    ...allow(['create'], HOLDERS[kind]),
    // A bundle is in no namespace, and Kubernetes keeps the Events of such things here.
    ...allow(['create'], EVENTS, { namespace: 'default' }),
    ...sourcePermissions(bundle, 'member'),
  ];
}

export function sourcePermissions(bundle: TrustBundle, from: ObjectSource['from']): Permission[] {
  return objectsOf(bundle, from).flatMap(({ kind, namespace, name }) =>
    allow(['get'], HOLDERS[kind], { namespace, name }),
  );
}

/** A managed CA is not here: a change to its certificate reaches the bundles that carry it. */
export function watches(bundle: TrustBundle): Interest[] {
  const { target } = bundle;
  const whole = (): Focus => ({ kind: 'bundle', name: bundle.name });
  return [
    { resource: NAMESPACES, focus: ({ name }) => ({ kind: 'namespace', name }) },
    {
      resource: HOLDERS[target.kind],
      name: target.name,
      focus: ({ namespace }) => (namespace ? { kind: 'namespace', name: namespace } : whole()),
    },
    ...objectsOf(bundle, 'member').map(({ kind, namespace, name }) => ({
      resource: HOLDERS[kind],
      namespace,
      name,
      focus: whole,
    })),
  ];
}

function objectsOf({ sources }: TrustBundle, from: ObjectSource['from']): ObjectSource[] {
  return sources.flatMap((each) => (each.type === 'object' && each.from === from ? each : []));
}
