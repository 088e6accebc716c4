// A Deployment whose controller the test plays, so that a rollout takes as long as the test says.
import { randomBytes, randomUUID, X509Certificate } from 'node:crypto';
import type { TestContext } from 'vitest';
import { decode, type Json } from '../cluster/client.js';
import type { ControlPlane } from '../cluster/control-plane.js';
import { podSpec } from '../cluster/network.js';
import { confinedUser } from '../cluster/rbac.js';
import { createOperator, type Outcome } from '../operator.js';
import { makeCa, makeLeaf, type Pair, type PairOptions } from '../pki.js';
import { tlsData } from './product-shapes.js';
import { type Replicas, runReplicas } from './replicas.js';

/** Longer than a pod gets to reload by itself. */
export const PAST_RELOAD = 4 * 60_000;
/** A leaf that is to be renewed, and far from urgent. */
export const DUE: PairOptions = { days: [-300, 20] };

export interface DeploymentOptions {
  readonly name?: string;
  /** How its pod takes in the Secret. Whichever it is, the pod reads it once. */
  readonly intake?: 'volume' | 'subPath' | 'env';
  readonly secret?: string;
  /** What its pod serves in place of the Secret `tls`. */
  readonly serves?: Pair;
}

function specFor({ intake = 'volume', secret: secretName = 'tls' }: DeploymentOptions) {
  const spec = podSpec(intake === 'env' ? [] : [{ secretName }]);
  const keys = ['tls.crt', 'tls.key'];
  const own = {
    volume: {},
    subPath: {
      volumeMounts: keys.map((key) => ({ name: 'v0', mountPath: `/etc/${key}`, subPath: key })),
    },
    env: {
      env: keys.map((key) => ({
        name: key.replace('.', '_'),
        valueFrom: { secretKeyRef: { name: secretName, key } },
      })),
    },
  };
  return { ...spec, containers: [{ ...spec.containers[0], ...own[intake] }] };
}

/** One replica behind the server's Service. */
export async function runDeployment(
  { admin, network }: ControlPlane,
  server: Replicas,
  options: DeploymentOptions = {},
) {
  const { name = 'web', serves } = options;
  const { namespace } = server;
  const collection = `/apis/apps/v1/namespaces/${namespace}/deployments`;
  const path = `${collection}/${name}`;
  const labels = { app: 'webhook', instance: name };
  const manifest = {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: specFor(options) },
    },
  };
  let current = { pod: '', template: '' };

  async function report(status: object = {}): Promise<void> {
    const { generation: observedGeneration } = (await admin.get(path)).metadata;
    const counts = { replicas: 1, updatedReplicas: 1, readyReplicas: 1 };
    await admin.merge(`${path}/status`, {
      status: { observedGeneration, conditions: null, ...counts, ...status },
    });
  }

  async function roll(): Promise<void> {
    const { template } = (await admin.get(path)).spec;
    const old = current;
    if (JSON.stringify(template) !== old.template) {
      const set = `${name}-${randomBytes(4).toString('hex')}`;
      const owner = { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: set, uid: randomUUID() };
      const metadata = { ...template.metadata, ownerReferences: [owner] };
      current = { pod: `${set}-0`, template: JSON.stringify(template) };
      await server.start(current.pod, serves, { template: { ...template, metadata } });
      if (old.pod) await network.remove(namespace, old.pod);
    }
    await report();
  }

  await admin.create(collection, manifest);
  await roll();
  return {
    path,
    /** As Git has it. */
    manifest,
    /** Replaces the pod if the template has changed, and says that the rollout is done. */
    roll,
    /** Says this of the present template. */
    report,
    reload: () => server.pods.get(current.pod)?.reload(),
    serving: () => server.pods.get(current.pod)?.serving(),
    /** How many times its spec has changed. */
    changes: async (): Promise<number> => (await admin.get(path)).metadata.generation - 1,
  };
}

export type Shop = Awaited<ReturnType<typeof deployShop>>;

/** A working webhook in a namespace of its own, served by the Deployment `web`. */
export async function deployShop(
  plane: ControlPlane,
  onTestFinished: TestContext['onTestFinished'],
  options: DeploymentOptions & { namespace?: string; leaf?: PairOptions } = {},
) {
  const { admin } = plane;
  const { namespace = `shop-${randomBytes(4).toString('hex')}` } = options;
  const base = `/api/v1/namespaces/${namespace}`;
  // It may be an estate's, and exist already.
  await admin.send('POST', '/api/v1/namespaces', { metadata: { name: namespace } });
  const ca = await makeCa({ days: [-400, 3000] });
  const leaf = await makeLeaf(ca, { names: [`hook.${namespace}.svc`], ...options.leaf });
  await admin.create(`${base}/secrets`, {
    metadata: { name: 'tls' },
    stringData: { ...tlsData(leaf), 'ca.crt': ca.cert, 'ca.key': ca.key },
  });
  const server = await runReplicas(plane, namespace, { count: 0, caBundle: ca.cert });
  onTestFinished(server.stop);
  return {
    ...server,
    ca,
    leaf,
    /** When the first leaf expires. */
    end: new Date(new X509Certificate(leaf.cert).validTo),
    web: await runDeployment(plane, server, options),
    /** The leaf in the Secret. */
    stored: async () => decode((await admin.get(`${base}/secrets/tls`)).data['tls.crt']),
    certificate: { name: 'shop', secret: `${namespace}/tls`, service: `${namespace}/hook` },
  };
}

/** Someone who lists the shop's certificate with these settings, and has the rights that `manifests` prints. */
export async function operatorOf(plane: ControlPlane, shop: Shop, settings = {}, others = {}) {
  const { user, access, grant } = await confinedUser(plane, shop.namespace, { watch: true });
  const file = { certificates: [{ ...shop.certificate, ...settings }], ...others };
  return { ...(await createOperator(plane.folder, { main: access }, file, grant)), user };
}

/** The workloads that a run restarted, or would. */
export function restartedBy({ results }: Outcome): string[] {
  return results
    .flatMap(({ actions }) => actions)
    .flatMap(({ reason, object }: Json) => (reason === 'Restarted' ? object : []));
}
