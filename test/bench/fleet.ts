// Contexts that share a server also share certificates, which real clusters do not. That saves
// certrotor no work: it keeps a parsed certificate only until the event loop moves on, and checks a
// remembered verdict against each cluster's own replies.
import { mkdir, mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { CLI, NODE_FLAGS } from '../support/cli.js';
import { type Access, decode } from '../support/cluster/client.js';
import { type ControlPlane, startControlPlane } from '../support/cluster/control-plane.js';
import { writeKubeconfig } from '../support/cluster/kubeconfig.js';
import { createOperator, type ReportedResult } from '../support/operator.js';
import { type Pod, startPodIn } from '../support/webhook/pod.js';
import { CRDS, targetFor } from '../support/webhook/targets.js';
import { runNode, type Usage } from './process.js';

const BARE_CLIENT = fileURLToPath(new URL('bare-client.js', import.meta.url));
const WEBHOOKS = '/apis/admissionregistration.k8s.io/v1';
/** The product's default. */
const CONCURRENCY = 32;
const CONTEXTS_IN_A_FILE = 1000;

export const CLUSTERS = Number(process.env.BENCH_CLUSTERS ?? 1000);
const shopsOf = (length: number) => Array.from({ length }, (_, index) => `shop-${index}`);
export const SHOPS = shopsOf(5);
export const METADATA_ONLY = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';
export const serviceOf = (namespace: string) => ({ namespace, name: 'webhook', port: 443 });

export const certificatesOf = (shops: readonly string[]) =>
  shops.map((name) => ({ name, secret: `${name}/tls`, service: `${name}/webhook` }));

/** A shop's named Secrets, its Service, and what stands behind that. */
function pathsOf(shop: string): string[] {
  const base = `/api/v1/namespaces/${shop}`;
  return [
    `${base}/secrets/tls`,
    `${base}/secrets/tls-certrotor`,
    `${base}/services/webhook`,
    `/apis/discovery.k8s.io/v1/namespaces/${shop}/endpointslices?labelSelector=kubernetes.io/service-name=webhook`,
    `${base}/pods?labelSelector=app=webhook&fieldSelector=status.phase!=Succeeded,status.phase!=Failed`,
  ];
}

/** One list for each kind of object that can hold a caBundle, the objects of each shop, and a call to its pod. */
function reads(shops: readonly string[]) {
  return [
    { path: `${WEBHOOKS}/validatingwebhookconfigurations` },
    { path: `${WEBHOOKS}/mutatingwebhookconfigurations` },
    {
      path: '/apis/apiregistration.k8s.io/v1/apiservices?labelSelector=!kube-aggregator.kubernetes.io/automanaged',
    },
    { path: CRDS, accept: METADATA_ONLY },
    ...shops.flatMap(pathsOf).map((path) => ({ path })),
    ...shops.map((shop) => ({
      path: `/api/v1/namespaces/${shop}/pods/https:webhook-0:9443/proxy/certrotor-probe`,
      status: 404,
    })),
  ];
}

/** A control plane, and the servers that play the pods of each shop. */
export interface BenchCluster extends ControlPlane {
  readonly shops: readonly string[];
  readonly pods: Pod[];
}

/** Gives each shop one more pod, which mounts its Secret. */
export async function addReplica(plane: BenchCluster): Promise<void> {
  const name = `webhook-${plane.pods.length / plane.shops.length}`;
  for (const namespace of plane.shops) {
    const mounted = async () => {
      const path = `/api/v1/namespaces/${namespace}/secrets/tls`;
      const { data } = (await plane.admin.send('GET', path)).body;
      return data && { cert: decode(data['tls.crt']), key: decode(data['tls.key']) };
    };
    const at = { namespace, name, mounts: [{ secretName: 'tls' }] };
    plane.pods.push(await startPodIn(plane, at, mounted, 'never'));
  }
}

/** Makes every certificate healthy, with the product itself, which also notes what the pods serve. */
export async function settle({ folder, adminAccess, shops, pods }: BenchCluster): Promise<void> {
  const certificates = certificatesOf(shops);
  // With the default settings, as the fleets have them: a stored verdict is for one configuration.
  const cli = await createOperator(folder, { main: adminAccess }, { defaults: {}, certificates });
  await cli.settle();
  for (const pod of pods) if (!pod.serving()) await pod.restart();
  const { results, stdout } = await cli.succeed('reconcile');
  if (results.some(({ state }) => state !== 'Healthy'))
    throw new Error(`Not every certificate is healthy\n${stdout}`);
}

/** A control plane with a healthy certificate for each shop, served by a pod that a webhook calls. */
export async function withCluster<T>(
  use: (plane: BenchCluster) => Promise<T>,
  shops = SHOPS.length,
): Promise<T> {
  const plane: BenchCluster = { ...(await startControlPlane()), shops: shopsOf(shops), pods: [] };
  try {
    for (const [index, name] of plane.shops.entries()) {
      const service = serviceOf(name);
      await plane.admin.create('/api/v1/namespaces', { metadata: { name } });
      await plane.network.expose(name, service.name, service.port);
      const target = targetFor(index % 2 ? 'mutating' : 'validating', service);
      await plane.admin.create(target.collection, target.manifest);
    }
    await addReplica(plane);
    await settle(plane);
    return await use(plane);
  } finally {
    await plane.stop();
    await Promise.all(plane.pods.map((pod) => pod.stop()));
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
    certificates: certificatesOf(shopsOf(shops)),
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
      if (steady.length !== expected) {
        const other = JSON.stringify(results.find((each) => !steady.includes(each)));
        throw new Error(
          `${steady.length} certificates were healthy, and not ${expected}: ${other}`,
        );
      }
      return usage;
    },
    async bare(): Promise<Usage> {
      const job = { clusters, reads: reads(shopsOf(shops)), concurrency: CONCURRENCY };
      await writeFile(join(folder, 'bare.json'), JSON.stringify(job), { mode: 0o600 });
      return runNode(folder, [BARE_CLIENT, 'bare.json']);
    },
  };
}

export const copies = <T>(length: number, value: T): T[] => Array.from({ length }, () => value);
