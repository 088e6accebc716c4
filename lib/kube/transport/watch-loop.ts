import { describeFailure } from '../../util/errors.js';
import { backoff } from '../../util/async.js';
import { type Clock, MINUTE, SECOND } from '../../util/time.js';
import type { Resource } from '../api.js';
import type { Connection } from '../client.js';
import { KubeError, Throttled } from '../errors.js';
import { redact } from '../redact.js';
import type { WatchOptions } from './watch.js';

/** Without pings, only a watch that fails to end on time shows that its connection is dead. */
const LIFETIME = { pinged: 10 * MINUTE, unpinged: 2 * MINUTE };
/** A watch that lasted this long was no failure, however it ended. */
const HEALTHY_AFTER = 10 * SECOND;
const BACKOFF = { first: 250, most: 15 * SECOND, whileRefused: MINUTE };

interface Pause {
  /** By the server. Our own backoff comes on top. */
  readonly asked?: number;
  readonly longest: number;
}

export interface WatchScope extends Pick<WatchOptions, 'namespace' | 'name' | 'labelSelector'> {
  readonly resource: Resource<unknown>;
}

export interface LoopOptions extends Pick<WatchOptions, 'onChange'> {
  readonly api: Pick<Connection, 'watch'>;
  /** Resolves when the watch may be opened, with what to call once that has worked or failed. */
  readonly takeTurn: () => Promise<() => void>;
  /** From 0 to 1. Watches that share it come back together, and others at another time. */
  readonly phase: number;
  readonly clock: Clock;
  /** Must end the connection too. */
  readonly signal: AbortSignal;
  /** `afterGap`: changes before this moment may have been missed. */
  readonly onOpen: (afterGap: boolean) => void;
  /** The watch has lost its place, or is throttled. */
  readonly onLost: (error: KubeError) => void;
  readonly lifetime?: number;
}

/** Watches until the signal aborts. Never rejects. */
export async function keepWatching(
  { resource, ...where }: WatchScope,
  options: LoopOptions,
): Promise<void> {
  const { api, takeTurn, phase, clock, signal, onChange, onOpen, onLost } = options;
  let since: string | undefined;
  let lifetime = LIFETIME.unpinged;
  let failures = 0;
  let afterGap = true;

  function failed(thrown: unknown, wasOpen: boolean): Pause {
    const error =
      thrown instanceof KubeError
        ? thrown
        : new KubeError('BadResponse', redact(describeFailure(thrown)));
    // A server that was away may be back with other data, where our version means nothing.
    const dropped = wasOpen && ['ConnectionFailed', 'Timeout'].includes(error.code);
    if (!dropped && !signal.aborted) onLost(error);
    if (error instanceof Throttled) return { asked: error.retryAfter, longest: BACKOFF.most };
    if (!dropped) [since, afterGap] = [undefined, true];
    const isRefused = ['Forbidden', 'NotFound'].includes(error.code);
    return { longest: isRefused ? BACKOFF.whileRefused : BACKOFF.most };
  }

  /** Not in the loop, whose variables would keep an error, and its dead connection, through the next watch. */
  function watchOnce(endTurn: () => void): Promise<Pause> {
    return new Promise((resolve) => {
      let openedAt: number | undefined;
      const onEnd = (error?: unknown): void => {
        resolve(error ? failed(error, openedAt !== undefined) : { longest: BACKOFF.most });
        if (openedAt === undefined) endTurn();
        else if (clock.now() - openedAt >= HEALTHY_AFTER) failures = 0;
      };
      const opening = api.watch(resource, {
        ...where,
        since,
        // Node keeps a list of timers for each distinct length, so these are whole seconds.
        lasts: options.lifetime ?? Math.ceil(jittered(lifetime / SECOND, Math.random())) * SECOND,
        onChange,
        onVersion: (version) => (since = version),
        onOpen(pinged) {
          endTurn();
          lifetime = pinged ? LIFETIME.pinged : LIFETIME.unpinged;
          openedAt = clock.now();
          onOpen(afterGap);
          afterGap = false;
        },
        onEnd,
      });
      opening.catch(onEnd);
    });
  }

  while (!signal.aborted) {
    const { asked = 0, longest } = await watchOnce(await takeTurn());
    const pause = backoff(failures++, BACKOFF.first, longest);
    await clock.sleep(asked + jittered(pause, phase), signal).catch(() => undefined);
  }
}

function jittered(time: number, phase: number): number {
  return time * (0.5 + phase / 2);
}
