// Everything that certrotor asks of a cluster. A feature that makes a new request adds it here.

import { approvalPermissions } from '../approvals/permissions.js';
import type { TrustBundle } from '../bundles/spec.js';
import type { CertificateConfig } from '../certificates/job.js';
import { type CertificateSpec, RECORD_SUFFIX } from '../certificates/plan/spec.js';
import { allow, type Permission, type Type, type Verb, withoutCovered } from '../job/permission.js';
import { CONFIG_MAPS, NAMESPACES, SERVICES } from '../kube/resources/core.js';
import { CSRS } from '../kube/resources/csr.js';
import { SECRETS } from '../kube/resources/secrets.js';
import { TARGET_TYPES, type TargetKind } from '../kube/resources/targets.js';
import { WORKLOADS } from '../kube/resources/workloads.js';
import { followsRequests, type JobConfig } from './job-config.js';

const EVENTS: Type = { apiVersion: 'v1', plural: 'events' };
const HOLDERS = { ConfigMap: CONFIG_MAPS, Secret: SECRETS };
const WATCH = ['list', 'watch'] as const;

/** Read even when targets are listed: an unlisted one for the same service holds back a switch. */
const FOUND_BY_SERVICE: readonly TargetKind[] = [
  'ValidatingWebhookConfiguration',
  'MutatingWebhookConfiguration',
  'CustomResourceDefinition',
  'APIService',
];

/** The least that these duties need, with nothing that another entry already covers. */
export function permissionsFor(
  duties: JobConfig & { readonly watch: boolean },
  extra: readonly Permission[] = [],
): Permission[] {
  const { certificates, trustBundles = [], csrApprovals = [], watch } = duties;
  return withoutCovered([
    ...certificates.flatMap(toRead),
    ...certificates.filter(({ mode }) => mode === 'manage').flatMap(toWrite),
    ...certificates.flatMap(toOrder),
    ...(watch ? toWatch(certificates) : []),
    ...trustBundles.flatMap(toDistribute),
    ...(watch ? trustBundles.flatMap(toWatchBundle) : []),
    ...csrApprovals.flatMap(approvalPermissions),
    ...(watch && followsRequests(duties) ? allow(WATCH, CSRS) : []),
    ...extra,
  ]);
}

/** The kinds of target in which a change can matter to these certificates. */
export function targetKinds(certificates: readonly CertificateSpec[]): TargetKind[] {
  const kinds = certificates.flatMap(({ targets }) => [
    ...FOUND_BY_SERVICE,
    ...targets.map(({ kind }) => kind),
  ]);
  return [...new Set(kinds)];
}

function toRead(policy: CertificateSpec): Permission[] {
  return [
    ...FOUND_BY_SERVICE.flatMap((kind) => allow(['get', 'list'], TARGET_TYPES[kind].resource)),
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

/** A request is named after a key that does not exist yet, so RBAC cannot name it. */
function toOrder({ issuer, issuerBundle, mode }: CertificateConfig): Permission[] {
  if (issuer?.kind !== 'signer') return [];
  return [
    ...allow(mode === 'manage' ? ['get', 'create'] : ['get'], CSRS),
    ...(issuerBundle ? onSources(['get'], issuerBundle, 'member') : []),
  ];
}

/** RBAC takes the name of a list or a watch from its metadata.name field selector. */
function toWatch(certificates: readonly CertificateSpec[]): Permission[] {
  return [
    ...targetKinds(certificates).flatMap((kind) => allow(WATCH, TARGET_TYPES[kind].resource)),
    ...certificates.flatMap((policy) => onSecrets(WATCH, policy)),
  ];
}

/**
 * Cluster-wide, since any namespace may come to match. A managed CA is read with the permissions
 * that its certificate already has.
 */
function toDistribute(bundle: TrustBundle): Permission[] {
  const { kind, name } = bundle.target;
  return [
    ...allow(['get', 'list'], NAMESPACES),
    ...allow(['get', 'list', 'patch', 'delete'], HOLDERS[kind], { name }),
    ...allow(['create'], HOLDERS[kind]),
    // A bundle is in no namespace, and Kubernetes keeps the Events of such things here.
    ...allow(['create'], EVENTS, { namespace: 'default' }),
    ...onSources(['get'], bundle, 'member'),
  ];
}

function toWatchBundle(bundle: TrustBundle): Permission[] {
  const { kind, name } = bundle.target;
  return [
    ...allow(WATCH, NAMESPACES),
    ...allow(WATCH, HOLDERS[kind], { name }),
    ...onSources(WATCH, bundle, 'member'),
  ];
}

export function onSources(
  verbs: readonly Verb[],
  { sources }: TrustBundle,
  from: 'member' | 'hub',
): Permission[] {
  return sources.flatMap((source) =>
    source.type === 'object' && source.from === from
      ? allow(verbs, HOLDERS[source.kind], { namespace: source.namespace, name: source.name })
      : [],
  );
}

function onListedTargets(verbs: readonly Verb[], { targets }: CertificateSpec): Permission[] {
  return targets.flatMap(({ kind, name }) => allow(verbs, TARGET_TYPES[kind].resource, { name }));
}

function onSecrets(
  verbs: readonly Verb[],
  { secret: { namespace, name } }: CertificateSpec,
): Permission[] {
  return [name, name + RECORD_SUFFIX].flatMap((each) =>
    allow(verbs, SECRETS, { namespace, name: each }),
  );
}
