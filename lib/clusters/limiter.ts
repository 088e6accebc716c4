import pLimit from 'p-limit';

export interface LimiterOptions {
  readonly concurrency: number;
  /** How long a task may show no sign of life before another starts beside it. */
  readonly patience: number;
  /** How many tasks may go on without a slot. */
  readonly maxStalled: number;
}

/** Runs a task when its turn comes. The task calls `alive` whenever it gets somewhere. */
export type Limiter = <T>(task: (alive: () => void) => Promise<T>) => Promise<T>;

/**
 * Bounded fan-out that hanging tasks cannot clog. Slots ration CPU and memory, and a task that is
 * only waiting on a silent server uses little of either, so it carries on without one.
 */
export function createLimiter({ concurrency, patience, maxStalled }: LimiterOptions): Limiter {
  const underWay = pLimit(concurrency + maxStalled);
  const active = pLimit(concurrency);
  const takeSlot = (): Promise<() => void> =>
    new Promise((granted) => void active(() => new Promise<void>((release) => granted(release))));

  return (task) =>
    underWay(async () => {
      const release = await takeSlot();
      const timer = setTimeout(release, patience);
      try {
        return await task(() => timer.refresh());
      } finally {
        clearTimeout(timer);
        release();
      }
    });
}
