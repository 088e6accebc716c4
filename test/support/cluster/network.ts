// Stands in for a cluster's network and its endpoint controller. The API server makes every
// connection into the cluster through an egress proxy, which is this, so it never dials a pod's
// address itself. It still finds a Service's endpoints, and verifies what they serve.
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { connect, type Socket } from 'node:net';
import { join } from 'node:path';
import type { Pair } from '../pki.js';
import type { Client, Json } from './client.js';
import { startKubelet } from './kubelet.js';
import { applyManifest } from './rbac.js';

/** The port that every pod's container declares, under the name `https`. */
export const CONTAINER_PORT = 9443;

/** The local port of the server that plays a container, or a way for it to fail. */
export type Listener = number | 'refuses' | 'silent';

export interface PodOptions {
  /** `starting`: Pending, as while its Secret is missing. */
  readonly ready?: boolean | 'starting';
  /** Default: `app=webhook`. */
  readonly labels?: Record<string, string>;
  /** The Secrets that it mounts, each at `/etc/NAME`. */
  readonly mounts?: readonly { secretName: string }[];
  /** The Pending pod of that name starts, and is not replaced. */
  readonly inPlace?: boolean;
  /** As its controller would make it. This goes before `labels` and `mounts`. */
  readonly template?: { metadata: object; spec: object };
}

export type Network = ReturnType<typeof connectNetwork> & { flags: string[] };

interface Played {
  readonly address: string;
  listener: Listener;
  isFirewalled?: boolean;
}

/** A pod's spec, or its template's, with these Secrets. */
export function podSpec(mounts: PodOptions['mounts'] = []) {
  const volumes = mounts.map((secret, index) => ({ name: `v${index}`, secret }));
  const volumeMounts = volumes.map(({ name, secret }) => ({
    name,
    mountPath: `/etc/${secret.secretName}`,
  }));
  const ports = [{ name: 'https', containerPort: CONTAINER_PORT }];
  const readinessProbe = { tcpSocket: { port: 'https' } };
  const containers = [{ name: 'main', image: 'none', volumeMounts, ports, readinessProbe }];
  return { volumes, containers, automountServiceAccountToken: false };
}

export async function startNetwork(folder: string, admin: Client, serving: Pair): Promise<Network> {
  const pods = new Map<string, Played>();
  const sockets = new Set<Socket>();
  const proxy = createServer().on('connect', ({ url = '' }, socket: Socket) => {
    sockets.add(socket.on('error', () => undefined).on('close', () => sockets.delete(socket)));
    const { hostname, port } = new URL(`http://${url}`);
    const pod = [...pods.values()].find(({ address }) => address === hostname);
    if (pod?.isFirewalled) return void socket.resume().on('end', () => socket.destroy());
    const isLocal = /^(127\.|localhost$)/.test(hostname);
    const listener = isLocal
      ? Number(port || 80)
      : Number(port) === CONTAINER_PORT && pod?.listener;
    const refuse = () => socket.end('HTTP/1.1 502 connection refused\r\ncontent-length: 0\r\n\r\n');
    if (listener === 'silent') return void socket.resume().write('HTTP/1.1 200 OK\r\n\r\n');
    if (typeof listener !== 'number') return void refuse();

    const upstream = connect({
      port: listener,
      host: isLocal ? hostname : '127.0.0.1',
      noDelay: true,
    }).once('error', refuse);
    socket.on('close', () => upstream.destroy());
    upstream.on('connect', () => {
      upstream.off('error', refuse).on('error', () => socket.destroy());
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      socket.pipe(upstream).pipe(socket);
      upstream.on('close', () => socket.destroySoon());
    });
  });
  const udsName = join(folder, 'egress');
  // A full backlog fails a dial at once, and a benchmark's whole fleet dials through this socket.
  await once(proxy.listen({ path: udsName, backlog: 4096 }).unref(), 'listening');

  const config = join(folder, 'egress.json');
  const connection = { proxyProtocol: 'HTTPConnect', transport: { uds: { udsName } } };
  await writeFile(
    config,
    JSON.stringify({
      apiVersion: 'apiserver.k8s.io/v1beta1',
      kind: 'EgressSelectorConfiguration',
      egressSelections: [{ name: 'cluster', connection }],
    }),
  );
  const kubelet = await startKubelet(serving, (id, port) =>
    port === CONTAINER_PORT ? pods.get(id)?.listener : undefined,
  );

  function stop(): void {
    for (const socket of sockets) socket.destroy();
    proxy.close();
    kubelet.stop();
  }

  const flags = [`--egress-selector-config-file=${config}`, '--enable-aggregator-routing=true'];
  return { ...connectNetwork(admin, pods, kubelet.port, stop), flags };
}

