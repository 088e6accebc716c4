// Whether a schedule keeps up with the lifetimes of the certificates.
import { lead } from '../certificates/plan/facts/renewal.js';
import { ALL } from '../certificates/sources/names.js';
import { longestGapIn } from '../util/cron.js';
import { DAY, MINUTE, parseDuration, roughly } from '../util/time.js';
import type { Config } from './config.js';
import type { Problem } from './problems.js';
import { parseCron } from './schedule.js';

/** The longest time between two runs of a CronJob with this schedule. */
export function intervalOf(schedule: string): number {
  const every = /^@every (\S+)$/.exec(schedule.trim())?.[1];
  if (every) return parseDuration(every);
  const hint = 'give --schedule a cron expression such as "*/5 * * * *"';
  return longestGapIn(parseCron(schedule.replace(/^\s*(CRON_)?TZ=\S+/, ''), hint));
}

/**
 * Why sweeps that are `gap` apart would let a certificate expire, if they would. `runs` of them must
 * fall between its being due and its end: one, where a run stays for the steps that follow.
 */
export function outpaced(
  { certificates, discovery }: Pick<Config, 'certificates' | 'discovery'>,
  gap: number,
  runs = 1,
): string | undefined {
  const windows = [...certificates, ...(discovery ? [discovery.template] : [])]
    .filter(({ mode }) => mode === 'manage')
    .map(({ name, duration, renewBefore }) => ({ name, window: lead(renewBefore, duration) }));
  const [first] = windows.sort((a, b) => a.window - b.window);
  if (!first || first.window >= runs * gap) return undefined;
  const whose = first.name === ALL ? 'what discovery finds' : `"${first.name}"`;
  return `cannot keep up: up to ${roughly(gap)} pass between sweeps, and ${whose} is due only ${roughly(first.window)} before it expires. Sweep at least every ${roughly(first.window / runs)}, or lengthen duration or renewBefore`;
}

/** `serve` wakes for a renewal, and leaves to its sweeps the retry of one that fails. */
export function missedRenewals(config: Config, schedule: string): Problem[] {
  const gap = longestGapIn(schedule);
  // One that skips a year is another way to say off.
  const cause = gap > 5 * MINUTE && gap < 365 * DAY && outpaced(config, gap);
  return cause ? [{ path: ['schedule'], message: `"${schedule}" ${cause}` }] : [];
}
