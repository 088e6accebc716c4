import { randomUUID } from 'node:crypto';
import { decode, encode, type Json } from '../cluster/client.js';
import { eventually } from '../eventually.js';
import { fingerprints, makeCa, makeLeaf, type PairOptions } from '../pki.js';
import { tlsData } from '../webhook/product-shapes.js';
import { targetFor } from '../webhook/targets.js';
import type { Node } from './node.js';
import { webhookPod } from './pods.js';

const KINDS = ['validating', 'mutating'] as const;
/** The kubelet updates a volume at its pod's next sync, which comes every 60 to 90 s. */
const VOLUME_UPDATE = 240_000;

/** A real webhook of two replicas that mount the Secret `tls`, and fail-closed callers of it. */
export async function deployShop(node: Node, namespace: string, leafOptions: PairOptions = {}) {
  const { admin } = node;
  const base = `/api/v1/namespaces/${namespace}`;
  const ca = await makeCa();
  const leaf = await makeLeaf(ca, { names: [`webhook.${namespace}.svc`], ...leafOptions });
  const labels = { app: 'webhook' };

  await admin.create('/api/v1/namespaces', { metadata: { name: namespace } });
  await admin.create(`${base}/secrets`, {
    metadata: { name: 'tls' },
    stringData: { ...tlsData(leaf), 'ca.crt': ca.cert, 'ca.key': ca.key },
  });
  await admin.create(`${base}/services`, {
    metadata: { name: 'webhook' },
    spec: { selector: labels, ports: [{ port: 443, targetPort: 'https' }] },
  });
  const template = { metadata: { labels }, spec: webhookPod({ secret: { secretName: 'tls' } }) };
  await admin.create(`/apis/apps/v1/namespaces/${namespace}/deployments`, {
    metadata: { name: 'webhook' },
    spec: { replicas: 2, selector: { matchLabels: labels }, template },
  });
  await node.kubectl('rollout', 'status', `--namespace=${namespace}`, 'deployment/webhook');
  const service = { namespace, name: 'webhook', port: 443 };
  const targets = KINDS.map((kind) => targetFor(kind, service, encode(ca.cert)));
  for (const { collection, manifest } of targets) await admin.create(collection, manifest);

  /** The leaf with which each pod last admitted an object. */
  const served = new Map<string, string>();
  async function admit(): Promise<void> {
    const object = { metadata: { name: randomUUID() } };
    const { annotations } = (await admin.create(`${base}/configmaps?dryRun=All`, object)).metadata;
    if (!annotations) throw new Error('The webhook was not called');
    served.set(annotations.pod, annotations.leaf);
  }
  const stored = async (): Promise<string> =>
    decode((await admin.get(`${base}/secrets/tls`)).data['tls.crt']);
  const allServe = (cert: string): boolean =>
    served.size === 2 && [...served.values()].every((each) => each === fingerprints(cert)[0]);
  await eventually('both pods admit', () => admit().then(() => allServe(leaf.cert)));

  return {
    original: { ca, leaf },
    /** Its entry in certrotor.yaml. */
    certificate: { name: 'shop', secret: `${namespace}/tls`, service: `${namespace}/webhook` },
    admit,
    stored,
    /** By the admissions so far, which something else has to keep making. */
    untilAllServe: (cert: string) =>
      eventually('both pods serve the leaf', () => allServe(cert), VOLUME_UPDATE),
    bundles: () =>
      Promise.all(
        targets.map(async ({ path }) =>
          decode((await admin.get(path)).webhooks[0].clientConfig.caBundle),
        ),
      ),
    async wipeBundles(): Promise<void> {
      for (const { path, pointer } of targets)
        await admin.patch(path, [{ op: 'remove', path: pointer }]);
    },
    /** Changes if a pod is replaced or its container restarts. */
    pods: async (): Promise<string[]> =>
      (await admin.get(`${base}/pods`)).items.map(
        ({ metadata, status }: Json) =>
          `${metadata.uid} ${status.containerStatuses[0].containerID}`,
      ),
  };
}
