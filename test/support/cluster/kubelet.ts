import { createServer } from 'node:https';
import { connect } from 'node:net';
import { WebSocketServer } from 'ws';
import type { Pair } from '../pki.js';
import { listen } from '../programs/processes.js';

const [DATA, ERROR] = [0, 1];

/**
 * The kubelet's port-forward endpoint, which the real API server dials. The tests of integration/live
 * hold it to what a real one does. `listenerOf` is told a pod's `NAMESPACE/NAME`.
 */
export async function startKubelet(
  serving: Pair,
  listenerOf: (pod: string, port: number) => number | string | undefined,
) {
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
    const refuse = () => {
      send(ERROR, Buffer.from(`error forwarding port ${port}: connection refused`));
      socket.close();
    };

    const listener = listenerOf(url.pathname.replace('/portForward/', ''), port);
    if (listener === 'silent') return;
    if (typeof listener !== 'number') return refuse();
    const upstream = connect({ port: listener, host: '127.0.0.1', noDelay: true });
    upstream.on('data', (bytes: Buffer) => send(DATA, bytes));
    upstream.on('error', refuse).on('close', () => socket.close());
    socket.on('message', (message: Buffer) => upstream.write(message.subarray(1)));
    socket.on('close', () => upstream.destroy()).on('error', () => undefined);
  });

  const port = await listen(server.unref());
  return {
    port,
    stop(): void {
      for (const socket of sockets.clients) socket.terminate();
      server.close().closeAllConnections();
    },
  };
}
