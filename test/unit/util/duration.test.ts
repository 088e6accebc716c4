import fc from 'fast-check';
import { expect, it } from 'vitest';
import { formatDuration, parseDuration } from '../../../lib/util/time.js';

it.each([
  ['90d', 7_776_000_000],
  ['2160h', 7_776_000_000],
  ['2160h0m0s', 7_776_000_000],
  ['1h30m', 5_400_000],
  ['1h 30m', 5_400_000],
  ['1.5h', 5_400_000],
  ['500ms', 500],
  ['0s', 0],
])('reads %s', (text, milliseconds) => expect(parseDuration(text)).toBe(milliseconds));

it.each(['', 'd', '-5m', '1y', '3M', '1h30', '90 days', '1,5h', '999999999d'])(
  'refuses "%s"',
  (text) => {
    expect(() => parseDuration(text)).toThrow(/not a duration|too long/);
  },
);

it('suggests units for a bare number', () => expect(() => parseDuration('90')).toThrow('90d'));

it('reads back whatever it formats', () => {
  fc.assert(
    fc.property(
      fc.integer({ min: 0, max: 1e13 }),
      (time) => parseDuration(formatDuration(time)) === time,
    ),
    { seed: 1 },
  );
});
