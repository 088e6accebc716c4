import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { isIPv6 } from 'node:net';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import type { Logger } from 'pino';
import { redact } from '../../lib/kube/redact.js';
import type { HttpReply } from '../../lib/service/cloudevents/function.js';
import { describeFailure } from '../../lib/util/errors.js';
import { SECOND } from '../../lib/util/time.js';

/** For receiving a request. The reply may take as long as a sweep. */
const TIMEOUTS = {
  headersTimeout: 10 * SECOND,
  requestTimeout: 30 * SECOND,
  connectionsCheckingInterval: SECOND,
  // Longer than the 90 s of Go's clients, so that they are the ones to close an idle connection.
  keepAliveTimeout: 120 * SECOND,
};

/** A large fleet's page is megabytes, and is fetched again and again. */
const WORTH_ZIPPING = 64 * 1024;
const zip = promisify(gzip);

export type Handler = (request: IncomingMessage) => HttpReply | Promise<HttpReply>;

/** GET serves HEAD too. */
export type Methods = Readonly<Partial<Record<'GET' | 'POST', Handler>>>;
/** By path. */
export type Routes = ReadonlyMap<string, Methods>;

export interface HttpServer {
  readonly url: string;
  /** Resolves when every request that has arrived so far has been answered. */
  answered(): Promise<void>;
  close(): void;
}

export function plain(status: number, text: string, headers: HttpReply['headers'] = {}): HttpReply {
  const type = { 'content-type': 'text/plain; charset=utf-8' };
  return { status, headers: { ...type, ...headers }, body: `${text}\n` };
}

export async function listen(
  routes: Routes,
  { host, port, log }: { readonly host: string; readonly port: number; readonly log: Logger },
): Promise<HttpServer> {
  const open = new Set<ServerResponse>();

  async function answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    open.add(response);
    response.once('close', () => open.delete(response));
    const { status, headers, body } = await dispatch(routes, request).catch((error: unknown) => {
      if (!request.socket.destroyed)
        log.error(`a request failed: ${redact(describeFailure(error))}`);
      return plain(503, 'the request could not be handled');
    });
    // Node discards a body that was not read, up to the request timeout. Closing at once instead
    // would reset the connection, and a sender that is still writing would lose the reply.
    if (
      !body ||
      body.length < WORTH_ZIPPING ||
      !/\bgzip\b/.test(String(request.headers['accept-encoding']))
    )
      return void response.writeHead(status, headers).end(body);
    response.writeHead(status, { ...headers, 'content-encoding': 'gzip' }).end(await zip(body));
  }

  const server = createServer(TIMEOUTS, (request, response) => void answer(request, response));
  await once(server.listen(port, host), 'listening');
  server.on('error', (error) => log.error(`a connection was not accepted: ${error.message}`));
  const bound = server.address();
  return {
    url: `http://${isIPv6(host) ? `[${host}]` : host}:${typeof bound === 'object' && bound ? bound.port : port}`,
    async answered() {
      await Promise.allSettled([...open].map((response) => once(response, 'close')));
    },
    close: () => server.close().closeAllConnections(),
  };
}

async function dispatch(routes: Routes, request: IncomingMessage): Promise<HttpReply> {
  const [path = ''] = (request.url ?? '').split('?', 1);
  const methods = routes.get(path);
  if (!methods) return plain(404, `nothing is here; there are ${[...routes.keys()].join(', ')}`);
  const method = request.method === 'HEAD' ? 'GET' : request.method;
  const handler = method === 'GET' || method === 'POST' ? methods[method] : undefined;
  const allow = Object.keys(methods).join(', ');
  return handler ? handler(request) : plain(405, `use ${allow}`, { allow });
}

/** Undefined as soon as it is known to be over the limit. Nothing beyond that is kept. */
export function readBody(request: IncomingMessage, limit: number): Promise<Buffer | undefined> {
  if (Number(request.headers['content-length']) > limit) return Promise.resolve(undefined);
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    request.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size <= limit) chunks.push(chunk);
      else resolve(undefined);
    });
    request.once('end', () => resolve(Buffer.concat(chunks)));
    request.once('error', reject);
    if (request.destroyed) reject(new Error('the sender has gone'));
  });
}
