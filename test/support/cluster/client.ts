// The official client, which shares no request code with lib/kube: tests see the cluster through
// other eyes than the product's.
import { Agent } from 'node:https';
import {
  createConfiguration,
  HttpMethod,
  KubeConfig,
  ServerConfiguration,
} from '@kubernetes/client-node';
import type { Pair } from '../pki.js';

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- tests reach into objects of every kind
export type Json = any;

export type Credentials = { readonly token: string } | Pair;

/** Where an API server is, and who we are to it. */
export interface Access {
  readonly server: string;
  readonly ca: string;
  readonly credentials: Credentials;
}

export interface Reply {
  readonly status: number;
  readonly body: Json;
}

export type Client = ReturnType<typeof createClient>;

/** For client-node's typed APIs, through `makeApiClient`. */
export function kubeConfigOf({ server, ca, credentials }: Access): KubeConfig {
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    { name: 'cluster', server, caData: encode(ca), skipTLSVerify: false },
    'token' in credentials
      ? { name: 'user', token: credentials.token }
      : { name: 'user', certData: encode(credentials.cert), keyData: encode(credentials.key) },
  );
  return config;
}

/**
 * Requests by path, through the layer beneath the typed APIs. Their models drop the fields that they
 * do not know, and tests must see an object as it is stored, and send ones that are wrong.
 * `send` returns any reply; the other methods throw unless it is a success.
 */
export function createClient(access: Access) {
  const config = kubeConfigOf(access);
  const server = new ServerConfiguration(access.server, {});
  const { httpApi } = createConfiguration();
  // Left alone, the library shakes hands for each request. Idle sockets go before the server drops them.
  const pair = 'token' in access.credentials ? {} : access.credentials;
  const agent = new Agent({ ca: access.ca, ...pair, keepAlive: true, timeout: 4000 });

  async function send(
    method: keyof typeof HttpMethod,
    path: string,
    body?: unknown,
    type = 'application/json',
  ): Promise<Reply> {
    const request = server.makeRequestContext(path, HttpMethod[method]);
    request.setHeaderParam('Content-Type', type);
    request.setHeaderParam('Accept', 'application/json');
    // The API server takes this for the field manager of a write that names none.
    request.setHeaderParam('User-Agent', 'test');
    if (body !== undefined) request.setBody(JSON.stringify(body));
    await config.applySecurityAuthentication(request);
    request.setAgent(agent);
    const reply = await httpApi.send(request).toPromise();
    const text = await reply.body.text();
    const isJson = reply.headers['content-type']?.includes('json');
    return { status: reply.httpStatusCode, body: isJson ? JSON.parse(text) : text };
  }

  async function succeed(...args: Parameters<typeof send>): Promise<Json> {
    const { status, body } = await send(...args);
    if (status >= 300) throw new Error(`${args[0]} ${args[1]}: ${status} ${body.message ?? body}`);
    return body;
  }

  return {
    send,
    get: (path: string) => succeed('GET', path),
    create: (path: string, body: object) => succeed('POST', path, body),
    delete: (path: string) => succeed('DELETE', path),
    merge: (path: string, body: object) =>
      succeed('PATCH', path, body, 'application/merge-patch+json'),
    patch: (path: string, operations: object[]) =>
      succeed('PATCH', path, operations, 'application/json-patch+json'),
    /** What `kubectl patch` sends by default. */
    strategicMerge: (path: string, body: object) =>
      succeed('PATCH', path, body, 'application/strategic-merge-patch+json'),
    /** Server-side apply. */
    apply: (path: string, manager: string, body: object) =>
      succeed('PATCH', `${path}?fieldManager=${manager}`, body, 'application/apply-patch+yaml'),
  };
}

export const encode = (value: string): string => Buffer.from(value).toString('base64');
export const decode = (value = ''): string => Buffer.from(value, 'base64').toString();
