// What a trust bundle asks of its clusters, and which changes there it needs to hear of.

import type { Interest } from '../job/job.js';
import type { Focus } from '../job/operation.js';
import { allow, type Permission } from '../job/permission.js';
import { CONFIG_MAPS, NAMESPACES } from '../kube/resources/core.js';
import { EVENTS } from '../kube/resources/events.js';
import { SECRETS } from '../kube/resources/secrets.js';
import type { ObjectSource } from './read-source.js';
import type { TrustBundle } from './spec.js';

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
