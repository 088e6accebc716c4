// Real webhooks of every kind of workload, whose pods take in the Secret `tls` in every way.
import { randomUUID } from 'node:crypto';
import { decode, encode, type Json } from '../cluster/client.js';
import { eventually } from '../eventually.js';
import { fingerprints, makeCa, makeLeaf, type PairOptions } from '../pki.js';
import { tlsData } from '../webhook/product-shapes.js';
import { targetFor } from '../webhook/targets.js';
import type { Node } from './node.js';
import { webhookPod } from './pods.js';

const fromSecret = (name: string, key: string) => ({
  name,
  valueFrom: { secretKeyRef: { name: 'tls', key } },
});

const READERS = {
  reloads: {},
  once: { env: [{ name: 'READ_ONCE', value: '1' }] },
  subPath: {
    volumeMounts: ['tls.crt', 'tls.key'].map((subPath) => ({
      name: 'tls',
      subPath,
      mountPath: `/tls/${subPath}`,
    })),
  },
  env: { env: [fromSecret('CERT', 'tls.crt'), fromSecret('KEY', 'tls.key')], volumeMounts: [] },
};

export interface Shape {
  readonly reads: keyof typeof READERS;
  readonly kind?: 'Deployment' | 'StatefulSet' | 'DaemonSet';
  readonly replicas?: number;
  /** Added to the workload's spec. */
  readonly spec?: object;
  /** Its webhook also fails closed on its own pods and workload. */
  readonly admitsItself?: boolean;
  readonly leaf?: PairOptions;
}

/** With one node, a DaemonSet has one pod, and only this keeps it serving. */
export const SURGE = { updateStrategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } } };

function workloadOf({ reads, kind = 'Deployment', replicas = 1, spec }: Shape) {
  const labels = { app: 'webhook' };
  const pod = webhookPod({ secret: { secretName: 'tls' } });
  const reader: Json = READERS[reads];
  const [usual] = pod.containers;
  const container = {
    ...usual,
    ...reader,
    env: [...usual!.env, ...(reader.env ?? [])],
    // kube-proxy takes a second to stop sending calls to a deleted pod, and more on a busy machine.
    lifecycle: { preStop: { sleep: { seconds: 10 } } },
  };
  const volumes = reads === 'env' ? [] : pod.volumes;
  return {
    metadata: { name: 'webhook' },
    spec: {
      ...(kind !== 'DaemonSet' && { replicas }),
      selector: { matchLabels: labels },
      template: {
        metadata: { labels },
        spec: { ...pod, volumes, containers: [container], terminationGracePeriodSeconds: 12 },
      },
      ...spec,
    },
  };
}

const OWN_OBJECTS = {
  apiGroups: ['', 'apps'],
  apiVersions: ['v1'],
  operations: ['CREATE', 'UPDATE'],
  resources: ['pods', 'replicasets', 'deployments', 'statefulsets', 'daemonsets'],
};

export type Webhook = Awaited<ReturnType<typeof deployWebhook>>;

/** `provide` fills the Secret in place of the usual pair, and gives the webhooks' annotations. */
export async function deployWebhook(
  node: Node,
  namespace: string,
  shape: Shape,
  provide?: () => Promise<Record<string, string>>,
) {
  const { admin } = node;
  const { kind = 'Deployment' } = shape;
  const base = `/api/v1/namespaces/${namespace}`;
  const path = `/apis/apps/v1/namespaces/${namespace}/${kind.toLowerCase()}s`;
  const id = `${kind.toLowerCase()}/webhook`;

  await admin.create('/api/v1/namespaces', { metadata: { name: namespace } });
  const annotations = await provide?.();
  if (!provide) {
    const ca = await makeCa();
    const leaf = await makeLeaf(ca, { names: [`webhook.${namespace}.svc`], ...shape.leaf });
    const stringData = { ...tlsData(leaf), 'ca.crt': ca.cert, 'ca.key': ca.key };
    await admin.create(`${base}/secrets`, { metadata: { name: 'tls' }, stringData });
  }
  await admin.create(`${base}/services`, {
    metadata: { name: 'webhook' },
    spec: { selector: { app: 'webhook' }, ports: [{ port: 443, targetPort: 'https' }] },
  });
  await admin.create(path, workloadOf(shape));
  const untilRolledOut = () => node.kubectl('rollout', 'status', `--namespace=${namespace}`, id);
  await untilRolledOut();

  const entry = async (name: string): Promise<string> =>
    decode((await admin.get(`${base}/secrets/tls`)).data[name]);
  const service = { namespace, name: 'webhook', port: 443 };
  const caBundle = encode(await entry('ca.crt'));
  const signing = targetFor('mutating', service, caBundle);
  const checking = targetFor('validating', service, caBundle);
  if (shape.admitsItself) checking.manifest.webhooks[0].rules.push(OWN_OBJECTS);
  for (const { collection, manifest } of [signing, checking])
    await admin.create(collection, { ...manifest, metadata: { name: namespace, annotations } });

  /** The leaf with which each pod last admitted an object. */
  const served = new Map<string, string>();
  /** Every leaf that has admitted one. */
  const leaves = new Set<string>();
  async function admit(): Promise<void> {
    const object = { metadata: { name: randomUUID() } };
    const { annotations } = (await admin.create(`${base}/configmaps?dryRun=All`, object)).metadata;
    if (!annotations) throw new Error(`The webhook of ${namespace} was not called`);
    served.set(annotations.pod, annotations.leaf);
    leaves.add(annotations.leaf);
  }
  const pods = async (): Promise<Json[]> => (await admin.get(`${base}/pods`)).items;
  const workload = (): Promise<Json> => admin.get(`${path}/webhook`);

  return {
    namespace,
    shape,
    id,
    path: `${path}/webhook`,
    certificate: { name: namespace, secret: `${namespace}/tls`, service: `${namespace}/webhook` },
    leaves,
    admit,
    entry,
    pods,
    workload,
    untilRolledOut,
    checking: () => admin.get(checking.path),
    bundle: async () => decode((await admin.get(checking.path)).webhooks[0].clientConfig.caBundle),
    /** How often its pod template has changed. */
    restarts: async (): Promise<number> => (await workload()).metadata.generation - 1,
    untilAdmits: () => eventually(`${namespace} admits`, () => admit().then(() => true)),
    untilRefuses: () => eventually(`${namespace} refuses`, () => admit().then(() => '', String)),
    /** By the admissions so far, which something else has to keep making. */
    async servesSecret(): Promise<boolean> {
      const [leaf] = fingerprints(await entry('tls.crt'));
      const all = await pods();
      const wanted = kind === 'DaemonSet' ? 1 : (shape.replicas ?? 1);
      return (
        all.length === wanted && all.every(({ metadata }) => served.get(metadata.name) === leaf)
      );
    },
  };
}
