// What a certificate asks of its cluster, and which changes there it needs to hear of.

import type { Interest } from '../job/job.js';
import { allow, type Permission, type Verb } from '../job/permission.js';
import { NAMESPACES, SERVICES } from '../kube/resources/core.js';
import { EVENTS } from '../kube/resources/events.js';
import { SECRETS } from '../kube/resources/secrets.js';
import { TARGET_TYPES, type TargetKind } from '../kube/resources/targets.js';
import { WORKLOADS } from '../kube/resources/workloads.js';
import { type CertificateSpec, RECORD_SUFFIX } from './plan/spec.js';

/** Read even when targets are listed: an unlisted one for the same service holds back a switch. */
const BUILT_IN: readonly TargetKind[] = [
  'ValidatingWebhookConfiguration',
  'MutatingWebhookConfiguration',
  'CustomResourceDefinition',
  'APIService',
];

export function permissions(policy: CertificateSpec): Permission[] {
  return [
    ...toRead(policy),
    ...(policy.mode === 'manage' ? toWrite(policy) : []),
    ...(policy.issuer?.permissions(policy.mode) ?? []),
  ];
}

export function watches(policy: CertificateSpec): Interest[] {
  const { name, secret, targets, issuer } = policy;
  const ofTargets = [...BUILT_IN, 'Provider' as const].map((kind): Interest => ({
    resource: TARGET_TYPES[kind].resource,
    unwatched: !BUILT_IN.includes(kind) && !targets.some((target) => target.kind === kind),
    focus: ({ name }) => ({ kind: 'target', target: { kind, name } }),
  }));
  const ofSecrets = secretNames(policy).map((each): Interest => ({
    resource: SECRETS,
    namespace: secret.namespace,
    name: each,
    focus: () => ({ kind: 'certificate', name }),
  }));
  return [...ofTargets, ...ofSecrets, ...(issuer?.watches() ?? [])];
}

/** All that `cleanup` asks for. It can change no target and make no Secret. */
export function cleanupPermissions(policy: CertificateSpec): Permission[] {
  return policy.mode === 'monitor' ? [] : [...toRead(policy), ...onSecrets(['delete'], policy)];
}

/** What `status --live` and `retire` need to see the pods. Configured addresses need nothing. */
export function livePermissions({ services, liveAddresses }: CertificateSpec): Permission[] {
  if (liveAddresses.length > 0) return [];
  return services.flatMap(({ namespace, name }): Permission[] => [
    { verb: 'get', group: '', resource: 'services', namespace, name },
    { verb: 'list', group: '', resource: 'pods', namespace },
    // A WebSocket opens with a GET, for which newer API servers ask for `create` as well.
    { verb: 'get', group: '', resource: 'pods/portforward', namespace },
    { verb: 'create', group: '', resource: 'pods/portforward', namespace },
  ]);
}

function toRead(policy: CertificateSpec): Permission[] {
  return [
    ...BUILT_IN.flatMap((kind) => allow(['get', 'list'], TARGET_TYPES[kind].resource)),
    ...allow(['get', 'list'], TARGET_TYPES.Provider.resource, { optional: true }),
    ...policy.services.flatMap((service) =>
      allow(['get'], SERVICES, { ...service, optional: true }),
    ),
    // Not in the namespace's own Role, which would be missing along with it.
    ...allow(['get'], NAMESPACES, { name: policy.secret.namespace }),
    ...onSecrets(['get'], policy),
  ];
}

function toWrite(policy: CertificateSpec): Permission[] {
  const { namespace } = policy.secret;
  const targets: readonly { kind: TargetKind; name?: string }[] =
    policy.targets.length > 0 ? policy.targets : BUILT_IN.map((kind) => ({ kind }));
  return [
    ...targets.flatMap(({ kind, name }) => allow(['patch'], TARGET_TYPES[kind].resource, { name })),
    ...onSecrets(['patch'], policy),
    // The authorizer sees no name in a create request, so RBAC cannot limit it to one.
    ...allow(['create'], SECRETS, { namespace }),
    ...allow(['create'], EVENTS, { namespace }),
    ...policy.restart.flatMap(({ kind, name }) =>
      allow(['get', 'patch'], WORKLOADS[kind], { namespace, name }),
    ),
  ];
}

function secretNames({ secret }: CertificateSpec): string[] {
  return [secret.name, secret.name + RECORD_SUFFIX];
}

function onSecrets(verbs: readonly Verb[], policy: CertificateSpec): Permission[] {
  const { namespace } = policy.secret;
  return secretNames(policy).flatMap((name) => allow(verbs, SECRETS, { namespace, name }));
}
