// A Role cannot be applied before its namespace exists. Yet no Namespace is ever printed: deleting
// or pruning the output would take the product with it, and applying it could strip its labels.

import { toCluster } from '../../lib/clusters/cluster.js';
import { listCurrentContext } from '../../lib/clusters/sources/current-context.js';
import type { KubeApi } from '../../lib/kube/api.js';
import type { Environment } from '../../lib/kube/auth/credentials.js';
import { NAMESPACES } from '../../lib/kube/resources/core.js';
import type { Manifest } from '../../lib/manifests/manifest.js';
import { UsageError } from '../../lib/util/errors.js';

interface Target {
  readonly create: boolean;
  /** Its context is that of whoever is about to apply the output. */
  readonly env: Environment;
  readonly requestTimeout: number;
  readonly signal: AbortSignal;
}

/** What applies cleanly in that cluster, and the namespaces that were made or left out for it. */
export async function fittedTo(
  { create, env, requestTimeout, signal }: Target,
  manifests: readonly Manifest[],
): Promise<{ manifests: readonly Manifest[]; missing: string[] }> {
  const listing = await listCurrentContext(env, 'check --context');
  const api = toCluster(listing, env).connect({ requestTimeout, signal });
  try {
    const missing = await missingNamespaces(api, manifests);
    if (create) {
      for (const name of missing) await api.create(NAMESPACES, {}, { metadata: { name } });
      return { manifests, missing };
    }
    const isHomeless = ({ metadata }: Manifest): boolean =>
      missing.some((name) => name === metadata.namespace);
    const account = manifests.find((each) => each.kind === 'ServiceAccount' && isHomeless(each));
    if (!account) return { manifests: manifests.filter((each) => !isHomeless(each)), missing };
    throw new UsageError(
      `the service account's namespace ${account.metadata.namespace} does not exist in "${listing.name}"; create it, or add --create-namespaces`,
    );
  } finally {
    api.close();
  }
}

async function missingNamespaces(api: KubeApi, manifests: readonly Manifest[]): Promise<string[]> {
  const names = [...new Set(manifests.flatMap(({ metadata }) => metadata.namespace ?? []))];
  const found = await Promise.all(names.map((name) => api.get(NAMESPACES, { name })));
  return names.filter((_, at) => !found[at]);
}
