import { once, setMaxListeners } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import type { Json } from '../cluster/client.js';
import type { ControlPlane } from '../cluster/control-plane.js';
import type { PodOptions } from '../cluster/network.js';
import type { Pair } from '../pki.js';
import { listen } from '../programs/processes.js';

/** How many milliseconds late a pod sees a change to its Secret. */
export type Lag = number | 'never';

export interface Pod {
  readonly port: number;
  /** The certificate that it presents now. */
  serving(): string | undefined;
  /** The paths at which it was asked to admit the object of this name. */
  reviewed(name: string): string[];
  /** Reads the Secret now, and stays the same pod. */
  reload(): Promise<void>;
  /** Reads the Secret now, as a new pod would. */
  restart(): Promise<void>;
  /** Resolves once its Pod and its endpoint say how it is. */
  published?(): Promise<void>;
  stop(): Promise<void>;
}

/**
 * A real HTTPS server for admission, CRD conversion and an aggregated API. Only the kubelet is
 * played: `mounted` stands for the Secret's volume.
 */
export async function startPod(
  mounted: () => Promise<Pair | undefined>,
  lag: Lag,
  onFirstLoad?: () => void,
): Promise<Pod> {
  const reviews = new Map<string, string[]>();
  let current: Pair | undefined;

  async function answer(incoming: IncomingMessage): Promise<object | undefined> {
    const path = incoming.url?.split('?')[0] ?? '';
    if (incoming.method === 'GET') return aggregatedApi(path);
    const { apiVersion, kind, request }: Json = await json(incoming);
    if (kind === 'ConversionReview') return { apiVersion, kind, response: convert(request) };
    reviews.set(request.name, [...(reviews.get(request.name) ?? []), path]);
    return { apiVersion, kind, response: { uid: request.uid, allowed: true } };
  }

  const server = createServer((request, response) => {
    answer(request).then(
      (body) => {
        // A connection that stayed open would hide a broken chain: every call must shake hands.
        response.writeHead(body ? 200 : 404, {
          connection: 'close',
          'content-type': 'application/json',
        });
        response.end(JSON.stringify(body ?? {}));
      },
      () => response.destroy(),
    );
  });

  function load(pair: Pair | undefined): void {
    if (!pair || pair.cert === current?.cert) return;
    try {
      // Go serves whatever it is given, and OpenSSL would refuse a weak signature.
      server.setSecureContext({ ...pair, ciphers: 'DEFAULT@SECLEVEL=0' });
      current = pair;
    } catch {
      // Like controller-runtime, keep the last pair that could be loaded.
    }
  }

  const stopping = new AbortController();
  setMaxListeners(Infinity, stopping.signal);
  async function follow(delay: number): Promise<void> {
    const { signal } = stopping;
    while (!signal.aborted) {
      const pair = await mounted().catch(() => undefined);
      const reload = () => {
        const wasEmpty = !current;
        load(pair);
        if (wasEmpty && current) onFirstLoad?.();
      };
      setTimeout(delay, undefined, { signal }).then(reload, () => undefined);
      await setTimeout(200);
    }
  }

  load(await mounted());
  const port = await listen(server);
  const following = lag === 'never' ? undefined : follow(lag);
  return {
    port,
    serving: () => current?.cert,
    reviewed: (name) => reviews.get(name) ?? [],
    reload: async () => load(await mounted()),
    restart: async () => load(await mounted()),
    async stop() {
      stopping.abort();
      server.close().closeAllConnections();
      await Promise.all([following, once(server, 'close')]);
    },
  };
}

function convert({ uid, objects, desiredAPIVersion }: Json): object {
  return {
    uid,
    result: { status: 'Success' },
    convertedObjects: objects.map((object: Json) => ({ ...object, apiVersion: desiredAPIVersion })),
  };
}

function aggregatedApi(path: string): object | undefined {
  const [, groupVersion, resource] = /^\/apis\/([^/]+\/v1)(\/prices)?$/.exec(path) ?? [];
  if (!groupVersion) return undefined;
  if (resource) return { apiVersion: groupVersion, kind: 'PriceList', items: [] };
  const resources = [{ name: 'prices', kind: 'Price', namespaced: false, verbs: ['list'] }];
  return { apiVersion: 'v1', kind: 'APIResourceList', groupVersion, resources };
}

/**
 * A server that runs as the pod `name`, Pending until it has a certificate. Its `restart` makes a new
 * pod, as a Deployment would.
 */
export async function startPodIn(
  { network }: ControlPlane,
  { namespace, name, ...options }: PodOptions & { namespace: string; name: string },
  mounted: () => Promise<Pair | undefined>,
  lag: Lag,
): Promise<Pod> {
  let published: Promise<void> | undefined;
  const publish = (inPlace = false) =>
    (published = network.run(namespace, name, pod.port, {
      ...options,
      inPlace,
      ready: pod.serving() ? true : 'starting',
    }));
  // Its namespace may be on its way out by then.
  const pod = await startPod(
    mounted,
    lag,
    () => void (published && publish(true).catch(() => undefined)),
  );
  await publish();
  return {
    ...pod,
    restart: () => pod.restart().then(() => publish()),
    published: async () => published,
    stop: () => pod.stop().then(() => published?.catch(() => undefined)),
  };
}
