import { mkdir, mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { CLI, NODE_FLAGS } from '../support/cli.js';
import type { Access } from '../support/cluster/client.js';
import { type ControlPlane, startControlPlane } from '../support/cluster/control-plane.js';
import { writeKubeconfig } from '../support/cluster/kubeconfig.js';
import { createOperator, type ReportedResult } from '../support/operator.js';
import { CRDS, targetFor } from '../support/webhook/targets.js';
import { runNode, type Usage } from './process.js';

const BARE_CLIENT = fileURLToPath(new URL('bare-client.js', import.meta.url));
const WEBHOOKS = '/apis/admissionregistration.k8s.io/v1';
/** The product's default. */
const CONCURRENCY = 32;
const CONTEXTS_IN_A_FILE = 1000;

export const CLUSTERS = Number(process.env.BENCH_CLUSTERS ?? 1000);
export const SHOPS = Array.from({ length: 5 }, (_, index) => `shop-${index}`);
const METADATA_ONLY = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';
export const serviceOf = (namespace: string) => ({ namespace, name: 'webhook', port: 443 });

const certificates = SHOPS.map((name) => ({
  name,
  secret: `${name}/tls`,
  service: `${name}/webhook`,
}));

/** One list for each kind of object that can hold a caBundle, and the named Secrets of each shop. */
function reads(shops: readonly string[]) {
  return [
    { path: `${WEBHOOKS}/validatingwebhookconfigurations` },
    { path: `${WEBHOOKS}/mutatingwebhookconfigurations` },
    {
      path: '/apis/apiregistration.k8s.io/v1/apiservices?labelSelector=!kube-aggregator.kubernetes.io/automanaged',
    },
    { path: CRDS, accept: METADATA_ONLY },
    ...shops.flatMap((shop) =>
      ['tls', 'tls-certrotor'].map((name) => ({
        path: `/api/v1/namespaces/${shop}/secrets/${name}`,
      })),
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
export async function createFleet(
  plane: ControlPlane,
  clusters: readonly Access[],
  { shops = SHOPS.length, settings = {} } = {},
) {
  const folder = await mkdtemp(join(plane.folder, 'fleet-'));
  await mkdir(join(folder, 'clusters'));
  const contexts = clusters.map((each, index) => [`cluster-${index}`, each] as const);
  for (let first = 0; first < contexts.length; first += CONTEXTS_IN_A_FILE) {
    const some = Object.fromEntries(contexts.slice(first, first + CONTEXTS_IN_A_FILE));
    await writeKubeconfig(join(folder, 'clusters', `${first}.yaml`), some);
  }
  const config = {
    clusters: [{ kubeconfig: './clusters' }],
    certificates: certificates.slice(0, shops),
    ...settings,
  };
  await writeFile(join(folder, 'certrotor.yaml'), JSON.stringify(config));
  return {
    folder,
    /** Throws unless it finds all but the `unreachable` clusters healthy, and writes nothing. */
    async sweep(unreachable = 0): Promise<Usage> {
      const usage = await runNode(
        folder,
        [...NODE_FLAGS, CLI, 'reconcile', '-o', 'json'],
        unreachable ? 1 : 0,
      );
      const results: ReportedResult[] = JSON.parse(usage.stdout).results;
      const steady = results.filter((each) => each.state === 'Healthy' && !each.actions.length);
      const expected = (clusters.length - unreachable) * shops;
      if (steady.length !== expected)
        throw new Error(`${steady.length} certificates were healthy, and not ${expected}`);
      return usage;
    },
    async bare(): Promise<Usage> {
      const job = { clusters, reads: reads(SHOPS.slice(0, shops)), concurrency: CONCURRENCY };
      await writeFile(join(folder, 'bare.json'), JSON.stringify(job), { mode: 0o600 });
      return runNode(folder, [BARE_CLIENT, 'bare.json']);
    },
  };
}

export const copies = <T>(length: number, value: T): T[] => Array.from({ length }, () => value);
