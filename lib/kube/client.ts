import type { Duplex } from 'node:stream';
import type { V1DeleteOptions } from '@kubernetes/client-node';
import { z, type ZodType } from 'zod';
import {
  type Applier,
  FIELD_MANAGER,
  type KubeApi,
  type ListOptions,
  type Location,
  type Model,
  type PatchOperation,
  type Resource,
  type Revision,
} from './api.js';
import { APPLY_PATCH, bodyToApply } from './apply.js';
import type { Authenticator } from './auth/authenticator.js';
import type { Credentials } from './auth/credentials.js';
import { KubeError } from './errors.js';
import { sanitised } from './redact.js';
import { reviewAccess } from './resources/reviews.js';
import { type Arrival, callThroughProxy } from './transport/pod-proxy.js';
import { openTunnel } from './transport/port-forward.js';
import { type Access, ExplainedRefusal } from './transport/refusal.js';
import { IN_STEP } from './transport/server-time.js';
import { type ConnectOptions, openSession, type Session } from './transport/session.js';
import { type WatchOptions, watchRequest } from './transport/watch.js';
import { createScale } from './weight.js';

const PAGE_SIZE = 500;
export const MAX_LIST_ITEMS = 250_000;
export const MAX_LIST_PAGES = 2000;
export const MAX_LIST_BYTES = 1024 * 1024 * 1024;
export const MAX_LIST_WEIGHT = 128 * 1024 * 1024;
const MAX_TOKEN_LENGTH = 8192;
const METADATA_ONLY =
  'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json';
const WRITE_QUERY = `?fieldManager=${FIELD_MANAGER}`;
/** No server has anything there, and its log says who asked. */
const PROBE_PATH = 'certrotor-probe';
const PODS = { apiVersion: 'v1', plural: 'pods' };

const versionSchema = z.object({ metadata: z.object({ resourceVersion: z.string() }) });
const pageSchema = z.object({
  metadata: z.object({ continue: z.string().max(MAX_TOKEN_LENGTH).optional() }),
  items: z.array(z.unknown()).nullable(),
});

export interface Connection extends KubeApi {
  /** Resolves once it is open, so no promise waits on an open one. Over HTTP/1.1 it holds a socket. */
  watch(resource: Resource<unknown>, options: WatchOptions): Promise<void>;
  /** A short-lived stream to a port of a pod, which the caller destroys. */
  portForward(pod: Location, port: number): Promise<Duplex>;
  /** Has the API server call a port of a pod over TLS, by the way that its calls to webhooks take. */
  callPod(pod: Location, port: number, timeout: number): Promise<Arrival>;
  /** Closes every socket and fails what is still under way. */
  close(): void;
}

/** Does nothing until the first request, so every failure is the failure of a request. */
export function connect(
  credentials: Credentials,
  authenticator: Authenticator,
  options: ConnectOptions,
): Connection {
  return clientOf(tellingDenials(openSession(credentials, authenticator, options)));
}

/** A missing right and a denial, such as GKE Autopilot's, come in the same words. A review tells them apart. */
function tellingDenials(session: Session): Session {
  const api = clientOf(session);
  return {
    ...session,
    call: (call) =>
      session.call(call).catch(async (error: unknown) => {
        if (!(error instanceof ExplainedRefusal)) throw error;
        const { verb, namespace, name } = call;
        const [, resource = '', group = '', subresource] =
          /^([^./]+)(?:\.([^/]+))?(?:\/(.+))?$/.exec(call.resource) ?? [];
        const question = { verb, group, resource, subresource, namespace, name };
        const answer = await reviewAccess(api, question).catch(() => undefined);
        throw answer?.denied ? error.asDenial() : error;
      }),
  };
}

/** Stands for a cluster whose credentials cannot be used: every request fails with the cause. */
export function refusedConnection(cause: KubeError): Connection {
  return clientOf({
    call: () => Promise.reject(cause),
    clockOffset: () => IN_STEP,
    close: () => undefined,
  });
}

