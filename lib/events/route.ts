import type { Config } from '../config/config.js';
import type { Cluster } from '../fleet/cluster.js';
import { TARGET_TYPES } from '../kube/targets.js';
import type { Focus } from '../reconcile/run.js';
import { RECORD_SUFFIX } from '../rotation/policy.js';
import { matchesSelector } from '../util/selector.js';

export interface ObjectRef {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
}

/** What a change to this object calls for. Decided from the configuration alone. */
export function route(config: Config, { labels }: Cluster, object: ObjectRef): Focus[] {
  const { apiVersion, kind, namespace, name } = object;
  const certificates = config.certificates.filter(({ clusterSelector }) =>
    matchesSelector(clusterSelector, labels),
  );
  if (apiVersion === 'v1' && kind === 'Secret') {
    return certificates
      .filter(({ secret }) => secret.namespace === namespace)
      .filter(({ secret }) => name === secret.name || name === secret.name + RECORD_SUFFIX)
      .map((certificate) => ({ kind: 'certificate', name: certificate.name }));
  }
  // Flux and Crossplane have a Provider too, so the kind is not enough.
  const isTarget =
    isTargetKind(kind) && group(TARGET_TYPES[kind].resource.apiVersion) === group(apiVersion);
  return isTarget && certificates.length > 0 ? [{ kind: 'target', target: { kind, name } }] : [];
}

function isTargetKind(kind: string): kind is keyof typeof TARGET_TYPES {
  return Object.hasOwn(TARGET_TYPES, kind);
}

function group(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(apiVersion.indexOf('/'), 0));
}
