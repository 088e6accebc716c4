import { type OutgoingHttpHeaders, validateHeaderValue } from 'node:http';
import pLimit from 'p-limit';
import type { Credentials, Identity, Impersonation } from '../auth/credentials.js';
import { KubeError } from '../errors.js';
import { readMaterial, type TlsMaterial } from './agent.js';
import { exchange, type Limits, type Reply, type Stream, type Traffic } from './exchange.js';
import { createRoute, type Route } from './route.js';
import { BrokenConnection, type Outgoing } from './wire.js';

/** How many requests may be under way. Over HTTP/1.1 each takes a socket. */
export const MAX_IN_FLIGHT = { http1: 8, http2: 64 };

export interface HttpRequest {
  readonly method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** Encoded, with its query. */
  readonly path: string;
  readonly accept?: string;
  readonly body?: { readonly type: string; readonly value: unknown };
  readonly stream?: Stream;
  readonly grace?: Outgoing['grace'];
  /** In place of plain HTTP, with the same route, identity and limits. */
  readonly transport?: typeof exchange;
}

/** The requests of one connection. */
export interface Pool {
  /** One attempt. Its deadline starts when its turn has come. */
  send(request: HttpRequest, identity: Identity): Promise<Reply>;
  hasAnswered(): boolean;
  /** Fails what is under way, and whatever is asked later, with this error. */
  close(reason: KubeError): void;
}

/** Without `lent`, it has sockets of its own, which close with it. */
export function createPool(credentials: Credentials, limits: Limits, lent?: Sockets): Pool {
  const inTurn = pLimit(MAX_IN_FLIGHT.http1);
  const traffic: Traffic = {
    ...limits,
    inFlight: new Set(),
    buffered: new Map(),
    onMultiplexed() {
      if (inTurn.concurrency !== MAX_IN_FLIGHT.http2) inTurn.concurrency = MAX_IN_FLIGHT.http2;
    },
  };
  /** By client certificate, since a plugin may bring another at any time. */
  const materials = new Map<Identity['client'], Promise<TlsMaterial>>();
  const sockets = lent ?? createSockets();
  let answered = false;
  let closed: KubeError | undefined;
  let lastFailure: KubeError | undefined;

  async function attempt(request: HttpRequest, identity: Identity): Promise<Reply> {
    const { client = credentials.client } = identity;
    const material = materials.get(client) ?? readMaterial(credentials.ca, client);
    materials.set(client, material);
    const route = await sockets.routeFor(credentials, await material, limits.timeout);
    if (closed) throw closed;
    const {
      method,
      path,
      accept = 'application/json',
      body,
      stream,
      transport = exchange,
    } = request;
    const headers: OutgoingHttpHeaders = {
      'user-agent': 'certrotor',
      'accept-encoding': stream ? 'identity' : 'gzip',
      accept,
      ...(credentials.impersonate && impersonationHeaders(credentials.impersonate)),
    };
    if (identity.authorization) headers.authorization = identity.authorization;
    const text = body && JSON.stringify(body.value);
    if (body) headers['content-type'] = body.type;
    // Node would send the body of a DELETE with no length, and its precondition would be lost.
    if (text) headers['content-length'] = Buffer.byteLength(text);
    const wholePath = route.url.pathname.replace(/\/+$/, '') + path;
    // node:http2 does not check, and a line break or a NUL would start another header.
    validateHeaderValue(':path', wholePath);
    for (const name in headers) validateHeaderValue(name, String(headers[name]));
    try {
      const outgoing = { method, path: wholePath, headers, body: text, grace: request.grace };
      const reply = await transport(route, outgoing, traffic, stream);
      answered = true;
      return reply;
    } catch (error) {
      if (error instanceof KubeError && !(error instanceof BrokenConnection)) lastFailure = error;
      throw error;
    }
  }

  return {
    async send(request, identity) {
      const failureWhenQueued = lastFailure;
      let reply: Reply | undefined;
      try {
        reply = await inTurn(() => {
          // A silent cluster costs one timeout, and not one for every eight requests in the queue.
          if (!answered && lastFailure && lastFailure !== failureWhenQueued) throw lastFailure;
          return attempt(request, identity);
        });
        return reply;
      } finally {
        // The files are read again when they may be what is wrong, and for each watch.
        if (request.stream || !reply || reply.status === 401) materials.clear();
      }
    },
    hasAnswered: () => answered,
    close(reason) {
      closed ??= reason;
      for (const request of traffic.inFlight) request.abort(closed);
      if (!lent) sockets.close();
    },
  };
}

function impersonationHeaders({ user, uid, groups, extra }: Impersonation): OutgoingHttpHeaders {
  // Node writes headers as Latin-1, and the API server reads them as UTF-8.
  const utf8 = (text: string): string => Buffer.from(text).toString('latin1');
  const headers: OutgoingHttpHeaders = { 'impersonate-user': utf8(user) };
  if (uid) headers['impersonate-uid'] = utf8(uid);
  if (groups.length > 0) headers['impersonate-group'] = groups.map(utf8);
  for (const [key, values] of Object.entries(extra)) {
    const name = encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29');
    headers[`impersonate-extra-${name}`] = values.map(utf8);
  }
  return headers;
}

/** The sockets to one cluster. Any number of connections may share them. */
export interface Sockets {
  routeFor(credentials: Credentials, material: TlsMaterial, timeout: number): Promise<Route>;
  close(): void;
}

interface PooledRoute {
  readonly material: TlsMaterial;
  readonly made: Promise<Route>;
  route?: Route;
}

/**
 * A socket keeps the certificates that it was opened with. When a file or a plugin gives new ones,
 * new requests take a new route, and the old one stays for what is under way.
 */
export function createSockets(): Sockets {
  const entries = new Set<PooledRoute>();

  function add(credentials: Credentials, material: TlsMaterial, timeout: number): PooledRoute {
    for (const old of entries) {
      if (!old.route || old.route.isInUse()) continue;
      old.route.close();
      entries.delete(old);
    }
    const entry: PooledRoute = {
      material,
      made: createRoute(credentials, material, timeout).then((route) => (entry.route = route)),
    };
    entries.add(entry);
    entry.made.catch(() => entries.delete(entry));
    return entry;
  }

  return {
    routeFor(credentials, material, timeout) {
      const known = [...entries].find(
        ({ material: { ca, cert, key } }) =>
          ca === material.ca && cert === material.cert && key === material.key,
      );
      return (known ?? add(credentials, material, timeout)).made;
    },
    close() {
      // One that is still being made has no socket, and whoever asked for it has been stopped.
      for (const { route } of entries) route?.close();
    },
  };
}
