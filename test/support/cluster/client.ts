// Shares no code with lib/kube: tests see the cluster through other eyes than the product's.
import { request } from 'node:https';
import { text } from 'node:stream/consumers';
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

/** A bare API client. `send` returns any reply; the other methods throw unless it is a success. */
export function createClient({ server, ca, credentials }: Access) {
  function send(method: string, path: string, body?: unknown, type = 'application/json') {
    const headers = { 'content-type': type, accept: 'application/json', 'user-agent': 'test' };
    const identity =
      'token' in credentials
        ? { headers: { ...headers, authorization: `Bearer ${credentials.token}` } }
        : { headers, ...credentials };
    return new Promise<Reply>((resolve, reject) => {
      request(server + path, { method, ca, ...identity }, (response) => {
        const isJson = response.headers['content-type']?.includes('json');
        text(response)
          .then((raw) => ({
            status: response.statusCode ?? 0,
            body: isJson ? JSON.parse(raw) : raw,
          }))
          .then(resolve, reject);
      })
        .on('error', reject)
        .end(body === undefined ? undefined : JSON.stringify(body));
    });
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
