import { randomBytes, randomUUID } from 'node:crypto';
import { decode, encode, type Json } from '../cluster/client.js';
import type { ControlPlane } from '../cluster/control-plane.js';
import { eventually } from '../eventually.js';
import { makeCa, makeLeaf, type Pair, type PairOptions } from '../pki.js';
import { type Layout, LAYOUTS, secretData } from './layouts.js';
import { type Lag, startPod, startPodIn } from './pod.js';
import { aggregatedGroup, crdGroup, targetFor, type TargetKind } from './targets.js';

export interface InstallOptions {
  readonly namespace?: string;
  readonly service?: string;
  readonly layout?: keyof typeof LAYOUTS;
  /** Unless the Secret is `filled`, the targets start with no caBundle. */
  readonly secret?: 'filled' | 'empty' | 'absent';
  readonly ca?: PairOptions;
  readonly leaf?: PairOptions;
  readonly targets?: readonly TargetKind[];
  /** The resource that the admission webhooks review. */
  readonly guards?: 'configmaps' | 'secrets';
  readonly lag?: Lag;
  /** `ExternalName` has no pod, and leads to 127.0.0.1. */
  readonly behind?: 'pod' | 'ExternalName';
}

/** The name of its one pod. */
export const POD = 'webhook-0';

export type Install = Awaited<ReturnType<typeof install>>;

const mapValues = (data: Record<string, string>, change: (value: string) => string) =>
  Object.fromEntries(Object.entries(data).map(([key, value]) => [key, change(value)]));

