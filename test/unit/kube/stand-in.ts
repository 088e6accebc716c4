import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import type { IncomingHttpHeaders, RequestListener, ServerResponse } from 'node:http';
import { createSecureServer, type SecureServerOptions } from 'node:http2';
import { createServer } from 'node:https';
import type { AddressInfo, Server, Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { TLSSocket } from 'node:tls';
import { onTestFinished } from 'vitest';
import { z } from 'zod';
import { createAuthenticator } from '../../../lib/kube/auth/authenticator.js';
import type { Credentials } from '../../../lib/kube/auth/credentials.js';
import { connect } from '../../../lib/kube/client.js';
import type { ConnectOptions } from '../../../lib/kube/transport/session.js';
import { makeCa, makeLeaf } from '../../support/pki.js';

export const ca = await makeCa();
const serving = await makeLeaf(ca, { names: ['127.0.0.1', 'api.test'] });

export const TOKEN = 'a-token-to-keep-quiet';
export const schema = z.object({ metadata: z.object({ name: z.string() }) });
export const secrets = { kind: 'Secret', apiVersion: 'v1', plural: 'secrets', schema };
export const at = { namespace: 'shop', name: 'tls' };
export const object = { metadata: { name: 'tls' } };

export interface Seen {
  method?: string;
  url: string;
  headers: IncomingHttpHeaders;
  body: string;
  /** The common name of a client certificate that the CA signed. */
  peer?: unknown;
}
export type Handler = (response: ServerResponse, request: Seen, count: number) => unknown;

export const json =
  (body: unknown, code = 200, headers = {}) =>
  (response: ServerResponse) =>
    response.writeHead(code, headers).end(JSON.stringify(body));
export const ok = json(object);
export const hang = () => undefined;
export const status = (code: number, message = 'no', headers = {}) =>
  json({ kind: 'Status', code, message }, code, headers);
/** One handler for each request in turn; the last takes all the rest. */
export const inTurn =
  (...handlers: Handler[]): Handler =>
  (response, request, count) =>
    (handlers[count - 1] ?? handlers.at(-1)!)(response, request, count);

/** Listens on loopback until the test ends. */
export async function listen(server: Server) {
  const sockets: Socket[] = [];
  server.on('connection', (socket) => sockets.push(socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    sockets.forEach((socket) => socket.destroy());
  });
  return { sockets, port: (server.address() as AddressInfo).port };
}

/** An HTTPS server for the faults that a real API server cannot be made to show. HTTP/1.1 by default. */
export async function standIn(handler: Handler = ok, http2?: SecureServerOptions) {
  const requests: Seen[] = [];
  const tls = { ...serving, ca: ca.cert, requestCert: true, rejectUnauthorized: false };
  const listener: RequestListener = async (request, response) => {
    const { method, url = '', headers } = request;
    const socket = request.socket as TLSSocket;
    const peer = socket.authorized ? socket.getPeerCertificate().subject?.CN : undefined;
    const seen = { method, url, headers, peer, body: await text(request).catch(() => '') };
    handler(response, seen, requests.push(seen));
  };
  const server: Server = http2
    ? createSecureServer({ ...tls, ...http2 }, listener as never)
    : createServer(tls, listener);
  const { sockets, port } = await listen(server);
  const url = `https://127.0.0.1:${port}`;

  const pauses: number[] = [];
  const clock = { now: () => 0, sleep: async (time: number) => void pauses.push(time) };
  function client(overrides: Partial<Credentials> = {}, options: Partial<ConnectOptions> = {}) {
    const login = overrides.login ?? { kind: 'token', token: TOKEN };
    const api = connect(
      { server: url, ca: { text: ca.cert }, login, ...overrides },
      createAuthenticator(login, { env: {}, clock }),
      { requestTimeout: 30_000, clock, ...options },
    );
    onTestFinished(() => api.close());
    return api;
  }
  return { server, url, port, requests, sockets, pauses, client };
}

/** A temporary folder with these files. */
export function folderWith(files: Record<string, string | Buffer> = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'certrotor-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

/** The error of a promise that must reject. */
export const failure = (promise: Promise<unknown>) =>
  promise.then(
    () => Promise.reject(new Error('expected a failure')),
    (error: Error & { code?: string }) => error,
  );
