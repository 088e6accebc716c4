import { z } from 'zod';
import { cronOf, nextFiring, openFrom, type Window } from '../util/cron.js';
import { UsageError } from '../util/errors.js';
import { parseSelector, type Selector } from '../util/selector.js';
import { DAY, MINUTE, SECOND } from '../util/time.js';
import { distinctNames, duration, parsedBy } from './fields.js';
import type { Problem } from './problems.js';
import { parseCron } from './schedule.js';

/** How many openings of a window are compared with the schedule. */
const TRIES = 400;
const HAS_OFFSET = /T.*(Z|[+-]\d\d:\d\d)$/;
const moment = z.union([z.iso.date(), z.iso.datetime({ offset: true, local: true })]);

export interface Wave {
  /** The selector, as it was written. */
  readonly name: string;
  readonly selector: Selector;
}

/** What holds back the rotations that can wait. An omitted key holds back nothing. */
export interface Rollout {
  readonly maxClusters?: number | undefined;
  /** The clusters that match none come last. */
  readonly waves?: readonly Wave[] | undefined;
  readonly soak?: number | undefined;
  readonly windows?: readonly Window[] | undefined;
  readonly freezeUntil?: number | undefined;
}

function parseMoment(given: string): string {
  const text = given.trim().replace(' ', 'T');
  if (moment.safeParse(text).success) return text.includes('T') ? text : `${text}T00:00:00`;
  throw new UsageError(
    `"${given}" is not a date or an instant; write it as 2027-01-04, or 2027-01-04T09:00:00Z`,
  );
}

const atLeastOne = 'is empty; add an entry, or remove the key';
const window = z.strictObject({
  cron: parsedBy((text) =>
    parseCron(text, 'write a cron expression such as "0 9 * * 1-4"'),
  ).describe('When it opens, in timeZone.'),
  duration: duration(MINUTE, 366 * DAY).describe('How long it stays open.'),
});

export const rolloutSchema = z
  .strictObject({
    maxClusters: z
      .int('must be a whole number')
      .min(1, 'must be at least 1')
      .optional()
      .describe('How many clusters may start a rotation that is not urgent in one sweep.'),
    waves: z
      .array(parsedBy((name) => ({ name, selector: parseSelector(name) })))
      .min(1, atLeastOne)
      .superRefine(distinctNames('wave'))
      .optional()
      .describe('Label selectors for clusters, in order. The other clusters come last.'),
    soak: duration(0)
      .optional()
      .describe('How long a wave must have had its new certificate before the next starts.'),
    windows: z
      .array(window)
      .min(1, atLeastOne)
      .optional()
      .describe('When a rotation that is not urgent may start. Default: at any time.'),
    freezeUntil: parsedBy(parseMoment)
      .optional()
      .describe('None starts before this instant, or the beginning of this day in timeZone.'),
  })
  .refine(({ waves, soak }) => waves !== undefined || soak === undefined, {
    path: ['soak'],
    error: 'is the time between waves; add waves, or remove it',
  });

export function resolveRollout(given: z.output<typeof rolloutSchema>, timeZone: string): Rollout {
  const { windows, freezeUntil: end } = given;
  const local = (text: string): number | undefined => cronOf(text, timeZone).getOnce()?.getTime();
  return {
    ...given,
    windows: windows?.map((each) => ({ ...each, timeZone })),
    freezeUntil:
      end === undefined ? undefined : HAS_OFFSET.test(end) ? Date.parse(end) : local(end),
  };
}

/** Only a sweep starts a rotation, so a window between sweeps is never open to one. */
export function missedWindows({ windows = [] }: Rollout, schedule: string, now: number): Problem[] {
  function isEverSwept(each: Window): boolean {
    for (let tries = 0, time = now; tries < TRIES && time < Infinity; tries++) {
      const sweep = nextFiring(schedule, each.timeZone, time - SECOND);
      time = openFrom(each, sweep);
      if (time === sweep) return true;
    }
    return false;
  }
  const message = `no sweep of the schedule "${schedule}" falls in this window; move or lengthen it`;
  return windows.flatMap((each, index) =>
    isEverSwept(each) ? [] : { path: ['rollout', 'windows', index], message },
  );
}