function clientOf(session: Session): Connection {
  return {
    async get(resource, at) {
      try {
        const reply = await session.call({ method: 'GET', ...address('get', resource, at) });
        return read(resource.schema, reply, resource.kind);
      } catch (error) {
        if (error instanceof KubeError && error.code === 'NotFound') return undefined;
        throw error;
      }
    },

    async list(resource, options = {}) {
      try {
        return await listPages(session, resource, options);
      } catch (error) {
        if (!(error instanceof KubeError && error.code === 'Stale')) throw error;
        return listPages(session, resource, options);
      }
    },

    async create(resource, at, body, options) {
      const { apiVersion, kind, schema } = resource;
      const reply = await session.call({
        method: 'POST',
        ...address('create', resource, at, WRITE_QUERY),
        body: { type: 'application/json', value: { apiVersion, kind, ...body } },
        retry: options?.retry,
      });
      return read(schema, reply, kind);
    },

    async patch(resource, at, operations, applier) {
      // The API server takes an empty version to mean "whatever is there".
      if (!at.resourceVersion) throw new KubeError('Rejected', 'a patch needs a resourceVersion');
      if (applier) return applyAs(session, resource, at, operations, applier);
      // A `test` operation would fail with a vague 422. This gives a 409.
      const guard = { op: 'replace', path: '/metadata/resourceVersion', value: at.resourceVersion };
      const patched = session.call({
        method: 'PATCH',
        ...address('patch', resource, at, WRITE_QUERY),
        body: { type: 'application/json-patch+json', value: [guard, ...operations] },
      });
      const reply = await patched.catch(async (error: unknown) => {
        if (!didNotApply(error) || !(await hasChanged(session, resource, at))) throw error;
        throw new KubeError('Stale', `${resource.kind} ${at.name} changed after it was read`);
      });
      return read(resource.schema, reply, resource.kind);
    },

    async replace(resource, at, body) {
      const { resourceVersion } = at;
      if (!resourceVersion) throw new KubeError('Rejected', 'an update needs a resourceVersion');
      const value = { ...body, metadata: { ...body.metadata, resourceVersion } };
      const reply = await session.call({
        method: 'PUT',
        ...address('update', resource, at, WRITE_QUERY),
        body: { type: 'application/json', value },
      });
      return read(resource.schema, reply, resource.kind);
    },

    async watch(resource, options) {
      const { namespace, name, labelSelector } = options;
      const query = new URLSearchParams(name ? { fieldSelector: `metadata.name=${name}` } : {});
      if (labelSelector) query.set('labelSelector', labelSelector);
      const extended = (more: Record<string, string>): string =>
        `?${new URLSearchParams([...query, ...Object.entries(more)]).toString()}`;
      const currentVersion = async (): Promise<string> => {
        const at = address('list', resource, { namespace }, extended({ limit: '1' }));
        const page = await session.call({
          method: 'GET',
          ...at,
          accept: METADATA_ONLY,
          retry: false,
        });
        return read(versionSchema, page, `${resource.kind}List`).metadata.resourceVersion;
      };
      const since = options.since ?? (await currentVersion());
      const { parameters, ...request } = watchRequest(options, since);
      const at = address('watch', resource, { namespace }, extended(parameters));
      await session.call({ method: 'GET', ...at, ...request, retry: false });
    },

    async delete(resource, at) {
      const preconditions = { resourceVersion: at.resourceVersion };
      const body = {
        type: 'application/json',
        value: { preconditions } satisfies Model<V1DeleteOptions>,
      };
      await session
        .call({ method: 'DELETE', ...address('delete', resource, at), body })
        .catch((error: unknown) => {
          if (!(error instanceof KubeError && error.code === 'NotFound')) throw error;
        });
    },

    async portForward(pod, port) {
      const at = address('get', PODS, { ...pod, subresource: 'portforward' }, `?ports=${port}`);
      // The kubelet answers 406 to a request that accepts only JSON.
      return openTunnel((transport) =>
        session.call({ method: 'GET', ...at, accept: '*/*', transport, retry: false }),
      );
    },

    callPod({ namespace, name }, port, timeout) {
      const at = { namespace, name: `https:${name}:${port}`, subresource: 'proxy' };
      const request = address('get', PODS, at, `/${PROBE_PATH}`);
      return callThroughProxy(timeout, (transport) =>
        session.call({ method: 'GET', ...request, accept: '*/*', transport, retry: false }),
      );
    },

    clockOffset: () => session.clockOffset(),
    close: () => session.close(),
  };
}

async function applyAs<T>(
  session: Session,
  resource: Resource<T>,
  at: Revision,
  operations: readonly PatchOperation[],
  applier: Applier,
): Promise<T> {
  const live = await session.call({ method: 'GET', ...address('get', resource, at) });
  const reply = await session.call({
    method: 'PATCH',
    ...address('patch', resource, at, `?fieldManager=${applier.manager}&force=true`),
    body: { type: APPLY_PATCH, value: bodyToApply(live, resource, at, operations, applier) },
  });
  return read(resource.schema, reply, resource.kind);
}

