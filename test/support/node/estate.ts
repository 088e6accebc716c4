// A cluster with every kind of pod, whose certificates are listed, discovered and cert-manager's.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { runCli } from '../cli.js';
import type { Json } from '../cluster/client.js';
import { eventually } from '../eventually.js';
import { createOperator } from '../operator.js';
import type { PairOptions } from '../pki.js';
import type { Node } from './node.js';
import { deployWebhook, type Shape, SURGE, type Webhook } from './workloads.js';

const LISTED: Record<string, Shape> = {
  reloads: { reads: 'reloads', replicas: 2 },
  once: { reads: 'once', admitsItself: true },
  'sub-path-set': { reads: 'subPath', kind: 'StatefulSet', replicas: 2, admitsItself: true },
  'env-daemon': { reads: 'env', kind: 'DaemonSet', spec: SURGE },
  'reloads-set': { reads: 'reloads', kind: 'StatefulSet' },
};
const DISCOVERED: Record<string, Shape> = {
  'found-once-daemon': { reads: 'once', kind: 'DaemonSet', spec: SURGE, admitsItself: true },
  'found-env': { reads: 'env', replicas: 2 },
  'found-sub-path': { reads: 'subPath' },
};
const REQUESTED: Record<string, Shape> = {
  'requested-once-set': { reads: 'once', kind: 'StatefulSet', replicas: 2 },
};

/** The listed and discovered ones start with this leaf, and a Certificate asks for that lifetime. */
export async function deployEstate(node: Node, leaf: PairOptions, lifetime: object = {}) {
  const crds = join(node.folder, 'crds.yaml');
  await writeFile(
    crds,
    (await runCli(['manifests', '--cert-manager-crds'], { folder: node.folder })).stdout,
  );
  await node.kubectl('apply', '--server-side', '-f', crds);
  await node.kubectl('wait', '--for=condition=Established', 'crd', '--all');
  const installer = await createOperator(
    node.folder,
    { main: node.adminAccess },
    { certManager: {} },
  );

  async function request(namespace: string): Promise<Record<string, string>> {
    const create = (kind: string, spec: object) =>
      node.admin.create(`/apis/cert-manager.io/v1/namespaces/${namespace}/${kind.toLowerCase()}s`, {
        apiVersion: 'cert-manager.io/v1',
        kind,
        metadata: { name: 'serving' },
        spec,
      });
    await create('Issuer', { selfSigned: {} });
    const dnsNames = [`webhook.${namespace}.svc`];
    await create('Certificate', {
      secretName: 'tls',
      dnsNames,
      ...lifetime,
      issuerRef: { name: 'serving' },
    });
    await installer.succeed('reconcile');
    return { 'cert-manager.io/inject-ca-from': `${namespace}/serving` };
  }

  const usual = (shapes: Record<string, Shape>) =>
    Promise.all(
      Object.entries(shapes).map(([name, shape]) => deployWebhook(node, name, { ...shape, leaf })),
    );
  const [listed, discovered, requested] = await Promise.all([
    usual(LISTED),
    usual(DISCOVERED),
    Promise.all(
      Object.entries(REQUESTED).map(([name, shape]) =>
        deployWebhook(node, name, shape, () => request(name)),
      ),
    ),
  ]);
  const all = [...listed, ...discovered, ...requested];
  await Promise.all(all.map(({ untilAdmits }) => untilAdmits()));

  return {
    all,
    requested,
    config: {
      certificates: listed.map(({ certificate }) => certificate),
      discovery: { mode: 'manage' },
      certManager: {},
    },
    untilAllServe: (timeout: number) =>
      eventually(
        'every pod serves its Secret',
        async () => {
          await new Promise((resolve) => setTimeout(resolve, 1000));
          return (await Promise.all(all.map(({ servesSecret }) => servesSecret()))).every(Boolean);
        },
        timeout,
      ),
  };
}

/** Whether a controller has pods of an earlier template, or is short of ready ones. */
function isRollingOut({ metadata, spec, status }: Json): boolean {
  const wanted = status.desiredNumberScheduled ?? spec.replicas;
  const updated = status.updatedNumberScheduled ?? status.updatedReplicas ?? 0;
  return (
    metadata.generation > status.observedGeneration ||
    updated < Math.max(wanted, status.replicas ?? 0) ||
    (status.numberReady ?? status.readyReplicas ?? 0) < wanted
  );
}

/** Gives a check that fails if two are rolling out at once. It reads twice, since its reads take time. */
export function oneAtATime(all: readonly Webhook[]): () => Promise<void> {
  async function rolling(): Promise<string[]> {
    const read = await Promise.all(all.map(({ workload }) => workload()));
    return read
      .filter(isRollingOut)
      .map(({ metadata }) => `${metadata.namespace} ${metadata.generation}`);
  }
  return async () => {
    const first = await rolling();
    const both = first.length > 1 ? (await rolling()).filter((each) => first.includes(each)) : [];
    if (both.length > 1) throw new Error(`These are restarted at once: ${both.join(', ')}`);
  };
}
