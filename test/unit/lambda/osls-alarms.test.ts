import { expect, test } from 'vitest';
import { alarmPeriods } from '../../../functions/lambda/osls-alarms.js';

const [HOUR, DAY] = [3600, 86_400];

test.each([
  ['rate(1 minute)', 300, 1800],
  ['rate(5 minutes)', 300, 1800],
  ['rate(20 minutes)', 1200, 2400],
  ['rate(1 day)', DAY, 2 * DAY],
  ['cron(0/10 * * * ? *)', 600, 1800],
  ['cron(0 0,20 * * ? *)', 20 * HOUR, 40 * HOUR],
  ['cron(30 6,9 * * ? *)', 21 * HOUR, 42 * HOUR],
  // From Friday at five to Monday at nine.
  ['cron(0 9-17 ? * MON-FRI *)', 64 * HOUR, 128 * HOUR],
  ['cron(0 9-17 ? * 2-6 *)', 64 * HOUR, 128 * HOUR],
  ['cron(0 0 ? * 1,7 *)', 6 * DAY, 7 * DAY],
  // No alarm looks back further than a week.
  ['cron(0 0 L * ? *)', 7 * DAY, 7 * DAY],
])('%s has periods of %i s, and is silent after %i s', (schedule, period, silence) => {
  const alarms = alarmPeriods(schedule, 0);
  expect(alarms.map(({ Period }) => Period)).toEqual([period, period, period, silence]);
  for (const { Period, EvaluationPeriods } of alarms)
    expect(Period * EvaluationPeriods).toBeLessThanOrEqual(7 * DAY);
});

test('a silence that is given is kept', () => {
  expect(alarmPeriods('rate(5 minutes)', 600)).toEqual([
    { alarm: 'FailuresAlarm', Period: 300, EvaluationPeriods: 2 },
    { alarm: 'UnreachedAlarm', Period: 300, EvaluationPeriods: 3 },
    { alarm: 'UnknownAlarm', Period: 300, EvaluationPeriods: 12 },
    { alarm: 'SilenceAlarm', Period: 600, EvaluationPeriods: 1 },
  ]);
});

test.each([
  ['rate(1 hour)', 1800, 'above the 3600 s between sweeps'],
  ['rate(5 minutes)', 1000, 'a multiple of 60'],
  ['*/5 * * * *', 0, 'must be like rate(5 minutes)'],
  ['cron(0 25 * * ? *)', 0, 'must be like rate(5 minutes)'],
])('%s with a silence of %i is refused', (schedule, silence, cause) => {
  expect(() => alarmPeriods(schedule, silence)).toThrow(cause);
});
