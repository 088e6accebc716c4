import pLimit from 'p-limit';
import { cronOf } from '../../config/schedule.js';
import { messageOf } from '../../util/errors.js';
import { SECOND } from '../../util/time.js';
import type { Service } from '../service.js';
import { createAlarms } from './alarms.js';
import { scheduledSweep, type SweepReport } from './scheduled-sweep.js';

/** A timer can fire just before the time that the clock shows. */
const WAKE_MARGIN = 50;
/** So that a `resumeAt` that stays in the past cannot make a busy loop. */
const LEAST_PAUSE = SECOND;
const RETRY = { first: 5 * SECOND, times: 6 };

/** Runs sweeps and wake-ups, one at a time. */
export interface Scheduler {
  /** Follows the schedule, if there is one, beginning with a sweep now. */
  start(): void;
  /** Sweeps the fleet, or joins the sweep that is under way. */
  sweep(): Promise<SweepReport>;
  /** Reconciles one cluster, soon or at that time. */
  wake(cluster: string, at?: number): void;
  /** Starts nothing more, and resolves when what is under way has ended. */
  stop(): Promise<void>;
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
  const alarms = createAlarms(clock, () => void inTurn(wakeUp));
  const cron = config.schedule === undefined ? undefined : cronOf(config.schedule, config.timeZone);
  const retries = new Map<string, number>();
  let sweeping: Promise<SweepReport> | undefined;

  function sweep(): Promise<SweepReport> {
    return (sweeping ??= inTurn(async () => {
      const report = await scheduledSweep(service, { signal });
      await onSwept(report);
      return report;
    }).finally(() => (sweeping = undefined)));
  }

  function tick(): void {
    if (sweeping) log.warn('a sweep is skipped, because the one before it is still running');
    else sweep().catch((error: unknown) => log.error(`the sweep failed: ${messageOf(error)}`));
  }

  async function wakeUp(): Promise<void> {
    const due = alarms.takeDue();
    if (due.size === 0) return;
    let missed = due;
    try {
      const clusters = (await service.clusters()).filter(({ name }) => due.has(name));
      const { results, unreached } = await scheduledSweep(service, { clusters, signal });
      const failed = results.filter(({ state }) => state === 'Unreachable');
      missed = new Set([...unreached, ...failed.map(({ cluster }) => cluster)]);
    } catch (error) {
      log.error(`the wake-up failed: ${messageOf(error)}`);
    }
    for (const name of due) {
      const tries = retries.get(name) ?? 0;
      retries.delete(name);
      if (!missed.has(name) || tries === RETRY.times) continue;
      retries.set(name, tries + 1);
      alarms.set(name, clock.now() + RETRY.first * 2 ** tries);
    }
  }

  service.listen((results) => {
    for (const { cluster, resumeAt } of results) {
      if (resumeAt !== undefined)
        alarms.set(cluster, Math.max(resumeAt + WAKE_MARGIN, clock.now() + LEAST_PAUSE));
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
    wake: (cluster, at = clock.now()) => alarms.set(cluster, at),
    async stop() {
      cron?.stop();
      alarms.stop();
      await inTurn(() => undefined);
    },
  };
}
