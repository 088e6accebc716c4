import { mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { CLI } from '../support/cli.js';
import type { Access } from '../support/cluster/client.js';
import { type ControlPlane, startControlPlane } from '../support/cluster/control-plane.js';
import { createOperator, type ReportedResult, writeFleet } from '../support/operator.js';
import { CRDS, targetFor } from '../support/webhook/targets.js';
import { runNode, type Usage } from './process.js';

const BARE_CLIENT = fileURLToPath(new URL('bare-client.js', import.meta.url));
const WEBHOOKS = '/apis/admissionregistration.k8s.io/v1';
/** The product's default. */
const CONCURRENCY = 32;

export const SHOPS = Array.from({ length: 5 }, (_, index) => `shop-${index}`);
const METADATA_ONLY = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';
export const serviceOf = (namespace: string) => ({ namespace, name: 'webhook', port: 443 });

const certificates = SHOPS.map((name) => ({
  name,
  secret: `${name}/tls`,
  service: `${name}/webhook`,
}));

/** One list for each kind of object that can hold a caBundle, and the named Secrets of each shop. */
function reads(secrets: readonly string[]) {
  return [
    { path: `${WEBHOOKS}/validatingwebhookconfigurations` },
    { path: `${WEBHOOKS}/mutatingwebhookconfigurations` },
    {
      path: '/apis/apiregistration.k8s.io/v1/apiservices?labelSelector=!kube-aggregator.kubernetes.io/automanaged',
    },
    { path: CRDS, accept: METADATA_ONLY },
    ...SHOPS.flatMap((shop) =>
      secrets.map((name) => ({ path: `/api/v1/namespaces/${shop}/secrets/${name}` })),
    ),
  ];
}

/** Makes every certificate healthy, with the product itself. */
export async function settle({ folder, adminAccess }: ControlPlane): Promise<void> {
  await (await createOperator(folder, { main: adminAccess }, { certificates })).settle();
}

/** A control plane with five healthy certificates, each trusted by a webhook configuration. */
export async function withCluster<T>(use: (plane: ControlPlane) => Promise<T>): Promise<T> {
  const plane = await startControlPlane();
  try {
    for (const [index, name] of SHOPS.entries()) {
      await plane.admin.create('/api/v1/namespaces', { metadata: { name } });
      const target = targetFor(index % 2 ? 'mutating' : 'validating', serviceOf(name));
      await plane.admin.create(target.collection, target.manifest);
    }
    await settle(plane);
    return await use(plane);
  } finally {
    await plane.stop();
  }
}

/** A kubeconfig with a context for each of `clusters`, and the two programs that read them. */
export async function createFleet(plane: ControlPlane, clusters: readonly Access[]) {
  const folder = await mkdtemp(join(plane.folder, 'fleet-'));
  const contexts = Object.fromEntries(clusters.map((each, index) => [`cluster-${index}`, each]));
  await writeFleet(folder, contexts, { certificates });
  return {
    folder,
    /** Throws unless it finds all but the `unreachable` clusters healthy, and writes nothing. */
    async sweep(unreachable = 0): Promise<Usage> {
      const usage = await runNode(folder, [CLI, 'reconcile', '-o', 'json'], unreachable ? 1 : 0);
      const results: ReportedResult[] = JSON.parse(usage.stdout).results;
      const steady = results.filter((each) => each.state === 'Healthy' && !each.actions.length);
      const expected = (clusters.length - unreachable) * SHOPS.length;
      if (steady.length !== expected)
        throw new Error(`${steady.length} certificates were healthy, and not ${expected}`);
      return usage;
    },
    async bare(secrets = ['tls', 'tls-certrotor']): Promise<Usage> {
      const job = { clusters, reads: reads(secrets), concurrency: CONCURRENCY };
      await writeFile(join(folder, 'bare.json'), JSON.stringify(job), { mode: 0o600 });
      return runNode(folder, [BARE_CLIENT, 'bare.json']);
    },
  };
}
