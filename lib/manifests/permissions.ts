// Everything that certrotor asks of a cluster. A feature that makes a new request adds it here.

import type { Resource } from '../kube/api.js';
import { NAMESPACES } from '../kube/namespaces.js';
import { SECRETS } from '../kube/secrets.js';
import { TARGET_TYPES } from '../kube/targets.js';
import { WORKLOADS } from '../kube/workloads.js';
import { type Policy, RECORD_SUFFIX, type TargetKind } from '../rotation/policy.js';

export type Verb = 'get' | 'list' | 'watch' | 'create' | 'patch' | 'delete';

/** One verb on one resource: what a single access review can ask about. */
export interface Permission {
  readonly verb: Verb;
  /** Empty for the core group. */
  readonly group: string;
  readonly resource: string;
  /** Omitted: cluster-wide. */
  readonly namespace?: string;
  /** Omitted: every object. */
  readonly name?: string;
}

/** What is to be done in one cluster. */
export interface Duties {
  readonly certificates: readonly Policy[];
  /** Whether `serve --watch` runs. */
  readonly watch: boolean;
}

type Type = Pick<Resource<unknown>, 'apiVersion' | 'plural'>;

const EVENTS: Type = { apiVersion: 'v1', plural: 'events' };

/** Read even when targets are listed: an unlisted one for the same service holds back a switch. */
const FOUND_BY_SERVICE: readonly TargetKind[] = [
  'ValidatingWebhookConfiguration',
  'MutatingWebhookConfiguration',
  'CustomResourceDefinition',
  'APIService',
];

/** The least that these duties need, with nothing that another entry already covers. */
export function permissionsFor(
  { certificates, watch }: Duties,
  extra: readonly Permission[] = [],
): Permission[] {
  return withoutCovered([
    ...certificates.flatMap(toRead),
    ...certificates.filter(({ mode }) => mode === 'manage').flatMap(toWrite),
    ...(watch ? toWatch(certificates) : []),
    ...extra,
  ]);
}

/** The kinds of target in which a change can matter to these certificates. */
export function targetKinds(certificates: readonly Policy[]): TargetKind[] {
  const kinds = certificates.flatMap(({ targets }) => [
    ...FOUND_BY_SERVICE,
    ...targets.map(({ kind }) => kind),
  ]);
  return [...new Set(kinds)];
}

export function allow(
  verbs: readonly Verb[],
  { apiVersion, plural }: Type,
  scope: Pick<Permission, 'namespace' | 'name'> = {},
): Permission[] {
  const group = apiVersion.slice(0, Math.max(apiVersion.indexOf('/'), 0));
  return verbs.map((verb) => ({ verb, group, resource: plural, ...scope }));
}

function toRead(policy: Policy): Permission[] {
  return [
    ...FOUND_BY_SERVICE.flatMap((kind) => allow(['get', 'list'], TARGET_TYPES[kind].resource)),
    ...onListedTargets(['get'], policy),
    // Not in the namespace's own Role, which would be missing along with it.
    ...allow(['get'], NAMESPACES, { name: policy.secret.namespace }),
    ...onSecrets(['get'], policy),
  ];
}

function toWrite(policy: Policy): Permission[] {
  const { namespace } = policy.secret;
  return [
    ...(policy.targets.length > 0
      ? onListedTargets(['patch'], policy)
      : FOUND_BY_SERVICE.flatMap((kind) => allow(['patch'], TARGET_TYPES[kind].resource))),
    ...onSecrets(['patch'], policy),
    // The authorizer sees no name in a create request, so RBAC cannot limit it to one.
    ...allow(['create'], SECRETS, { namespace }),
    ...allow(['create'], EVENTS, { namespace }),
    ...policy.restart.flatMap(({ kind, name }) =>
      allow(['get', 'patch'], WORKLOADS[kind], { namespace, name }),
    ),
  ];
}

/** RBAC takes the name of a list or a watch from its metadata.name field selector. */
function toWatch(certificates: readonly Policy[]): Permission[] {
  const verbs = ['list', 'watch'] as const;
  return [
    ...targetKinds(certificates).flatMap((kind) => allow(verbs, TARGET_TYPES[kind].resource)),
    ...certificates.flatMap((policy) => onSecrets(verbs, policy)),
  ];
}

function onListedTargets(verbs: readonly Verb[], { targets }: Policy): Permission[] {
  return targets.flatMap(({ kind, name }) => allow(verbs, TARGET_TYPES[kind].resource, { name }));
}

function onSecrets(verbs: readonly Verb[], { secret: { namespace, name } }: Policy): Permission[] {
  return [name, name + RECORD_SUFFIX].flatMap((each) =>
    allow(verbs, SECRETS, { namespace, name: each }),
  );
}

export function withoutCovered(permissions: readonly Permission[]): Permission[] {
  const id = ({ verb, group, resource, namespace, name }: Permission): string =>
    JSON.stringify([verb, group, resource, namespace, name]);
  const distinct = new Map(permissions.map((permission) => [id(permission), permission]));
  return [...distinct.values()].filter(
    ({ name, ...onEveryObject }) => name === undefined || !distinct.has(id(onEveryObject)),
  );
}
