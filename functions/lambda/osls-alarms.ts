// The alarms follow the schedule and the lifetimes. One that counts periods in a row needs a sweep in each.

import { lead } from '../../lib/certificates/plan/facts/renewal.js';
import type { Config } from '../../lib/config/config.js';
import { longestGapIn } from '../../lib/util/cron.js';
import { UsageError } from '../../lib/util/errors.js';
import { SECOND } from '../../lib/util/time.js';

const SECONDS_IN: Readonly<Record<string, number>> = { minute: 60, hour: 3600, day: 86_400 };
/** The furthest that CloudWatch lets an alarm look back. */
const WEEK = 7 * 86_400;
const SHORTEST = { period: 300, silence: 1800, unknown: 3600 };

export type Alarm = 'FailuresAlarm' | 'UnreachedAlarm' | 'UnknownAlarm' | 'SilenceAlarm';

interface Periods {
  readonly alarm: Alarm;
  readonly Period: number;
  readonly EvaluationPeriods: number;
}

/** With 0 for `silenceSeconds`, that follows the schedule too. */
export function alarmPeriods(schedule: string, silenceSeconds: number): Periods[] {
  const gap = Math.min(longestGap(schedule), WEEK);
  const silence = silenceSeconds || Math.min(Math.max(2 * gap, SHORTEST.silence), WEEK);
  if ((silence <= gap && silence < WEEK) || silence > WEEK || silence % 60 !== 0)
    throw new UsageError(
      `the parameter silenceSeconds must be a multiple of 60, above the ${gap} s between sweeps and at most ${WEEK}`,
    );
  const Period = Math.max(gap, SHORTEST.period);
  const most = Math.floor(WEEK / Period);
  return [
    { alarm: 'FailuresAlarm', Period, EvaluationPeriods: Math.min(2, most) },
    { alarm: 'UnreachedAlarm', Period, EvaluationPeriods: Math.min(3, most) },
    { alarm: 'UnknownAlarm', Period, EvaluationPeriods: Math.ceil(SHORTEST.unknown / Period) },
    { alarm: 'SilenceAlarm', Period: silence, EvaluationPeriods: 1 },
  ];
}

/** In seconds. A leaf that is renewed when it is due never comes this close to its end. */
export function expiryThreshold({ certificates, discovery }: Config): number {
  const windows = [...certificates, ...(discovery ? [discovery.template] : [])]
    .filter(({ mode }) => mode === 'manage')
    .map(({ duration, renewBefore }) => lead(renewBefore, duration) / SECOND);
  return Math.floor(Math.min(WEEK, ...windows.map((window) => window / 2)));
}

/** In seconds. */
export function longestGap(schedule: string): number {
  const [, count, unit = ''] = /^rate\(([1-9]\d*) (minute|hour|day)s?\)$/.exec(schedule) ?? [];
  if (count) return Number(count) * (SECONDS_IN[unit] ?? 0);
  const fields = /^cron\((\S+(?: \S+){5})\)$/.exec(schedule)?.[1];
  try {
    // EventBridge has a year and no seconds, and counts Sunday as 1.
    if (fields)
      return (
        longestGapIn(`0 ${fields.replaceAll('?', '*')}`, { alternativeWeekdays: true }) / SECOND
      );
  } catch {
    // The message below shows the forms, which says more than the parser's would.
  }
  throw new UsageError(
    `the parameter schedule must be like rate(5 minutes) or cron(0/5 * * * ? *), not "${schedule}"`,
  );
}
