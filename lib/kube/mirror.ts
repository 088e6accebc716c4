// What a cluster's watches have told since they all opened. It shows what has not changed, and so
// need not be read again. It may lag, so whatever is to be written is still read first.
import { z } from 'zod';
import { endsWithin } from '../util/async.js';
import type { Clock } from '../util/time.js';
import type { KubeApi, Location, Resource } from './api.js';
import { KubeError } from './errors.js';

/** Past this many objects, all that was heard is forgotten. */
export const MAX_CHANGES = 5000;
/** For the reply to a write, which its event may overtake. */
const REPLY_PATIENCE = 250;
const MAX_UNHEARD_WRITES = 8;

export interface ObjectId extends Pick<Location, 'namespace' | 'name'> {
  readonly kind: string;
}

interface Change {
  readonly id: ObjectId;
  /** The latest. Undefined if it is gone, or that is not known. */
  version: string | undefined;
  at: number;
  /** When someone else last changed it. */
  othersAt: number;
  /** The versions that our writes made, and that no watch has told yet. */
  unheard: string[];
  readonly writes: Set<Promise<unknown>>;
  /** The version on which the last stale write rested. */
  refused?: string;
  /** The object at `version`, where a reply has had it. Never a Secret. */
  reply?: { readonly resource: Resource<unknown>; readonly object: unknown } | undefined;
}

export interface Mirror {
  /** A point in time. */
  moment(): number;
  /** Whether changes to that kind are noted. */
  follows(kind: string): boolean;
  /** Takes an event. Resolves with whether it only echoes a write that went through `noting`. */
  hear(id: ObjectId, version: string | undefined): Promise<boolean>;
  /** The same API, whose replies are noted. */
  noting<Api extends KubeApi>(api: Api): Api;
  wasChanged(id: ObjectId, since: number, by: 'others' | 'anyone'): boolean;
  /** Undefined: it has not changed at all, is gone, or is not known. */
  versionOf(id: ObjectId): string | undefined;
  /** Undefined if that has been forgotten. */
  changesSince(moment: number, kinds: readonly string[]): ObjectId[] | undefined;
  /** The same API, whose `get` takes a noted reply where that is the latest. */
  replaying(api: KubeApi): KubeApi;
  readonly clock: Clock;
}

const named = z.object({ metadata: z.object({ name: z.string() }) });
const revision = z.object({ metadata: z.object({ resourceVersion: z.string() }) });
const keyOf = ({ kind, namespace = '', name }: ObjectId): string => `${kind}/${namespace}/${name}`;

/**
 * `onStale`: a write was refused because its object had changed. Its visit may leave the object to that
 * change's event, and if that was our own write there will be none.
 */
export function createMirror(
  kinds: ReadonlySet<string>,
  clock: Clock,
  onStale?: (object: ObjectId & { readonly apiVersion: string }) => void,
): Mirror {
  const changes = new Map<string, Change>();
  let now = 0;
  let forgottenAt = 0;

  function changeOf({ kind, namespace, name }: ObjectId): Change {
    const id = { kind, namespace, name };
    const known = changes.get(keyOf(id));
    if (known) return known;
    if (changes.size >= MAX_CHANGES) {
      changes.clear();
      forgottenAt = ++now;
    }
    const change: Change = {
      id,
      version: undefined,
      at: 0,
      othersAt: 0,
      unheard: [],
      writes: new Set(),
    };
    changes.set(keyOf(id), change);
    return change;
  }

  function keepReply(
    change: Change | undefined,
    resource: Resource<unknown>,
    object: unknown,
  ): void {
    if (!change || resource.kind === 'Secret') return;
    const version = revision.safeParse(object).data?.metadata.resourceVersion;
    if (version && version === change.version) change.reply = { resource, object };
  }

  function noteWrite<T>(
    resource: Resource<T>,
    at: Partial<Location> & { readonly resourceVersion?: string },
    write: Promise<T>,
  ): Promise<T> {
    const { kind } = resource;
    if (!kinds.has(kind) || at.name === undefined) return write;
    const id = { kind, namespace: at.namespace, name: at.name };
    const { writes } = changeOf(id);
    const sentAt = now;
    const noted = write.then((object) => {
      const version = revision.safeParse(object).data?.metadata.resourceVersion;
      // A write that changes nothing returns someone else's version.
      if (!version || version === at.resourceVersion) return object;
      const change = changeOf(id);
      change.unheard = [...change.unheard, version].slice(-MAX_UNHEARD_WRITES);
      // What was heard meanwhile may be earlier than this write, or later.
      const isLatest = change.at <= sentAt || change.version === version;
      Object.assign(change, {
        version: isLatest ? version : undefined,
        at: ++now,
        reply: undefined,
      });
      keepReply(change, resource, object);
      return object;
    });
    const failed = (error: unknown): void => {
      if (!(error instanceof KubeError && error.code === 'Stale')) return;
      const change = changeOf(id);
      // An admission policy may refuse every try in that way.
      const refused = at.resourceVersion ?? '';
      if (change.refused === refused) return;
      Object.assign(change, { at: ++now, othersAt: now, reply: undefined, refused });
      onStale?.({ ...id, apiVersion: resource.apiVersion });
    };
    const ended: Promise<unknown> = noted.catch(failed).finally(() => writes.delete(ended));
    writes.add(ended);
    return noted;
  }

  return {
    clock,
    moment: () => now,
    follows: (kind) => kinds.has(kind),

    async hear(id, version) {
      const change = changeOf(id);
      const isEcho = (): boolean => version !== undefined && change.unheard.includes(version);
      if (!isEcho()) {
        Object.assign(change, { version, at: ++now, reply: undefined });
        if (change.writes.size > 0) await endsWithin(Promise.all(change.writes), REPLY_PATIENCE);
      }
      if (!isEcho()) {
        changeOf(id).othersAt = ++now;
        return false;
      }
      change.unheard = change.unheard.filter((each) => each !== version);
      return true;
    },

    noting: (api) => ({
      ...api,
      ...({
        async get(resource, at) {
          const object = await api.get(resource, at);
          keepReply(changes.get(keyOf({ ...at, kind: resource.kind })), resource, object);
          return object;
        },
        create(resource, at, body, options) {
          const name = named.safeParse(body).data?.metadata.name;
          return noteWrite(resource, { ...at, name }, api.create(resource, at, body, options));
        },
        patch: (resource, at, ...rest) => noteWrite(resource, at, api.patch(resource, at, ...rest)),
      } satisfies Partial<KubeApi>),
    }),

    replaying: (api) => ({
      ...api,
      async get(resource, at) {
        const change = changes.get(keyOf({ ...at, kind: resource.kind }));
        const noted = change?.reply?.resource === resource ? change.reply.object : undefined;
        const object = noted ? resource.schema.parse(noted) : await api.get(resource, at);
        if (change) change.reply = undefined;
        return object;
      },
    }),

    wasChanged(id, since, by) {
      const { at = 0, othersAt = 0 } = changes.get(keyOf(id)) ?? {};
      return Math.max(forgottenAt, othersAt, by === 'anyone' ? at : 0) > since;
    },
    versionOf: (id) => changes.get(keyOf(id))?.version,
    changesSince: (moment, wanted) =>
      moment < forgottenAt
        ? undefined
        : [...changes.values()].flatMap(({ id, at }) =>
            at > moment && wanted.includes(id.kind) ? id : [],
          ),
  };
}
