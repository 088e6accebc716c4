// Which objects matter in a cluster. Events are routed by this list, and `--watch` watches it.

import type { TrustBundle } from '../../bundles/spec.js';
import {
  type CertificateSpec,
  RECORD_SUFFIX,
  requestPrefix,
} from '../../certificates/plan/spec.js';
import type { Cluster } from '../../clusters/cluster.js';
import type { Config } from '../../config/config.js';
import type { Focus } from '../../job/operation.js';
import { CONFIG_MAPS, NAMESPACES } from '../../kube/resources/core.js';
import { CSRS } from '../../kube/resources/csr.js';
import { SECRETS } from '../../kube/resources/secrets.js';
import { TARGET_TYPES } from '../../kube/resources/targets.js';
import type { Subject } from '../../kube/transport/watch-loop.js';
import { matchesSelector, type Selector } from '../../util/selector.js';

const HOLDERS = { ConfigMap: CONFIG_MAPS, Secret: SECRETS };

export interface ObjectRef {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
}

/** With no namespace or no name, it stands for all. */
interface Interest extends Subject {
  /** The cluster may not serve this kind, so it is heard of but not watched. */
  readonly unwatched?: boolean;
  /** Undefined: this one of them does not matter after all. */
  readonly focus: (object: ObjectRef) => Focus | undefined;
}

const ANY_REQUEST: Interest = { resource: CSRS, focus: ({ name }) => ({ kind: 'request', name }) };

/** What a change to this object calls for. Decided from the configuration alone. */
export function route(config: Config, cluster: Cluster, object: ObjectRef): Focus[] {
  const foci = interestsOf(config, cluster)
    .filter((interest) => covers(interest, object))
    .flatMap(({ focus }) => focus(object) ?? []);
  return distinct(foci, (focus) => focus);
}

export function subjectsOf(config: Config, cluster: Cluster): Subject[] {
  const subjects = interestsOf(config, cluster)
    .filter(({ unwatched }) => !unwatched)
    .map(({ resource, namespace, name }) => ({ resource, namespace, name }));
  return distinct(subjects, ({ resource, namespace, name }) => [resource.kind, namespace, name]);
}

export function bundlesIn({ trustBundles = [] }: Config, cluster: Cluster): TrustBundle[] {
  return trustBundles.filter(appliesTo(cluster));
}

function interestsOf(config: Config, cluster: Cluster): Interest[] {
  const policies = config.certificates.filter(appliesTo(cluster));
  return [
    ...ofCertificates(policies),
    ...policies.filter(({ issuer }) => issuer?.kind === 'signer').map(ofOwnRequests),
    ...(config.csrApprovals?.some(appliesTo(cluster)) ? [ANY_REQUEST] : []),
    ...bundlesIn(config, cluster).flatMap(ofBundle),
  ];
}

function ofCertificates(policies: readonly CertificateSpec[]): Interest[] {
  if (policies.length === 0) return [];
  const listed = policies.flatMap(({ targets }) => targets.map(({ kind }) => kind));
  const targets = Object.keys(TARGET_TYPES)
    .filter(isTargetKind)
    .map((kind): Interest => ({
      resource: TARGET_TYPES[kind].resource,
      unwatched: kind === 'Provider' && !listed.includes(kind),
      focus: ({ name }) => ({ kind: 'target', target: { kind, name } }),
    }));
  const secrets = policies.flatMap(({ name, secret }) =>
    [secret.name, secret.name + RECORD_SUFFIX].map((each): Interest => ({
      resource: SECRETS,
      namespace: secret.namespace,
      name: each,
      focus: () => ({ kind: 'certificate', name }),
    })),
  );
  return [...targets, ...secrets];
}

/** The rest of a request's name is a digest of its key, which only the record knows. */
function ofOwnRequests({ name }: CertificateSpec): Interest {
  const prefix = requestPrefix({ name });
  const isOwn = (request: string): boolean =>
    request.startsWith(prefix) && /^[\da-f]+$/.test(request.slice(prefix.length));
  return {
    resource: CSRS,
    focus: (object) => (isOwn(object.name) ? { kind: 'certificate', name } : undefined),
  };
}

/** A managed CA is not here: a change to its certificate reaches the bundles that carry it. */
function ofBundle({ name, sources, target }: TrustBundle): Interest[] {
  const whole = (): Focus => ({ kind: 'bundle', name });
  return [
    { resource: NAMESPACES, focus: (object) => ({ kind: 'namespace', name: object.name }) },
    {
      resource: HOLDERS[target.kind],
      name: target.name,
      focus: ({ namespace }) => (namespace ? { kind: 'namespace', name: namespace } : whole()),
    },
    ...sources.flatMap((source) => {
      if (source.type !== 'object' || source.from !== 'member') return [];
      const { kind, namespace, name } = source;
      return { resource: HOLDERS[kind], namespace, name, focus: whole };
    }),
  ];
}

function covers({ resource, namespace, name }: Interest, object: ObjectRef): boolean {
  return (
    resource.kind === object.kind &&
    // Flux and Crossplane have a Provider too, so the kind is not enough.
    group(resource.apiVersion) === group(object.apiVersion) &&
    (namespace === undefined || namespace === object.namespace) &&
    (name === undefined || name === object.name)
  );
}

function appliesTo({ labels }: Cluster): (duty: { clusterSelector?: Selector }) => boolean {
  return ({ clusterSelector }) => matchesSelector(clusterSelector, labels);
}

function distinct<T>(items: readonly T[], keyOf: (item: T) => unknown): T[] {
  return [...new Map(items.map((item) => [JSON.stringify(keyOf(item)), item])).values()];
}

function isTargetKind(kind: string): kind is keyof typeof TARGET_TYPES {
  return Object.hasOwn(TARGET_TYPES, kind);
}

function group(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(apiVersion.indexOf('/'), 0));
}
