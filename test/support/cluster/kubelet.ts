import { once } from 'node:events';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { WebSocketServer } from 'ws';
import type { Pair } from '../pki.js';
import { listen } from '../programs/processes.js';
import { type Pod, startPod } from '../webhook/pod.js';
import type { ControlPlane } from './control-plane.js';

const [DATA, ERROR] = [0, 1];
/** The port that every pod's container declares, under the name `https`. */
export const CONTAINER_PORT = 9443;

/** The pair that a container serves, or a way for it to fail. */
export type Container = Pair | 'refuses' | 'silent';

/** Runs pods with the label `app=webhook` in one namespace. */
export interface Kubelet {
  /** Takes the place of any pod of that name, and resolves once the container runs. */
  run(name: string, container: Container, options?: { ready?: boolean }): Promise<void>;
  stop(): Promise<void>;
}

/**
 * Stands in for a node: a Node object at 127.0.0.1, and the kubelet's port-forward endpoint, which
 * the real API server dials. The tests of integration/live hold it to what a real one does.
 */
export async function startKubelet(
  { admin, serving }: ControlPlane,
  namespace: string,
): Promise<Kubelet> {
  const containers = new Map<string, Pod | 'refuses' | 'silent'>();
  const started: Pod[] = [];
  const server = createServer(serving);
  const sockets = new WebSocketServer({
    server,
    verifyClient: ({ req }, answer) => answer((req.headers.accept ?? '*/*').includes('*/*'), 406),
  });

  sockets.on('connection', (socket, request) => {
    const url = new URL(request.url ?? '', 'https://127.0.0.1');
    const port = Number(url.searchParams.get('port'));
    const send = (channel: number, bytes: Buffer) =>
      socket.send(Buffer.concat([Buffer.of(channel), bytes]));
    for (const channel of [DATA, ERROR]) send(channel, Buffer.of(port & 255, port >> 8));

    const container = port === CONTAINER_PORT ? containers.get(url.pathname) : undefined;
    if (container === 'silent') return;
    if (typeof container !== 'object') {
      send(ERROR, Buffer.from(`error forwarding port ${port}: connection refused`));
      return socket.close();
    }
    const upstream = connect(container.port, '127.0.0.1');
    upstream.on('data', (bytes: Buffer) => send(DATA, bytes));
    upstream.on('error', () => socket.close()).on('close', () => socket.close());
    socket.on('message', (message: Buffer) => upstream.write(message.subarray(1)));
    socket.on('close', () => upstream.destroy());
  });

  const base = `/api/v1/namespaces/${namespace}`;
  await admin.create('/api/v1/nodes', {
    metadata: { name: namespace },
    status: {
      addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
      daemonEndpoints: { kubeletEndpoint: { Port: await listen(server) } },
    },
  });
  await admin.create(`${base}/serviceaccounts`, { metadata: { name: 'default' } });

  return {
    async run(name, container, { ready = true } = {}) {
      const played =
        typeof container === 'string' ? container : await startPod(async () => container, 'never');
      if (typeof played === 'object') started.push(played);
      containers.set(`/portForward/${namespace}/${name}`, played);
      const ports = [{ name: 'https', containerPort: CONTAINER_PORT }];
      await admin.send('DELETE', `${base}/pods/${name}?gracePeriodSeconds=0`);
      await admin.create(`${base}/pods`, {
        metadata: { name, labels: { app: 'webhook' } },
        spec: { nodeName: namespace, containers: [{ name: 'main', image: 'webhook', ports }] },
      });
      const conditions = [{ type: 'Ready', status: ready ? 'True' : 'False' }];
      await admin.merge(`${base}/pods/${name}/status`, {
        status: { phase: 'Running', conditions },
      });
    },
    async stop() {
      for (const socket of sockets.clients) socket.terminate();
      server.close().closeAllConnections();
      await Promise.all([once(server, 'close'), ...started.map((pod) => pod.stop())]);
    },
  };
}
