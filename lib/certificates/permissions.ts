// What a certificate asks of its cluster, and which changes there it needs to hear of.
import type { Interest } from '../job/job.js';
import { allow, type Permission, type Type, type Verb } from '../job/permission.js';
import { EVENTS, NAMESPACES } from '../kube/resources/core.js';
import { SECRETS } from '../kube/resources/secrets.js';
import { CALLER_KINDS, type CallerKind, KINDS } from '../servers/kinds.js';
import { PODS } from '../servers/pods.js';
import { CERTIFICATE_STATUS } from '../servers/renewal.js';
import { ENDPOINT_SLICES, SERVICES } from '../servers/route.js';
import { RECORD_SUFFIX } from '../servers/secret.js';
import { WORKLOADS } from '../servers/workloads.js';
import type { CertificateSpec } from './spec.js';

/** Those that every cluster serves. */
const BUILT_IN = CALLER_KINDS.filter((kind) => !KINDS[kind].definedBy);

/** Even when targets are listed: an unlisted one for the same Service holds back a switch. */
function toReadCallers(): Permission[] {
  return [
    ...CALLER_KINDS.flatMap((kind) => allow(['get', 'list'], KINDS[kind].resource)),
    // In any namespace, since a caller may have been pointed at one that does not exist.
    ...allow(['get'], SERVICES),
  ];
}

/** To follow a call from its Service to the pods. Without a namespace, in all. */
function toSeeServers(namespace?: string): Permission[] {
  const listed = [ENDPOINT_SLICES, PODS, ...Object.values(WORKLOADS)];
  return listed.flatMap((resource) => allow(['list'], resource, { namespace }));
}

function toContactPods(namespace?: string): Permission[] {
  const of = (subresource: string): Type => ({ ...PODS, plural: `pods/${subresource}` });
  return [
    // A WebSocket opens with a GET, for which newer API servers ask for `create` as well.
    ...allow(['get', 'create'], of('portforward'), { namespace }),
    ...allow(['get'], of('proxy'), { namespace }),
  ];
}

export function permissions(spec: CertificateSpec, isLive: boolean): Permission[] {
  const contactsPods = isLive && spec.liveAddresses.length === 0;
  return [
    ...toRead(spec),
    ...spec.services.flatMap(({ namespace }) => [
      ...toSeeServers(namespace),
      ...(contactsPods ? toContactPods(namespace) : []),
    ]),
    ...(spec.mode === 'manage' ? toWrite(spec) : []),
    ...(spec.issuer?.permissions(spec.mode) ?? []),
  ];
}

/** The same objects for every certificate, so that an event is matched against each once. */
const TARGET_INTERESTS = CALLER_KINDS.map((kind): Interest => ({
  resource: KINDS[kind].resource,
  unwatched: !BUILT_IN.includes(kind),
  focus: ({ name }) => ({ kind: 'target', target: { kind, name } }),
}));

export function targetInterests({ targets }: CertificateSpec): Interest[] {
  return TARGET_INTERESTS.map((each) =>
    each.unwatched && targets.some(({ kind }) => kind === each.resource.kind)
      ? { ...each, unwatched: false }
      : each,
  );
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
  if (spec.mode === 'monitor') return [];
  return [
    ...toRead(spec),
    ...allow(['list'], CERTIFICATE_STATUS, { namespace: spec.secret.namespace }),
    ...onSecrets(['delete'], spec),
  ];
}

function toRead(spec: CertificateSpec): Permission[] {
  return [
    ...toReadCallers(),
    // Not in the namespace's own Role, which would be missing along with it.
    ...allow(['get'], NAMESPACES, { name: spec.secret.namespace }),
    ...onSecrets(['get'], spec),
  ];
}

function toWrite(spec: CertificateSpec): Permission[] {
  const { namespace } = spec.secret;
  const targets: readonly { kind: CallerKind; name?: string }[] =
    spec.targets.length > 0 ? spec.targets : BUILT_IN.map((kind) => ({ kind }));
  return [
    ...targets.flatMap(({ kind, name }) => allow(['patch'], KINDS[kind].resource, { name })),
    ...onSecrets(['patch'], spec),
    // The authorizer sees no name in a create request, so RBAC cannot limit it to one.
    ...allow(['create'], SECRETS, { namespace }),
    ...allow(['create'], EVENTS, { namespace }),
    ...(spec.neverRestarts ? [] : toRestart(spec)),
  ];
}

function toRestart({
  secret: { namespace },
  restart,
  workloads = [],
}: CertificateSpec): Permission[] {
  const named = [...restart, ...workloads];
  return [
    ...Object.values(WORKLOADS).flatMap((resource) => [
      ...allow(['list'], resource, { namespace }),
      ...(named.length === 0 ? allow(['get', 'patch'], resource, { namespace }) : []),
    ]),
    ...named.flatMap(({ kind, name }) =>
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
