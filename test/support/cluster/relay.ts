import { connect, createServer, type Socket } from 'node:net';
import { listen } from '../programs/processes.js';
import type { Access } from './client.js';

export interface Link {
  readonly access: Access;
  close(): void;
}

async function serve(access: Access, onConnection: (socket: Socket) => void): Promise<Link> {
  const server = createServer({ noDelay: true }, (socket) => {
    onConnection(socket.on('error', () => undefined));
  });
  return {
    access: { ...access, server: `https://127.0.0.1:${await listen(server)}` },
    close: () => void server.close(),
  };
}

/** A cluster that accepts connections and never says a word. */
export function hanging(access: Access): Promise<Link> {
  return serve(access, (socket) => socket.resume());
}

/** A TCP relay that adds `roundTrip` milliseconds, half each way, and counts what the server sends. */
export async function relay(access: Access, roundTrip = 0) {
  let downloaded = 0;
  const connections = { made: 0, open: 0 };
  const later = (action: () => void) => (roundTrip ? setTimeout(action, roundTrip / 2) : action());
  function forward(from: Socket, to: Socket): void {
    from.on('data', (chunk) => later(() => to.write(chunk)));
    from.on('close', () => later(() => to.end()));
  }
  const port = Number(new URL(access.server).port);
  const link = await serve(access, (client) => {
    connections.made++;
    connections.open++;
    client.on('close', () => connections.open--);
    const upstream = connect({ host: '127.0.0.1', port, noDelay: true });
    upstream.on('error', () => undefined).on('data', ({ length }) => (downloaded += length));
    forward(client, upstream);
    forward(upstream, client);
  });
  return {
    ...link,
    connections,
    async bytesDuring(action: () => Promise<unknown>): Promise<number> {
      const before = downloaded;
      await action();
      return downloaded - before;
    },
  };
}
