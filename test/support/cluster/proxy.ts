import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer, request } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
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

export interface FaultProxy {
  readonly access: Access;
  /** Breaks the connection of every open watch, and says how many there were. */
  cutWatches(): number;
  stop(): Promise<void>;
}

/** Stands between the product and a real API server, to inject faults at exact points. */
export async function startProxy(
  { product, serving }: ControlPlane,
  faults: Faults,
): Promise<FaultProxy> {
  const watches = new Set<ServerResponse>();

  async function relay(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = 'GET', url: path = '/', headers } = incoming;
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
    response.writeHead(reply.statusCode, reply.headers);
    if (whole) {
      response.end(whole);
      return;
    }
    response.flushHeaders();
    watches.add(response);
    await pipeline(reply, response).finally(() => watches.delete(response));
  }

  const server = createServer(serving, (incoming, response) => {
    relay(incoming, response).catch(() => response.destroy());
  });
  const port = await listen(server);
  return {
    access: { ...product, server: `https://127.0.0.1:${port}` },
    cutWatches() {
      const open = [...watches];
      for (const watch of open) watch.destroy();
      return open.length;
    },
    async stop() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}
