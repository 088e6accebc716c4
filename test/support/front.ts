import { createServer, type IncomingHttpHeaders, request, type ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import { listen } from './programs/processes.js';

export interface Seen {
  readonly url: string;
  readonly headers: IncomingHttpHeaders;
  readonly body: string;
}

/** Whatever it returns but undefined, the request is not passed on. */
export type Fault = (seen: Seen, response: ServerResponse) => unknown;

/** Stands before a plain HTTP server, to count its requests and to inject faults. */
export async function startFront(target: string) {
  let inFlight = 0;
  const server = createServer(async (incoming, response) => {
    front.mostInFlight = Math.max(front.mostInFlight, ++inFlight);
    const { method, url = '', headers } = incoming;
    const seen = { url, headers: { ...headers }, body: await text(incoming) };
    front.seen.push(seen);
    if ((await front.fault?.(seen, response)) !== undefined) return void inFlight--;
    // Vault's free edition has no namespaces.
    delete headers['x-vault-namespace'];
    const passed = request(target + url, { method, headers }, (reply) => {
      inFlight--;
      front.statuses.push(reply.statusCode ?? 0);
      reply.pipe(response.writeHead(reply.statusCode ?? 502, reply.headers));
    });
    passed.on('error', () => response.destroy()).end(seen.body);
  });
  const front = {
    url: `http://127.0.0.1:${await listen(server)}`,
    seen: [] as Seen[],
    /** Of the replies that were passed back. */
    statuses: [] as number[],
    mostInFlight: 0,
    fault: undefined as Fault | undefined,
    /** The requests that came during `work`. */
    async during(work: () => Promise<unknown>): Promise<Seen[]> {
      const before = front.seen.length;
      await work();
      return front.seen.slice(before);
    },
    stop: () => void server.close().closeAllConnections(),
  };
  return front;
}
