// Lists that are kept beside a mirror, and brought up to date by reading only what has changed.
import { HOUR } from '../util/time.js';
import type { KubeApi } from './api.js';
import type { Mirror, ObjectId } from './mirror.js';
import { createScale } from './weight.js';

/** More changes than this cost less as a list. */
const FEW_CHANGES = 8;
/** Of each thing that is kept for a cluster. One that is larger is read again at each event. */
export const MAX_KEPT_WEIGHT = 16 * 1024 * 1024;

/** How a visit uses its cluster's mirror. */
export interface Mirroring {
  readonly mirror: Mirror;
  /** False: it reads everything anew, and only leaves that for later visits. */
  readonly isTrusted: boolean;
  /** The mirror's moment when the visit began. */
  readonly since: number;
}

interface Reading<T> {
  readonly api: KubeApi;
  read(): Promise<T>;
  /** Makes the next value, and leaves `last` as it is. Undefined: it has to be read anew. */
  update(api: KubeApi, last: T, changed: readonly ObjectId[]): Promise<T | undefined>;
  /** What it holds, as JSON. Undefined: it is not whole, and so is not kept. */
  contentOf(value: T): unknown;
}

/** Something that is made of all the objects of some kinds, and kept beside each mirror. */
export interface Mirrored<T> {
  /** Visits share the value, so none may change it. */
  get(mirroring: Mirroring, how: Reading<T>): Promise<T>;
  /** The last that was kept, whatever has changed since. */
  peek(mirror: Mirror): T | undefined;
}

/** Says whether all that it has been given still fits. */
function createBudget(): (content: unknown) => boolean {
  const weigh = createScale('it', MAX_KEPT_WEIGHT);
  return (content) => {
    try {
      weigh(content);
      return true;
    } catch {
      return false;
    }
  };
}

/** It is read anew each hour, in case a watch has missed something. */
export function mirrored<T>(kinds: readonly string[]): Mirrored<T> {
  interface Kept {
    readonly value: T;
    readonly moment: number;
    readonly readAt: number;
    /** What an update replaces is not taken off, so the list is read anew a little early. */
    readonly fits: (more: unknown) => boolean;
  }
  const kept = new WeakMap<Mirror, Kept>();

  return {
    peek: (mirror) => kept.get(mirror)?.value,
    async get({ mirror, isTrusted }, how) {
      const [moment, now] = [mirror.moment(), mirror.clock.now()];
      const known = isTrusted ? kept.get(mirror) : undefined;
      const last = known && Math.abs(now - known.readAt) < HOUR ? known : undefined;
      const changed = last && mirror.changesSince(last.moment, kinds);
      const keep = (next: Omit<Kept, 'moment'>): void => {
        if (moment >= (kept.get(mirror)?.moment ?? 0)) kept.set(mirror, { ...next, moment });
      };

      if (changed && changed.length <= FEW_CHANGES) {
        const api = mirror.replaying(how.api);
        const read: unknown[] = [];
        const get: KubeApi['get'] = async (resource, at) => {
          const object = await api.get(resource, at);
          read.push(object);
          return object;
        };
        const value = await how.update({ ...api, get }, last.value, changed);
        if (value && (read.length === 0 || last.fits(read))) {
          keep({ ...last, value });
          return value;
        }
      }

      const value = await how.read();
      const [content, fits] = [how.contentOf(value), createBudget()];
      if (content !== undefined && fits(content)) keep({ value, fits, readAt: now });
      else kept.delete(mirror);
      return value;
    },
  };
}
