import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { fileURLToPath } from 'node:url';
import type { Sandbox } from './sandbox.js';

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

/** Makes this port of 127.0.0.1 lead to the sandbox's, through a file. Nothing can dial back. */
export async function expose(sandbox: Sandbox, port: number): Promise<{ close(): void }> {
  const path = join(sandbox.folder, `${port}.sock`);
  const script = fileURLToPath(new URL('forward.js', import.meta.url));
  sandbox.startDaemon(process.execPath, [script, path, String(port)], `${path}.log`);
  const server = createServer({ noDelay: true }, (client) =>
    pipeline(client, connect(path), client, () => undefined),
  );
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return server;
}
