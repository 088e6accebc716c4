import type { OutgoingHttpHeaders } from 'node:http';
import pLimit from 'p-limit';
import type { Credentials, Identity, Impersonation } from '../auth/credentials.js';
import { KubeError } from '../errors.js';
import { hostOf, MAX_CONNECTIONS } from './agent.js';
import {
  type Abort,
  BrokenConnection,
  exchange,
  type Limits,
  type Reply,
  type Stream,
} from './exchange.js';
import { createSockets, type Sockets } from './sockets.js';

export interface HttpRequest {
  readonly method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** Encoded, with its query. */
  readonly path: string;
  readonly accept?: string;
  readonly body?: { readonly type: string; readonly value: unknown };
  readonly stream?: Stream;
  /** In place of plain HTTP, with the same agent, identity and limits. */
  readonly transport?: typeof exchange;
}

/** The connections to one cluster. */
export interface Pool {
  /** One attempt. Its deadline starts when a connection is free for it. */
  send(request: HttpRequest, identity: Identity): Promise<Reply>;
  hasAnswered(): boolean;
  /** Fails what is under way, and whatever is asked later, with this error. */
  close(reason: KubeError): void;
}

/** Without `lent`, it has sockets of its own, which close with it. */
export function createPool(credentials: Credentials, limits: Limits, lent?: Sockets): Pool {
  const url = new URL(credentials.server);
  const { protocol } = url;
  const hostname = hostOf(url);
  const port = url.port || (protocol === 'http:' ? 80 : 443);
  const prefix = url.pathname.replace(/\/+$/, '');
  const commonHeaders = {
    'user-agent': 'certrotor',
    'accept-encoding': 'gzip',
    ...(credentials.impersonate && impersonationHeaders(credentials.impersonate)),
  };

  const inTurn = pLimit(MAX_CONNECTIONS);
  const inFlight = new Set<Abort>();
  const sockets = lent ?? createSockets();
  let answered = false;
  let closed: KubeError | undefined;
  let lastFailure: KubeError | undefined;

  async function attempt(request: HttpRequest, identity: Identity): Promise<Reply> {
    const agent = await sockets.agentFor(credentials, identity, limits.timeout);
    if (closed) throw closed;
    const {
      method,
      path,
      accept = 'application/json',
      body,
      stream,
      transport = exchange,
    } = request;
    const headers: OutgoingHttpHeaders = { ...commonHeaders, accept };
    if (identity.authorization) headers.authorization = identity.authorization;
    if (stream) headers['accept-encoding'] = 'identity';
    if (body) headers['content-type'] = body.type;
    const options = { protocol, hostname, port, agent, method, headers, path: prefix + path };
    try {
      const reply = await transport(
        options,
        body && JSON.stringify(body.value),
        limits,
        inFlight,
        stream,
      );
      answered = true;
      return reply;
    } catch (error) {
      if (error instanceof KubeError && !(error instanceof BrokenConnection)) lastFailure = error;
      throw error;
    }
  }

  return {
    send(request, identity) {
      const failureWhenQueued = lastFailure;
      return inTurn(() => {
        // A silent cluster costs one timeout, and not one for every eight requests in the queue.
        if (!answered && lastFailure && lastFailure !== failureWhenQueued) throw lastFailure;
        return attempt(request, identity);
      });
    },
    hasAnswered: () => answered,
    close(reason) {
      closed ??= reason;
      for (const abort of inFlight) abort(closed);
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
