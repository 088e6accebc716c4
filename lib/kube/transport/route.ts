// The way to one server under one set of TLS credentials: HTTP/2 where it is offered.

import http from 'node:http';
import https from 'node:https';
import type { TLSSocket } from 'node:tls';
import { hostOf, portOf, ProxyError, proxyFor } from '../../util/proxy/rules.js';
import type { Credentials } from '../auth/credentials.js';
import { CANCELLED } from '../errors.js';
import { createAgent, dialTls, type TlsMaterial } from './agent.js';
import { type Http2Connection, openHttp2 } from './http2.js';
import { networkFailure, noAnswer, type Wire } from './wire.js';

export interface Route {
  readonly url: URL;
  /** Its host and port, and any proxy, for messages. */
  readonly server: string;
  /** For HTTP/1.1, which a WebSocket needs. */
  readonly agent: http.Agent;
  /** It reports no failure to the receiver before it has returned. */
  readonly send: Wire;
  /** Whether a socket is open or being opened. */
  isInUse(): boolean;
  close(): void;
}

/** As with kubectl, `proxy-url` wins over the environment, and `NO_PROXY` does not touch it. */
function proxyOf({ server, proxyUrl }: Credentials): URL | undefined {
  try {
    return proxyUrl ? new URL(proxyUrl) : proxyFor(new URL(server));
  } catch (error) {
    throw error instanceof ProxyError ? networkFailure(error, server) : error;
  }
}

export async function createRoute(
  credentials: Credentials,
  material: TlsMaterial,
  timeout: number,
): Promise<Route> {
  const proxy = proxyOf(credentials);
  const agent = await createAgent(credentials, material, proxy, timeout);
  const url = new URL(credentials.server);
  const { protocol } = url;
  const hostname = hostOf(url);
  const port = portOf(url);
  const server = `${url.hostname}:${port}${proxy ? ` (through the proxy ${proxy.host})` : ''}`;
  /** One, unless it is full or on its way out. */
  const connections = new Set<Http2Connection>();
  let offersHttp2 = protocol === 'https:';
  let dialling: { readonly done: Promise<void>; readonly stop: AbortController } | undefined;

  function adopt(socket: TLSSocket): void {
    offersHttp2 = socket.alpnProtocol === 'h2';
    if (!offersHttp2) return void socket.destroy();
    const connection = openHttp2(url.origin, socket, timeout, () => connections.delete(connection));
    connections.add(connection);
  }

  /** All who find no room wait for the same new connection. */
  function dial(): Promise<void> {
    if (dialling) return dialling.done;
    const stop = new AbortController();
    const timer = setTimeout(() => stop.abort(noAnswer(server, timeout)), timeout);
    const done = dialTls(agent, hostname, port, stop.signal)
      .then(adopt)
      .finally(() => {
        clearTimeout(timer);
        dialling = undefined;
      });
    dialling = { done, stop };
    return done;
  }

  const overHttp1: Wire = ({ body, ...head }, receiver) => {
    const options = { ...head, protocol, hostname, port, agent };
    const request = (protocol === 'http:' ? http : https).request(options);
    const onError = (error: Error): void => receiver.onError(error);
    request.on('error', onError).on('response', (response) => {
      receiver.onResponse(response.statusCode ?? 0, response.headers);
      response.on('data', (chunk: Buffer) => receiver.onData(chunk));
      response.on('end', () => receiver.onEnd()).on('error', onError);
    });
    request.end(body);
    return (reason) => {
      request.destroy();
      return reason;
    };
  };

  const send: Wire = (request, receiver) => {
    const connection = [...connections].find((each) => each.hasRoom());
    if (!connection) return (offersHttp2 ? afterDialling : overHttp1)(request, receiver);
    receiver.onMultiplexed();
    return connection.send(request, receiver);
  };

  const afterDialling: Wire = (request, receiver) => {
    let cancel: ReturnType<Wire> | undefined;
    let cancelled = false;
    dial()
      .then(() => (cancel = cancelled ? undefined : send(request, receiver)))
      .catch((error: unknown) => receiver.onError(error instanceof Error ? error : CANCELLED));
    return (reason) => {
      cancelled = true;
      return cancel?.(reason) ?? reason;
    };
  };

  return {
    url,
    server,
    agent,
    send,
    isInUse: () =>
      connections.size > 0 || dialling !== undefined || Object.keys(agent.sockets).length > 0,
    close() {
      dialling?.stop.abort(CANCELLED);
      for (const connection of connections) connection.close();
      agent.destroy();
    },
  };
}
