import { once } from 'node:events';
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import { createSecureServer, type Http2ServerResponse } from 'node:http2';
import { createServer, request } from 'node:https';
import type { Server, Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { connect } from 'node:tls';
import { listen } from '../programs/processes.js';
import type { Access } from './client.js';
import type { ControlPlane } from './control-plane.js';

export interface ProxiedRequest {
  readonly method: string;
  readonly path: string;
  /** Whether it changes anything but an Event. */
  readonly mutates: boolean;
}

type Hook<Verdict> = (
  request: ProxiedRequest,
) => Verdict | undefined | Promise<Verdict | undefined>;

export interface Faults {
  /** Before the API server sees the request: answer with this status instead, or never answer. */
  readonly before?: Hook<number | 'hang'>;
  /** Once the API server has acted: `drop` loses its reply. A watch is asked as it opens. */
  readonly after?: Hook<'drop'>;
}

/** Aborts `kill` once the API server has made that many writes, and loses the last one's reply. */
export function killAfterWrite(fatalWrite: number, kill: AbortController): Faults {
  let writes = 0;
  return {
    after({ mutates }) {
      if (!mutates || ++writes !== fatalWrite) return undefined;
      kill.abort();
      return 'drop';
    },
  };
}

export interface FaultProxy {
  readonly access: Access;
  /** Breaks the connection of every open watch, and says how many there were. */
  cutWatches(): number;
  stop(): Promise<void>;
}

/** Without those that belong to one hop, or to one version of HTTP. */
function endToEnd(headers: IncomingHttpHeaders) {
  const ofOneHop = /^(:|connection$|keep-alive$|transfer-encoding$)/;
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !ofOneHop.test(name)));
}

/** Stands between the product and a real API server, to inject faults at exact points. */
export async function startProxy(
  { product, serving }: ControlPlane,
  faults: Faults,
  { http2 = false } = {},
): Promise<FaultProxy> {
  const watches = new Set<ServerResponse>();

  async function relay(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = 'GET', url: path = '/' } = incoming;
    const headers = endToEnd(incoming.headers);
    const seen = { method, path, mutates: method !== 'GET' && !/\/events\b/.test(path) };
    const body = await buffer(incoming);
    const fault = await faults.before?.(seen);
    if (fault === 'hang') return;
    if (fault) {
      response.writeHead(fault, { 'content-type': 'application/json' });
      response.end(JSON.stringify({ kind: 'Status', code: fault, message: 'injected fault' }));
      return;
    }
    const upstream = request(product.server, { method, path, headers, ca: product.ca }).end(body);
    const [reply] = await once(upstream, 'response');
    const whole = /[?&]watch=(true|1)\b/.test(path) ? undefined : await buffer(reply);
    if ((await faults.after?.(seen)) === 'drop') {
      reply.destroy();
      response.destroy();
      return;
    }
    response.writeHead(reply.statusCode, endToEnd(reply.headers));
    if (whole) {
      response.end(whole);
      return;
    }
    response.flushHeaders();
    watches.add(response);
    await pipeline(reply, response).finally(() => watches.delete(response));
  }

  /** A port-forward. */
  async function upgrade(incoming: IncomingMessage, socket: Socket): Promise<void> {
    const { method = 'GET', url: path = '/', headers } = incoming;
    const fault = await faults.before?.({ method, path, mutates: false });
    if (fault === 'hang') return;
    if (fault) return void socket.end(`HTTP/1.1 ${fault} Injected\r\ncontent-length: 0\r\n\r\n`);
    const { hostname: host, port } = new URL(product.server);
    const upstream = connect({ host, port: Number(port), ca: product.ca }).setNoDelay();
    const lines = Object.entries(headers).map((pair) => pair.join(': '));
    upstream.write([`${method} ${path} HTTP/1.1`, ...lines, '', ''].join('\r\n'));
    await pipeline(socket, upstream, socket);
  }

  const listener = (incoming: IncomingMessage, response: ServerResponse) =>
    void relay(incoming, response).catch(() => response.destroy());
  const server: Server = http2
    ? createSecureServer({ ...serving, allowHTTP1: true }, listener as never)
    : createServer(serving, listener);
  server.on('upgrade', (incoming: IncomingMessage, socket: Socket) => {
    socket.on('error', () => undefined);
    upgrade(incoming, socket).catch(() => socket.destroy());
  });
  const sockets = new Set<Socket>();
  server.on('connection', (socket) =>
    sockets.add(socket.on('close', () => sockets.delete(socket))),
  );
  const port = await listen(server);
  return {
    access: { ...product, server: `https://127.0.0.1:${port}` },
    cutWatches() {
      const open = [...watches];
      for (const watch of open)
        (http2 ? (watch as unknown as Http2ServerResponse).stream.session : watch)?.destroy();
      return open.length;
    },
    async stop() {
      server.close();
      for (const socket of sockets) socket.destroy();
      await once(server, 'close');
    },
  };
}
