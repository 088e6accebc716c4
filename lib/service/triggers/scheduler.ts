import pLimit from 'p-limit';
import type { Batch } from '../../sweep/sweep.js';
import { endsWithin } from '../../util/async.js';
import { cronOf } from '../../util/cron.js';
import { describeFailure } from '../../util/errors.js';
import { type Clock, MINUTE, SECOND } from '../../util/time.js';
import type { Service } from '../service.js';
import { scheduledSweep, type SweepReport } from './scheduled-sweep.js';

/** A timer can fire just before the time that the clock shows. */
const WAKE_MARGIN = 50;
/** So that a `resumeAt` that stays in the past cannot make a busy loop. */
const LEAST_PAUSE = SECOND;
/** Clusters that come due during a wake-up share the next, but wait no longer than this for it. */
const MAX_BATCH_WAIT = SECOND;
/** Pods are not watched, so nothing tells when one has started. */
const WHILE_STARTING = 10 * SECOND;
const RETRY = { first: 5 * SECOND, times: 6 };

/** Runs one sweep at a time, and beside it one wake-up at a time for each cluster. */
export interface Scheduler {
  /** Follows the schedule, if there is one, beginning with a sweep now. */
  start(): void;
  /** Sweeps the fleet, or joins the sweep that is under way. */
  sweep(): Promise<SweepReport>;
  /** Sweeps the fleet as the schedule does: a failure is logged. */
  tick(): void;
  /** Reconciles one cluster, soon or at that time. */
  wake(cluster: string, at?: number): void;
  /** Starts nothing more, and resolves when what is under way has ended. */
  stop(): Promise<void>;
  /** When each cluster is to be woken. After `stop`, that is left to a successor. */
  wakeUps(): ReadonlyMap<string, number>;
}

export interface SchedulerOptions {
  /** Hears of the sweeps of the whole fleet, and not of wake-ups. */
  readonly onSwept: (report: SweepReport) => Promise<void>;
  /** Cancels the work under way. */
  readonly signal?: AbortSignal;
}

export function createScheduler(
  service: Service,
  { onSwept, signal }: SchedulerOptions,
): Scheduler {
  const { config, clock, log } = service;
  const inTurn = pLimit(1);
  const wakeUps = new Set<Promise<void>>();
  const timers = createWakeUpTimers(clock, () => {
    void inTurn(() => {
      const work: Promise<void> = wakeUp().finally(() => wakeUps.delete(work));
      wakeUps.add(work);
      return endsWithin(work, MAX_BATCH_WAIT);
    });
  });
  const inProgress = new Set<string>();
  /** Clusters that came due while they were awake. */
  const requeued = new Set<string>();
  const cron = config.schedule === undefined ? undefined : cronOf(config.schedule, config.timeZone);
  const retries = new Map<string, number>();
  let sweeping: Promise<SweepReport> | undefined;

  function sweep(): Promise<SweepReport> {
    return (sweeping ??= scheduledSweep(service, { signal })
      .then(async (report) => {
        await onSwept(report);
        return report;
      })
      .finally(() => (sweeping = undefined)));
  }

  function tick(): void {
    if (sweeping) log.warn('a sweep is skipped, because the one before it is still running');
    else
      sweep().catch((error: unknown) => log.error(`the sweep failed: ${describeFailure(error)}`));
  }

  async function wakeUp(): Promise<void> {
    const due = new Set<string>();
    for (const name of timers.takeDue()) (inProgress.has(name) ? requeued : due).add(name);
    if (due.size === 0) return;
    for (const name of due) inProgress.add(name);

    const missed = new Set<string>();
    function onBatch({ cluster, results, complete }: Batch): void {
      if (results.some(({ state, reason }) => state === 'Unreachable' || reason === 'Cancelled'))
        missed.add(cluster);
      if (complete && due.delete(cluster)) finishWakeUp(cluster, missed.has(cluster));
    }
    let failed = false;
    try {
      const clusters = (await service.clusters()).filter(({ name }) => due.has(name));
      await scheduledSweep(service, { clusters, signal, onBatch });
    } catch (error) {
      failed = true;
      log.error(`the wake-up failed: ${describeFailure(error)}`);
    }
    for (const name of due) finishWakeUp(name, failed);
  }

  function finishWakeUp(name: string, missed: boolean): void {
    inProgress.delete(name);
    if (requeued.delete(name)) timers.set(name, clock.now());
    const tries = retries.get(name) ?? 0;
    retries.delete(name);
    if (!missed || tries === RETRY.times) return;
    retries.set(name, tries + 1);
    timers.set(name, clock.now() + RETRY.first * 2 ** tries);
  }

  service.listen((results) => {
    for (const { cluster, reason, resumeAt, revisitAt } of results) {
      if (reason === 'Starting') timers.set(cluster, clock.now() + WHILE_STARTING);
      for (const at of [resumeAt, revisitAt])
        if (at !== undefined)
          timers.set(cluster, Math.max(at + WAKE_MARGIN, clock.now() + LEAST_PAUSE));
    }
  });

  return {
    start() {
      if (!cron) return;
      cron.schedule(tick);
      const { schedule, timeZone } = config;
      log.info({ schedule, timeZone, next: cron.nextRun()?.toISOString() }, 'scheduled');
      tick();
    },
    sweep,
    tick,
    wakeUps: () => timers.times,
    wake: (cluster, at = clock.now()) => timers.set(cluster, at),
    async stop() {
      cron?.stop();
      timers.stop();
      await Promise.allSettled([sweeping, ...wakeUps]);
    },
  };
}

/** Timers overflow at 25 days, and stand still while a machine is suspended. */
const LONGEST_TIMER = 10 * MINUTE;

/** The earliest time that each name has asked for, on one timer. */
export interface WakeUpTimers {
  set(name: string, at: number): void;
  /** Clears and gives the names whose time has come. There is no second ring before this. */
  takeDue(): Set<string>;
  /** Nothing comes due after this, but times are still noted. */
  stop(): void;
  readonly times: ReadonlyMap<string, number>;
}

function createWakeUpTimers(clock: Clock, onDue: () => void): WakeUpTimers {
  const times = new Map<string, number>();
  let timer: NodeJS.Timeout | undefined;
  let armedFor = Infinity;
  let stopped = false;

  function arm(at: number): void {
    if (stopped || at >= armedFor) return;
    armedFor = at;
    clearTimeout(timer);
    const delay = Math.min(Math.max(at - clock.now(), 0), LONGEST_TIMER);
    timer = setTimeout(() => {
      armedFor = -Infinity;
      onDue();
    }, delay);
  }

  return {
    set(name, at) {
      times.set(name, Math.min(at, times.get(name) ?? at));
      arm(at);
    },
    takeDue() {
      const due = new Set<string>();
      if (stopped) return due;
      let next = Infinity;
      for (const [name, at] of times) {
        if (at <= clock.now()) due.add(name);
        else next = Math.min(next, at);
      }
      for (const name of due) times.delete(name);
      armedFor = Infinity;
      arm(next);
      return due;
    },
    stop() {
      stopped = true;
      clearTimeout(timer);
    },
    times,
  };
}
