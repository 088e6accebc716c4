// What a certificate asks of its cluster, and which changes there it needs to hear of.

import type { Interest } from '../job/job.js';
import { allow, type Permission, type Verb } from '../job/permission.js';
import { NAMESPACES, SERVICES } from '../kube/resources/core.js';
import { EVENTS } from '../kube/resources/events.js';
import { SECRETS } from '../kube/resources/secrets.js';
import { TARGET_TYPES, type TargetKind } from '../servers/kinds.js';
import { WORKLOADS } from '../kube/resources/workloads.js';
import { type CertificateSpec, RECORD_SUFFIX } from './spec.js';

/** Read even when targets are listed: an unlisted one for the same service holds back a switch. */
const BUILT_IN: readonly TargetKind[] = [
  'ValidatingWebhookConfiguration',
  'MutatingWebhookConfiguration',
  'CustomResourceDefinition',
  'APIService',
];

export function permissions(spec: CertificateSpec): Permission[] {
  return [
    ...toRead(spec),
    ...(spec.mode === 'manage' ? toWrite(spec) : []),
    ...(spec.issuer?.permissions(spec.mode) ?? []),
  ];
}

export function targetInterests({ targets }: CertificateSpec): Interest[] {
  return [...BUILT_IN, 'Provider' as const].map((kind) => ({
    resource: TARGET_TYPES[kind].resource,
    unwatched: !BUILT_IN.includes(kind) && !targets.some((target) => target.kind === kind),
    focus: ({ name }) => ({ kind: 'target', target: { kind, name } }),
  }));
}

export function watches(spec: CertificateSpec): Interest[] {
  const { name, secret, issuer } = spec;
  const ofSecrets = secretNames(spec).map((each): Interest => ({
    resource: SECRETS,
    namespace: secret.namespace,
    name: each,
    focus: () => ({ kind: 'certificate', name }),
  }));
  return [...targetInterests(spec), ...ofSecrets, ...(issuer?.watches() ?? [])];
}

/** All that `cleanup` asks for. It can change no target and make no Secret. */
export function cleanupPermissions(spec: CertificateSpec): Permission[] {
  return spec.mode === 'monitor' ? [] : [...toRead(spec), ...onSecrets(['delete'], spec)];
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

function toRead(spec: CertificateSpec): Permission[] {
  return [
    ...BUILT_IN.flatMap((kind) => allow(['get', 'list'], TARGET_TYPES[kind].resource)),
    ...allow(['get', 'list'], TARGET_TYPES.Provider.resource, { optional: true }),
    ...spec.services.flatMap((service) => allow(['get'], SERVICES, { ...service, optional: true })),
    // Not in the namespace's own Role, which would be missing along with it.
    ...allow(['get'], NAMESPACES, { name: spec.secret.namespace }),
    ...onSecrets(['get'], spec),
  ];
}

function toWrite(spec: CertificateSpec): Permission[] {
  const { namespace } = spec.secret;
  const targets: readonly { kind: TargetKind; name?: string }[] =
    spec.targets.length > 0 ? spec.targets : BUILT_IN.map((kind) => ({ kind }));
  return [
    ...targets.flatMap(({ kind, name }) => allow(['patch'], TARGET_TYPES[kind].resource, { name })),
    ...onSecrets(['patch'], spec),
    // The authorizer sees no name in a create request, so RBAC cannot limit it to one.
    ...allow(['create'], SECRETS, { namespace }),
    ...allow(['create'], EVENTS, { namespace }),
    ...spec.restart.flatMap(({ kind, name }) =>
      allow(['get', 'patch'], WORKLOADS[kind], { namespace, name }),
    ),
  ];
}

function secretNames({ secret }: CertificateSpec): string[] {
  return [secret.name, secret.name + RECORD_SUFFIX];
}

function onSecrets(verbs: readonly Verb[], spec: CertificateSpec): Permission[] {
  const { namespace } = spec.secret;
  return secretNames(spec).flatMap((name) => allow(verbs, SECRETS, { namespace, name }));
}