function connectNetwork(
  admin: Client,
  pods: Map<string, Played>,
  kubeletPort: number,
  stop: () => void,
) {
  let node: Promise<unknown> | undefined;
  const queues = new Map<string, Promise<unknown>>();

  /** One change at a time in a namespace, or an older list could be the last to be written. */
  function inTurn(namespace: string, change: () => Promise<unknown>): Promise<void> {
    const done = (queues.get(namespace) ?? Promise.resolve())
      .then(change)
      .then(() => syncEndpoints(namespace));
    queues.set(
      namespace,
      done.catch(() => undefined),
    );
    return done;
  }

  async function syncEndpoints(namespace: string): Promise<void> {
    const base = `/api/v1/namespaces/${namespace}`;
    const [services, all] = await Promise.all([
      admin.get(`${base}/services`),
      admin.get(`${base}/pods`),
    ]);
    for (const {
      metadata: { name },
      spec,
    } of services.items) {
      if (spec.type === 'ExternalName' || !spec.selector) continue;
      const endpoints = all.items
        .filter(
          ({ metadata, status }: Json) =>
            status.podIP &&
            Object.entries(spec.selector).every(([key, value]) => metadata.labels[key] === value),
        )
        .map(({ metadata, status }: Json) => ({
          addresses: [status.podIP],
          conditions: { ready: status.conditions[0].status === 'True' },
          targetRef: { kind: 'Pod', namespace, name: metadata.name },
        }));
      const ports = (spec.ports ?? []).flatMap(({ name = '', targetPort }: Json) => {
        const port = targetPort === 'https' ? CONTAINER_PORT : targetPort;
        return typeof port === 'number' ? { name, port } : [];
      });
      const metadata = { namespace, name, labels: { 'kubernetes.io/service-name': name } };
      const slice = {
        apiVersion: 'discovery.k8s.io/v1',
        kind: 'EndpointSlice',
        metadata,
        addressType: 'IPv4',
      };
      const { status, body } = await applyManifest(admin, { ...slice, endpoints, ports });
      if (status < 300) continue;
      if (status !== 404) throw new Error(body.message);
      // Kubernetes 1.18 goes by Endpoints.
      const addresses = endpoints.flatMap((each: Json) =>
        each.conditions.ready ? { ip: each.addresses[0] } : [],
      );
      await admin.send('DELETE', `${base}/endpoints/${name}`);
      await admin.create(`${base}/endpoints`, {
        metadata: { name },
        subsets: addresses.length > 0 ? [{ addresses, ports }] : [],
      });
    }
  }

  async function setStatus(
    path: string,
    ip: string,
    { ready = true, inPlace }: PodOptions,
    startTime: string,
  ) {
    const since = inPlace && { lastTransitionTime: startTime };
    const conditions = [{ type: 'Ready', status: ready === true ? 'True' : 'False', ...since }];
    await admin.merge(`${path}/status`, {
      status: {
        conditions,
        startTime,
        ...(ready !== 'starting' && { phase: 'Running', podIP: ip, podIPs: [{ ip }] }),
      },
    });
  }

  const deletePod = (namespace: string, name: string) =>
    admin.send('DELETE', `/api/v1/namespaces/${namespace}/pods/${name}?gracePeriodSeconds=0`);

  return {
    stop,
    /** After a change to a Service, as the controller would. */
    sync: (namespace: string) => inTurn(namespace, async () => undefined),

    /** A Service in front of the pods with these labels. */
    expose: (
      namespace: string,
      name: string,
      port: number,
      selector: object = { app: 'webhook' },
      metadata = {},
    ) =>
      inTurn(namespace, () =>
        admin.create(`/api/v1/namespaces/${namespace}/services`, {
          metadata: { name, ...metadata },
          spec: { selector, ports: [{ port, targetPort: 'https' }] },
        }),
      ),

    /** Takes the place of any pod of that name, at its address. */
    run: (namespace: string, name: string, listener: Listener, options: PodOptions = {}) =>
      inTurn(namespace, async () => {
        const { labels = { app: 'webhook' }, mounts, template } = options;
        const base = `/api/v1/namespaces/${namespace}`;
        await (node ??= admin.create('/api/v1/nodes', {
          metadata: { name: 'stand-in' },
          status: {
            addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
            daemonEndpoints: { kubeletEndpoint: { Port: kubeletPort } },
          },
        }));
        const known = pods.get(`${namespace}/${name}`);
        // Of the range that is kept for benchmarks, and routed nowhere.
        const address = known?.address ?? `198.18.${(pods.size + 1) >> 8}.${(pods.size + 1) & 255}`;
        pods.set(`${namespace}/${name}`, { address, listener });
        if (options.inPlace)
          return setStatus(`${base}/pods/${name}`, address, options, new Date().toISOString());
        if (known) await deletePod(namespace, name);
        else await admin.send('POST', `${base}/serviceaccounts`, { metadata: { name: 'default' } });

        const { metadata } = await admin.create(`${base}/pods`, {
          metadata: { name, labels, ...template?.metadata },
          spec: { ...(template?.spec ?? podSpec(mounts)), nodeName: 'stand-in' },
        });
        await setStatus(`${base}/pods/${name}`, address, options, metadata.creationTimestamp);
      }),

    remove: (namespace: string, name: string) =>
      inTurn(namespace, () => deletePod(namespace, name)),

    /** Drops what the API server sends to this pod. A port-forward still gets in. */
    firewall(namespace: string, name: string, isOn = true): void {
      pods.get(`${namespace}/${name}`)!.isFirewalled = isOn;
    },
  };
}