/** What a chart leaves in a cluster: a namespace, Secret, pod and Service, and targets for them. */
export async function install(plane: ControlPlane, options: InstallOptions = {}) {
  const { admin, network } = plane;
  const {
    namespace = `shop-${randomBytes(4).toString('hex')}`,
    service = 'webhook',
    secret = 'filled',
    targets: kinds = ['validating', 'mutating'],
    guards = 'configmaps',
  } = options;
  const layout: Layout = LAYOUTS[options.layout ?? 'plain'];
  const dnsName = `${service}.${namespace}.svc`;
  const base = `/api/v1/namespaces/${namespace}`;
  const secretPath = `${base}/secrets/tls`;

  /** A new CA and leaf, as the layout's own tool would make them. */
  async function render(changes: Pick<InstallOptions, 'ca' | 'leaf'> = {}) {
    const ca = await makeCa({ ...layout.ca, ...changes.ca });
    return { ca, leaf: await makeLeaf(ca, { names: [dnsName], ...layout.leaf, ...changes.leaf }) };
  }

  async function data(): Promise<Record<string, string>> {
    return mapValues((await admin.send('GET', secretPath)).body.data ?? {}, decode);
  }

  /** The leaf, its key and the CA entry, each empty where the Secret lacks it. */
  async function stored() {
    const { cert, key, ca } = layout.keys;
    const entries = await data();
    return { cert: entries[cert] ?? '', key: entries[key] ?? '', ca: entries[ca] ?? '' };
  }

  async function writePair({ ca, leaf }: { ca: Pair; leaf: Pair }): Promise<void> {
    await admin.merge(secretPath, { data: mapValues(secretData(layout, ca, leaf), encode) });
  }

  /** Leaves the Secret with these entries and no others. */
  async function replaceData(entries: Record<string, string>): Promise<void> {
    await admin.patch(secretPath, [
      { op: 'add', path: '/data', value: mapValues(entries, encode) },
    ]);
  }

  const original = await render(options);
  await admin.create('/api/v1/namespaces', { metadata: { name: namespace } });
  if (secret !== 'absent') await admin.create(`${base}/secrets`, { metadata: { name: 'tls' } });
  if (secret === 'filled') await writePair(original);

  let inMemory: Pair | undefined;
  const mounted = async () => {
    const { cert, key } = inMemory ?? (await stored());
    return cert ? { cert, key } : undefined;
  };
  const { lag = 'never', behind = 'pod' } = options;
  const at = { namespace, name: POD, mounts: [{ secretName: 'tls' }] };
  const pod = await (behind === 'pod'
    ? startPodIn(plane, at, mounted, lag)
    : startPod(mounted, lag));
  if (behind === 'pod') await network.expose(namespace, service, pod.port);
  else
    await admin.create(`${base}/services`, {
      metadata: { name: service },
      spec: { type: 'ExternalName', externalName: '127.0.0.1' },
    });

  const reference = { namespace, name: service, port: pod.port };
  const caBundle = secret === 'filled' ? encode(original.ca.cert) : undefined;
  const target = (kind: TargetKind) => targetFor(kind, reference, caBundle, guards);
  const widgets = (version: string) => `/apis/${crdGroup(namespace)}/${version}/widgets`;
  for (const { collection, manifest } of kinds.map(target))
    await admin.create(collection, manifest);
  if (kinds.includes('crd')) {
    const widget = {
      apiVersion: `${crdGroup(namespace)}/v1`,
      kind: 'Widget',
      metadata: { name: 'one' },
    };
    await eventually('the CRD is served', () => admin.create(widgets('v1'), widget));
  }

  async function bundle(kind: TargetKind): Promise<string> {
    const { path, pointer } = target(kind);
    const steps = pointer.split('/').slice(1);
    return decode(steps.reduce((node: Json, step) => node?.[step], await admin.get(path)));
  }

  async function admit(): Promise<void> {
    const name = randomUUID();
    await admin.create(`${base}/${guards}?dryRun=All`, { metadata: { name } });
    for (const kind of kinds.filter((each) => each === 'validating' || each === 'mutating')) {
      if (!pod.reviewed(name).includes(`/${kind}`))
        throw new Error(`No ${kind} webhook was called`);
    }
  }

  /** Each makes the API server call the pod, and rejects if that fails. */
  const calls: Record<string, () => Promise<unknown>> = {
    admission: admit,
    ...(kinds.includes('crd') && { conversion: () => admin.get(`${widgets('v2')}/one`) }),
    ...(kinds.includes('apiservice') && {
      aggregation: () => admin.get(`/apis/${aggregatedGroup(namespace)}/v1/prices`),
    }),
  };

  return {
    namespace,
    dnsName,
    secretPath,
    servicePath: `${base}/services/${service}`,
    recordPath: `${secretPath}-certrotor`,
    /** Its entry in certrotor.yaml. */
    certificate: { name: 'shop', secret: `${namespace}/tls`, service: `${namespace}/${service}` },
    original,
    pod,
    calls,
    target,
    render,
    data,
    stored,
    writePair,
    replaceData,
    /** Until it next reloads, the pod serves this pair, whatever the Secret holds. */
    async serve(pair: Pair): Promise<void> {
      inMemory = pair;
      await pod.restart();
      inMemory = undefined;
    },
    bundle,
    bundles: () => Promise.all(kinds.map(bundle)),
    async setBundles(pem: string, only = kinds): Promise<void> {
      for (const { path, pointer } of only.map(target)) {
        await admin.patch(path, [{ op: 'add', path: pointer, value: encode(pem) }]);
      }
    },
    /** Waits for every call to succeed: the API server learns of a new caBundle through a watch. */
    async untilWorking(): Promise<void> {
      const callAll = () => Promise.all(Object.values(calls).map((call) => call()));
      await eventually('the API server accepts the pod', callAll, 30_000);
    },
    async untilRefused(): Promise<void> {
      const refused = () =>
        admit().catch((error) => String(error).includes('failed calling webhook'));
      await eventually('the API server refuses the pod', refused, 30_000);
    },
    async untilReloaded(): Promise<void> {
      await eventually('the pod has reloaded', async () => pod.serving() === (await stored()).cert);
      await pod.published?.();
    },
    async remove(): Promise<void> {
      await Promise.all(kinds.map((kind) => admin.send('DELETE', target(kind).path)));
      await pod.stop();
    },
  };
}
