import { z } from 'zod';
import { cronOf } from '../util/cron.js';
import { messageOf, UsageError } from '../util/errors.js';
import { DAY, MINUTE, SECOND } from '../util/time.js';
import { duration, parsedBy } from './fields.js';

const EVERY_FIVE_MINUTES = '*/5 * * * *';
const CRON_HINT = `write a cron expression such as "${EVERY_FIVE_MINUTES}", or off`;

export function parseCron(text: string, hint: string): string {
  const expression = text.trim().replace(/\s+/g, ' ');
  if (/^(CRON_)?TZ=/.test(expression))
    throw new UsageError('a time zone does not belong in the schedule; give it as timeZone');
  // croner would take a date to mean "once".
  if (!/^@\w+$|^[^\s:]+( [^\s:]+){4,5}$/.test(expression))
    throw new UsageError(`"${text}" does not have 5 fields, or 6 with seconds; ${hint}`);
  let next: Date | null;
  try {
    next = cronOf(expression, 'UTC').nextRun();
  } catch (error) {
    const cause = messageOf(error).replace(/^CronPattern: |\.$/g, '');
    throw new UsageError(`"${text}" is not a schedule (${cause}); ${hint}`);
  }
  if (!next) throw new UsageError(`"${text}" names a date that never comes`);
  return expression;
}

function parseSchedule(text: string): string {
  return text.trim().toLowerCase() === 'off' ? 'off' : parseCron(text, CRON_HINT);
}

function parseTimeZone(timeZone: string): string {
  try {
    return new Intl.DateTimeFormat('en', { timeZone }).resolvedOptions().timeZone;
  } catch {
    throw new UsageError(`"${timeZone}" is not a time zone; write a name such as Europe/Berlin`);
  }
}

/** The address is never quoted, since it may hold a password. */
function parsePushgateway(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.search || url.hash)
    throw new UsageError('must be an address such as http://pushgateway:9091, with no query');
  if (url.pathname.includes('/metrics/job'))
    throw new UsageError('must end before /metrics/job, which certrotor adds');
  return url.href.replace(/\/+$/, '');
}

export const scheduleKeys = {
  // Tools that read YAML 1.1, Helm among them, turn a bare `off` into false.
  schedule: z
    .preprocess(
      (value) => (value === false ? 'off' : value),
      parsedBy(parseSchedule, z.string(CRON_HINT)),
    )
    .optional()
    .describe(
      'When `serve` sweeps the fleet: a cron expression, or off. Default: every 5 minutes.',
    ),
  timeZone: parsedBy(parseTimeZone)
    .optional()
    .describe(
      'The time zone of the schedule, and of the windows and freeze of rollout. Default: UTC.',
    ),
  sweepTimeout: duration(SECOND, DAY)
    .optional()
    .describe('The deadline of a sweep under `serve`. Default: 4m.'),
  metrics: z
    .strictObject({
      pushgateway: parsedBy(parsePushgateway)
        .optional()
        .describe('A Prometheus Pushgateway that is sent the metrics of each sweep.'),
    })
    .nullish()
    .describe('Where metrics go.'),
};

export interface ScheduleConfig {
  /** A cron expression. Undefined when it is off. */
  readonly schedule?: string;
  readonly timeZone: string;
  readonly sweepTimeout: number;
  readonly metrics: { readonly pushgateway?: string };
}

export function resolveSchedule(file: z.output<z.ZodObject<typeof scheduleKeys>>): ScheduleConfig {
  const { schedule = EVERY_FIVE_MINUTES, timeZone = 'UTC', sweepTimeout = 4 * MINUTE } = file;
  return {
    schedule: schedule === 'off' ? undefined : schedule,
    timeZone,
    sweepTimeout,
    metrics: file.metrics ?? {},
  };
}
