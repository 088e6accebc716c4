import { Cron, type CronOptions } from 'croner';
import { DAY, MINUTE, SECOND } from './time.js';

const MANY_DAYS = 400;

/** It opens whenever its expression fires. The duration is elapsed time, whatever the clocks do. */
export interface Window {
  readonly cron: string;
  readonly timeZone: string;
  readonly duration: number;
}

/** `0/10`, as Kubernetes and EventBridge write "from 0, every 10", needs `sloppyRanges`. */
export function cronOf(expression: string, timezone: string): Cron {
  // A zone's name makes croner load ICU's data, which takes several MiB.
  const zone = timezone === 'UTC' ? { utcOffset: 0 } : { timezone };
  return new Cron(expression, { ...zone, sloppyRanges: true });
}

/** The first time after this one, or Infinity. */
export function nextFiring(expression: string, timeZone: string, time: number): number {
  return cronOf(expression, timeZone).nextRun(new Date(time))?.getTime() ?? Infinity;
}

/** The first moment from `time` on at which it is open. */
export function openFrom({ cron, timeZone, duration }: Window, time: number): number {
  return Math.max(time, nextFiring(cron, timeZone, time - duration));
}

/** The longest time from one firing to the next, in UTC. Infinity if there is no next. */
export function longestGapIn(expression: string, dialect: CronOptions = {}): number {
  const runs = (pattern: string, count: number, after?: Date): number[] =>
    new Cron(pattern, { utcOffset: 0, sloppyRanges: true, ...dialect })
      .nextRuns(count, after)
      .map((date) => date.getTime());
  const fields = expression.split(' ');
  if (fields.length === 1) return Math.max(...gapsOf(runs(expression, MANY_DAYS)));

  // Each day that runs has the same times, so one day and the gaps between days tell all.
  const [minute, hour, ...days] = fields.length === 5 ? fields : fields.slice(1);
  const times = runs(`0 ${minute} ${hour} * * *`, DAY / MINUTE, new Date(-SECOND)).filter(
    (time) => time < DAY,
  );
  const span = (times.at(-1) ?? 0) - (times[0] ?? 0);
  const dates = runs(`0 0 0 ${days.join(' ')}`, MANY_DAYS);
  if (dates.length < 2) return Infinity;
  return Math.max(...gapsOf(times), ...gapsOf(dates).map((gap) => gap - span));
}

function gapsOf(times: readonly number[]): number[] {
  return times.slice(1).map((time, index) => time - (times[index] ?? time));
}
