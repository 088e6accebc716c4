import pLimit from 'p-limit';
import { SECOND } from '../util/time.js';

export const STALLING = { stallAfter: SECOND, maxStalled: 128, paced: true };

export interface LimiterOptions {
  readonly concurrency: number;
  /** How long a task may show no sign of life before another starts beside it. */
  readonly stallAfter: number;
  /** How many tasks of one queue may go on without a permit. */
  readonly maxStalled: number;
  /**
   * A queue starts one task in each turn of the event loop. A busy process has few turns, so it ends
   * tasks before it starts more, and does not pile them up while its own delays make them seem silent.
   */
  readonly paced?: boolean;
}

export interface Turn {
  /** For the task to call whenever it gets somewhere. */
  readonly reportProgress: () => void;
  /** Gives up the permit while the task waits for others, which may need it. */
  readonly withoutPermit: <T>(wait: () => Promise<T>) => Promise<T>;
}

/** Runs a task when its turn comes. */
export type Queue = <T>(task: (turn: Turn) => Promise<T>) => Promise<T>;

export interface Limiter {
  /** Queues take turns, so a long one does not hold up a short one. */
  queue(): Queue;
}

interface Permit {
  renew(): void;
  release(): void;
}

/**
 * Bounded fan-out that hanging tasks cannot clog. Permits ration CPU and memory, and a task that is
 * only waiting on a silent server uses little of either, so it carries on without one.
 */
export function createLimiter(options: LimiterOptions): Limiter {
  const { concurrency, stallAfter, maxStalled, paced } = options;
  const permits = pLimit(concurrency);

  function takePermit(): Promise<Permit> {
    return new Promise((grant) => {
      const hold = (giveBack: () => void): void => {
        const timer = setTimeout(giveBack, stallAfter);
        grant({
          renew: () => timer.refresh(),
          release() {
            clearTimeout(timer);
            giveBack();
          },
        });
      };
      void permits(() => new Promise<void>(hold));
    });
  }

  function admit(): Promise<Permit> {
    return paced ? new Promise((resume) => setImmediate(resume)).then(takePermit) : takePermit();
  }

  async function runWith<T>(first: Permit, task: (turn: Turn) => Promise<T>): Promise<T> {
    let permit = first;
    let waits = 0;
    const withoutPermit: Turn['withoutPermit'] = async (wait) => {
      waits++;
      permit.release();
      try {
        return await wait();
      } finally {
        if (waits === 1) permit = await takePermit();
        // Another wait may have begun meanwhile.
        if (--waits > 0) permit.release();
      }
    };
    try {
      return await task({ reportProgress: () => permit.renew(), withoutPermit });
    } finally {
      permit.release();
    }
  }

  return {
    queue() {
      const inFlight = pLimit(concurrency + maxStalled);
      const nextInLine = pLimit(1);
      return (task) => inFlight(async () => runWith(await nextInLine(admit), task));
    },
  };
}

/** One turn for all who ask while it is awaited or held. It ends when each has called what it got. */
export function sharedTurn(queue: Queue): () => Promise<() => void> {
  let holders = 0;
  let turn: Promise<() => void> | undefined;
  const enqueue = (): Promise<() => void> =>
    new Promise((grant) => {
      void queue(
        ({ reportProgress }) =>
          new Promise<void>((end) =>
            grant(() => {
              reportProgress();
              if (--holders > 0) return;
              turn = undefined;
              end();
            }),
          ),
      );
    });
  return () => {
    holders++;
    return (turn ??= enqueue());
  };
}
