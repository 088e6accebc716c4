import { expect, test } from 'vitest';
import { parseConfig } from '../../../lib/config/load.js';
import { openFrom } from '../../../lib/util/cron.js';
import { timestamp } from '../../../lib/util/time.js';

const load = (rollout: string, more = '') =>
  parseConfig(`rollout: ${rollout}\ndiscovery: {}\ntimeZone: Europe/Berlin\n${more}`, 'f').rollout!;

test.each([
  ['2027-01-04', '2027-01-03T23:00:00Z'],
  ['2027-07-04', '2027-07-03T22:00:00Z'],
  ['2027-01-04 09:00', '2027-01-04T08:00:00Z'],
  ['2027-01-04T09:00:00Z', '2027-01-04T09:00:00Z'],
  ['2027-01-04T09:00:00-05:00', '2027-01-04T14:00:00Z'],
  ['2020-01-04', '2020-01-03T23:00:00Z'],
])('a freeze until %s in Berlin ends at %s', (given, end) => {
  expect(timestamp(load(`{freezeUntil: ${given}}`).freezeUntil!)).toBe(end);
});

// In 2027 Berlin's clocks skip 02:00 to 03:00 on 28 March, and repeat it on 31 October.
test.each([
  ['0 9 * * *', '03-27T09:30', '03-28T07:00'],
  ['0 9 * * *', '03-28T07:59', '03-28T07:59'],
  ['0 9 * * *', '03-28T08:00', '03-29T07:00'],
  ['0 9 * * *', '10-31T07:30', '10-31T08:00'],
  ['30 2 * * *', '03-28T00:00', '03-28T01:00'],
  ['30 2 * * *', '03-28T01:59', '03-28T01:59'],
  ['30 2 * * *', '10-31T01:29', '10-31T01:29'],
  ['30 2 * * *', '10-31T01:45', '11-01T01:30'],
])('an hour from "%s" in Berlin, asked at %s UTC, is open at %s', (cron, asked, open) => {
  const [window] = load(`{windows: [{cron: "${cron}", duration: 1h}]}`).windows!;
  expect(timestamp(openFrom(window!, Date.parse(`2027-${asked}Z`)))).toBe(`2027-${open}:00Z`);
});

const NINE = '{windows: [{cron: "0 9 * * 1-4", duration: 1h}]}';

test.each([
  ['{windows: [{cron: "0 9 30 2 *", duration: 1h}]}', '', 'never comes'],
  ['{windows: [{cron: "0 9 * * *", duration: 0s}]}', '', 'too short'],
  ['{windows: [{cron: "0 9 * * *"}]}', '', 'duration: is required'],
  ['{windows: []}', '', 'is empty'],
  [NINE, 'schedule: 0 3 * * *', 'windows[0]: no sweep'],
  [NINE, 'schedule: 30 9 * * 5', 'windows[0]: no sweep'],
  ['{freezeUntil: 2027-02-30}', '', 'not a date'],
  ['{freezeUntil: 04/01/2027}', '', '2027-01-04'],
  ['{soak: 1h}', '', 'add waves'],
  ['{waves: [a=b, a=b]}', '', 'earlier wave'],
  ['{wave: [a=b]}', '', '"waves"'],
])('rollout: %s %s is refused', (rollout, more, words) => {
  expect(() => load(rollout, more)).toThrow(words);
  expect(() => load(rollout, more)).toThrow(/^f:1:\d+: rollout/);
});

test.each(['0 9 * * *', '59 9 1 * *', 'off'])('a window goes with the schedule %s', (schedule) => {
  expect(load(NINE, `schedule: ${schedule}`).windows).toHaveLength(1);
});
