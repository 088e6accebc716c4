import { randomUUID } from 'node:crypto';
import { decode, encode } from '../cluster/client.js';
import type { ControlPlane } from '../cluster/control-plane.js';
import { podSpec } from '../cluster/network.js';
import { eventually } from '../eventually.js';
import type { Pair } from '../pki.js';
import type { InstallOptions } from './install.js';
import { type Lag, startPod, startPodIn } from './pod.js';
import { targetFor } from './targets.js';

export interface Mount {
  readonly secretName: string;
  readonly optional?: boolean;
  readonly items?: readonly { key: string; path: string }[];
}

/** What one product keeps in its namespace. */
export interface Shape {
  readonly secrets: Record<string, { data?: Record<string, string>; metadata?: object }>;
  readonly mounts: readonly Mount[];
  /** Entries of a Secret, or a pair that is only in the server's memory. */
  readonly serves: { secret: string; cert: string; key: string } | Pair;
  readonly caBundle: string;
  readonly targetMetadata?: object;
  readonly serviceMetadata?: object;
}

/** Makes a shape for the Service with this DNS name. */
export type Maker = (host: string) => Promise<Shape>;

export type Product = Awaited<ReturnType<typeof installProduct>>;

/** A webhook that the API server calls, with the Service and Deployment that `discover` reads. */
export async function installProduct(
  plane: ControlPlane,
  id: string,
  make: Maker,
  lag: Lag = 'never',
  behind: InstallOptions['behind'] = 'pod',
) {
  const { admin, network } = plane;
  const [namespace = '', service = 'hook'] = id.split('/');
  const shape = await make(`${service}.${namespace}.svc`);
  const { serves, mounts } = shape;
  const base = `/api/v1/namespaces/${namespace}`;
  const secretPath = (name: string) => `${base}/secrets/${name}`;
  const entry = async (secret: string, key: string) =>
    decode((await admin.send('GET', secretPath(secret))).body.data?.[key]);

  await admin.create('/api/v1/namespaces', { metadata: { name: namespace } });
  for (const [name, { data, metadata }] of Object.entries(shape.secrets))
    await admin.create(`${base}/secrets`, { metadata: { name, ...metadata }, stringData: data });

  /** What a pod that starts now would serve. */
  async function pair(): Promise<Pair> {
    if (!('secret' in serves)) return serves;
    const { data = {} } = (await admin.send('GET', secretPath(serves.secret))).body;
    return data[serves.cert] && { cert: decode(data[serves.cert]), key: decode(data[serves.key]) };
  }
  const labels = { app: service };
  const at = { namespace, name: `${service}-0`, labels, mounts };
  const pod = await (behind === 'pod' ? startPodIn(plane, at, pair, lag) : startPod(pair, lag));
  if (behind === 'pod')
    await network.expose(namespace, service, pod.port, labels, shape.serviceMetadata);
  // The API server ignores the selector of an ExternalName Service, and dials loopback.
  else
    await admin.create(`${base}/services`, {
      metadata: { name: service, ...shape.serviceMetadata },
      spec: { type: 'ExternalName', externalName: '127.0.0.1', selector: labels },
    });
  const spec = podSpec(mounts);
  await admin.create(`/apis/apps/v1/namespaces/${namespace}/deployments`, {
    metadata: { name: service },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  });

  const reference = { namespace, name: service, port: pod.port };
  const { collection, path, pointer, manifest } = targetFor(
    'validating',
    reference,
    encode(shape.caBundle),
  );
  const metadata = { ...manifest.metadata, ...shape.targetMetadata };
  await admin.create(collection, { ...manifest, metadata });

  async function admit(): Promise<void> {
    const name = randomUUID();
    await admin.create(`${base}/configmaps?dryRun=All`, { metadata: { name } });
    if (pod.reviewed(name).length === 0) throw new Error(`No webhook of ${namespace} was called`);
  }

  return {
    namespace,
    pod,
    pair,
    admit,
    entry,
    secretPath,
    targetPath: path,
    bundle: async () => decode((await admin.get(path)).webhooks[0].clientConfig.caBundle),
    setBundle: (pem: string) =>
      admin.patch(path, [{ op: 'add', path: pointer, value: encode(pem) }]),
    /** It changes with any write to its Secrets or its webhook, and with any new Secret. */
    async versions(): Promise<string[]> {
      const objects = [...(await admin.get(`${base}/secrets`)).items, await admin.get(path)];
      return objects.map(({ metadata }) => `${metadata.name}@${metadata.resourceVersion}`);
    },
    untilWorking: () => eventually(`${namespace} admits`, () => admit().then(() => true), 30_000),
    untilRefused: () =>
      eventually(
        `${namespace} fails`,
        () => admit().catch((error) => String(error).includes('failed calling webhook')),
        30_000,
      ),
  };
}
