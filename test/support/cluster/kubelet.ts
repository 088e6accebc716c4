import { once } from 'node:events';
import { mkdir, mkdtemp, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { basename, join } from 'node:path';
import { WebSocketServer } from 'ws';
import { listen } from '../programs/processes.js';
import type { ControlPlane } from './control-plane.js';

const [DATA, ERROR] = [0, 1];
/** The port that every pod's container declares, under the name `https`. */
const CONTAINER_PORT = 9443;

/** A port on 127.0.0.1 that plays the container's, or a way for the container to fail. */
export type Container = number | 'refuses' | 'silent';

/**
 * Stands in for a node: a Node object at 127.0.0.1, and the kubelet's port-forward endpoint, which
 * the real API server dials. Its pods are in one namespace and have the label `app=webhook`.
 */
export async function startKubelet({ admin, serving }: ControlPlane, namespace: string) {
  const containers = new Map<string, Container>();
  const server = createServer(serving);
  const sockets = new WebSocketServer({ server });

  sockets.on('connection', (socket, request) => {
    const url = new URL(request.url ?? '', 'https://127.0.0.1');
    const port = Number(url.searchParams.get('port'));
    const send = (channel: number, bytes: Buffer) =>
      socket.send(Buffer.concat([Buffer.of(channel), bytes]));
    for (const channel of [DATA, ERROR]) send(channel, Buffer.of(port & 255, port >> 8));

    const container = port === CONTAINER_PORT ? containers.get(url.pathname) : undefined;
    if (container === 'silent') return;
    if (typeof container !== 'number') {
      send(ERROR, Buffer.from(`error forwarding port ${port}: connection refused`));
      return socket.close();
    }
    const upstream = connect(container, '127.0.0.1');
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
    async run(name: string, container: Container, { ready = true } = {}): Promise<void> {
      containers.set(`/portForward/${namespace}/${name}`, container);
      const ports = [{ name: 'https', containerPort: CONTAINER_PORT }];
      await admin.create(`${base}/pods`, {
        metadata: { name, labels: { app: 'webhook' } },
        spec: { nodeName: namespace, containers: [{ name: 'main', image: 'webhook', ports }] },
      });
      const conditions = [{ type: 'Ready', status: ready ? 'True' : 'False' }];
      await admin.merge(`${base}/pods/${name}/status`, {
        status: { phase: 'Running', conditions },
      });
    },
    openTunnels: () => sockets.clients.size,
    async stop(): Promise<void> {
      for (const socket of sockets.clients) socket.terminate();
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}

/** Stands in for kubelet: a folder for each version, the link `..data`, and a link for each file. */
export async function mount(folder: string, files: Record<string, string>): Promise<void> {
  await mkdir(folder, { recursive: true });
  const version = await mkdtemp(join(folder, '..version-'));
  for (const [name, text] of Object.entries(files)) await writeFile(join(version, name), text);
  for (const name of Object.keys(files)) {
    await rm(join(folder, name), { force: true });
    await symlink(join('..data', name), join(folder, name));
  }
  await symlink(basename(version), join(folder, '..data_tmp'));
  await rename(join(folder, '..data_tmp'), join(folder, '..data'));
}
