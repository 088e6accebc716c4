import { applyPatch } from 'rfc6902';
import { z } from 'zod';
import { memoize } from '../util/memo.js';
import type { KubeApi, Location, Resource } from './api.js';
import { KubeError } from './errors.js';

const RECENT_READS = 32;
const named = z.object({ metadata: z.looseObject({ name: z.string().default('') }) });

/**
 * Gives views of one cluster in which writes happen only in memory, and `get` sees them. A plan is
 * the real reconcile run against these. It needs no right to write, as a server-side dry run would.
 */
export function dryRun(): <Api extends KubeApi>(api: Api) => Api {
  const written = new Map<string, unknown>();
  return (api) => ({ ...api, ...viewOf(api, written) });
}

function viewOf(
  api: KubeApi,
  written: Map<string, unknown>,
): Omit<KubeApi, 'list' | 'clockOffset'> {
  /** A patch follows soon after its read, which need not be made again. */
  const lastRead = memoize(RECENT_READS, (): { object?: unknown } => ({}));
  const keyOf = ({ plural }: Resource<unknown>, { namespace = '', name }: Location): string =>
    `${plural}/${namespace}/${name}`;
  const keep = <T>(resource: Resource<T>, at: Location, object: unknown): T => {
    written.set(keyOf(resource, at), object);
    return resource.schema.parse(object);
  };
  const get: KubeApi['get'] = async (resource, at) => {
    const object = written.get(keyOf(resource, at));
    if (object === null) return undefined;
    if (object !== undefined) return resource.schema.parse(object);
    const read = await api.get(resource, at);
    lastRead(keyOf(resource, at)).object = read;
    return read;
  };

  return {
    get,
    create: (resource, at, body) => {
      if (resource.isReview) return api.create(resource, at, body);
      const { namespace } = at;
      const { metadata } = named.parse(body);
      return Promise.resolve(
        keep(
          resource,
          { namespace, name: metadata.name },
          { ...body, metadata: { ...metadata, resourceVersion: '0' } },
        ),
      );
    },
    replace: (resource, at, body) => Promise.resolve(keep(resource, at, body)),
    delete: (resource, at) => Promise.resolve(void written.set(keyOf(resource, at), null)),
    patch: async (resource, { namespace, name }, operations) => {
      // Without its subresource, which takes another right to read.
      const at = { namespace, name };
      const key = keyOf(resource, at);
      const object = structuredClone(
        (written.has(key) ? undefined : lastRead(key).object) ?? (await get(resource, at)),
      );
      if (!object) throw new KubeError('NotFound', `${resource.kind} ${name} is gone`);
      if (applyPatch(object, [...operations]).some(Boolean))
        throw new KubeError('Stale', `${resource.kind} ${name} has changed`);
      return keep(resource, at, object);
    },
  };
}
