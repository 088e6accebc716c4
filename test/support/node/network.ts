import { once } from 'node:events';
import { connect, createServer, type ListenOptions, type NetConnectOpts } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { fileURLToPath } from 'node:url';
import type { Sandbox } from './sandbox.js';

const FORWARD = fileURLToPath(new URL('forward.js', import.meta.url));

// These addresses exist only in the sandbox.
export const NODE_IP = '10.200.0.1';
export const PODS = '10.244.0.0/24';
export const SERVICES = '10.96.0.0/16';
export const API_SERVICE_IP = '10.96.0.1';

/** A bridge with no ports. The route lets the API server dial a ClusterIP, for kube-proxy to catch. */
export async function createNetwork(sandbox: Sandbox): Promise<void> {
  const commands = [
    'ip link set lo up',
    'ip link add node0 up type bridge',
    `ip address add ${NODE_IP}/24 dev node0`,
    `ip route add ${SERVICES} dev node0`,
    'echo 1 >/proc/sys/net/ipv4/ip_forward',
  ];
  await sandbox.run('sh', '-ec', commands.join('\n'));
}

/** Makes this port of 127.0.0.1 lead to the sandbox's, through a file. */
export async function expose(sandbox: Sandbox, port: number): Promise<{ close(): void }> {
  const path = join(sandbox.folder, `${port}.sock`);
  sandbox.startDaemon(process.execPath, [FORWARD, path, `127.0.0.1:${port}`], `${path}.log`);
  return forward({ port, host: '127.0.0.1' }, { path });
}

/** Makes this port of the node lead to the same one of 127.0.0.1, through a file, and to no other. */
export async function admitToNode(sandbox: Sandbox, port: number): Promise<{ close(): void }> {
  const path = join(sandbox.folder, `${port}.sock`);
  const server = await forward({ path }, { port, host: '127.0.0.1' });
  sandbox.startDaemon(process.execPath, [FORWARD, `${NODE_IP}:${port}`, path], `${path}.log`);
  return server;
}

async function forward(from: ListenOptions, to: NetConnectOpts): Promise<{ close(): void }> {
  const server = createServer({ noDelay: true }, (client) =>
    pipeline(client, connect(to), client, () => undefined),
  );
  await once(server.listen(from), 'listening');
  return server;
}