/** Operations are applied before versions are compared, so a path that has gone hides the 409. */
function didNotApply(error: unknown): boolean {
  return error instanceof KubeError && error.message.startsWith('the server rejected our request');
}

async function hasChanged(
  session: Session,
  resource: Resource<unknown>,
  at: Revision,
): Promise<boolean> {
  const reply = await session.call({ method: 'GET', ...address('get', resource, at) });
  return read(versionSchema, reply, resource.kind).metadata.resourceVersion !== at.resourceVersion;
}

async function listPages<T>(
  session: Session,
  resource: Resource<T>,
  {
    namespace,
    labelSelector,
    fieldSelector,
    metadataOnly,
    firstOnly,
    maxWeight = MAX_LIST_WEIGHT,
  }: ListOptions,
): Promise<T[]> {
  let pageSize = firstOnly ? 1 : PAGE_SIZE;
  const query = new URLSearchParams({ limit: String(pageSize) });
  const weigh = createScale(`the list of ${resource.plural}`, maxWeight);
  if (labelSelector) query.set('labelSelector', labelSelector);
  if (fieldSelector) query.set('fieldSelector', fieldSelector);
  const items: T[] = [];
  const tokens = new Set<string>();
  const tooLong = (limit: string): KubeError =>
    new KubeError('BadResponse', `the list of ${resource.plural} has more than ${limit}`);
  let size = 0;
  const onSize = (bytes: number): void => {
    size += bytes;
    if (size > MAX_LIST_BYTES) throw tooLong(`${MAX_LIST_BYTES} bytes`);
  };
  for (;;) {
    let reply: unknown;
    try {
      reply = await session.call({
        method: 'GET',
        ...address('list', resource, { namespace }, `?${query.toString()}`),
        accept: metadataOnly ? METADATA_ONLY : undefined,
        onSize,
      });
    } catch (error) {
      if (!isTooLarge(error) || pageSize === 1) throw error;
      pageSize = Math.floor(pageSize / 4);
      query.set('limit', String(pageSize));
      continue;
    }
    const page = read(pageSchema, reply, `${resource.kind}List`);
    for (const given of page.items ?? []) {
      const item = read(resource.schema, given, resource.kind);
      weigh(item);
      items.push(item);
    }
    if (items.length > MAX_LIST_ITEMS) throw tooLong(`${MAX_LIST_ITEMS} objects`);
    const token = page.metadata.continue;
    if (!token || (firstOnly && items.length > 0)) return items;
    if (tokens.has(token)) {
      throw new KubeError('BadResponse', `the list of ${resource.plural} repeats a page`);
    }
    if (tokens.add(token).size === MAX_LIST_PAGES) throw tooLong(`${MAX_LIST_PAGES} pages`);
    query.set('continue', token);
  }
}

function isTooLarge(error: unknown): boolean {
  return error instanceof KubeError && error.detail === 'TooLarge';
}

function address(
  verb: Access['verb'],
  { apiVersion, plural }: Pick<Resource<unknown>, 'apiVersion' | 'plural'>,
  { namespace, name, subresource }: Partial<Location>,
  query = '',
): Access & { readonly path: string } {
  const [group, version] = apiVersion.split('/');
  let path = version ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
  let resource = version ? `${plural}.${group ?? ''}` : plural;
  if (namespace !== undefined) path += `/namespaces/${segment(namespace)}`;
  path += `/${plural}`;
  if (name !== undefined) path += `/${segment(name)}`;
  if (subresource !== undefined) {
    path += `/${segment(subresource)}`;
    resource += `/${subresource}`;
  }
  return { verb, resource, namespace, name, path: path + query };
}

/** The API server decodes a path before it splits it, so an encoded slash is still a slash. */
function segment(name: string): string {
  if (/^\.{0,2}$|[/\p{Cs}]/u.test(name)) {
    throw new KubeError('Rejected', `"${sanitised(name)}" cannot be the name of an object`);
  }
  return encodeURIComponent(name);
}

function read<T>(schema: ZodType<T>, value: unknown, kind: string): T {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const field = sanitised(parsed.error.issues[0]?.path.join('.') ?? '');
  const detail = field ? `: ${field} is missing or malformed` : '';
  throw new KubeError('BadResponse', `the server's reply is not a ${kind}${detail}`);
}
