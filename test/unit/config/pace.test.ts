import { describe, expect, it } from 'vitest';
import { parseConfig } from '../../../lib/config/load.js';
import { intervalOf, outpaced } from '../../../lib/config/pace.js';
import { longestGapIn } from '../../../lib/util/cron.js';
import { DAY, HOUR, MINUTE } from '../../../lib/util/time.js';

const shop = { name: 'shop', secret: 'shop/tls', service: 'shop/hook' };
const load = (settings: object, rest: object = {}) =>
  parseConfig(JSON.stringify({ certificates: [{ ...shop, ...settings }], ...rest }), 'c.yaml');

it.for<[string, number]>([
  ['* * * * *', MINUTE],
  ['*/5 * * * *', 5 * MINUTE],
  ['*/7 * * * *', 7 * MINUTE],
  ['0,10 * * * *', 50 * MINUTE],
  ['30 */5 * * * *', 5 * MINUTE],
  ['0 0 * * *', DAY],
  ['0 9-17 * * *', 16 * HOUR],
  ['0 9-17 * * 1-5', 2 * DAY + 16 * HOUR],
  ['0 0 31 * *', 61 * DAY],
  ['@hourly', HOUR],
  ['@monthly', 31 * DAY],
  ['0 0 30 2 *', Infinity],
])('the longest gap in "%s" is %d ms', ([expression, gap]) => {
  expect(longestGapIn(expression)).toBe(gap);
});

describe("a CronJob's schedule", () => {
  it.for<[string, number]>([
    ['@every 1h30m', 90 * MINUTE],
    ['  */10   * * * * ', 10 * MINUTE],
    ['CRON_TZ=Europe/Berlin 0 * * * *', HOUR],
    ['TZ=UTC @daily', DAY],
  ])('"%s" has an interval of %d ms', ([schedule, interval]) => {
    expect(intervalOf(schedule)).toBe(interval);
  });

  it('that is none is refused by the name of its flag', () => {
    expect(() => intervalOf('5m')).toThrow('give --schedule a cron expression');
  });
});

describe('sweeps', () => {
  const SHORT = { duration: '1h', renewBefore: '20m' };

  it.for<[number, number, boolean]>([
    [20, 1, false],
    [21, 1, true],
    [10, 2, false],
    [11, 2, true],
  ])(
    '%i minutes apart, of which %i must fall within 20, are too slow: %s',
    ([minutes, runs, isSlow]) => {
      expect(outpaced(load(SHORT), minutes * MINUTE, runs) !== undefined).toBe(isSlow);
    },
  );

  it('that are too slow are told which certificate needs how many', () => {
    const cart = { name: 'cart', secret: 'cart/tls', service: 'cart/hook', ...SHORT };
    expect(outpaced(load({}, { certificates: [shop, cart] }), HOUR, 2)).toMatch(
      /60m pass between sweeps, and "cart" is due only 20m before .* at least every 10m/,
    );
  });

  it('must keep up with what discovery manages, and with nothing that is only monitored', () => {
    const under = (mode: string) =>
      outpaced(load({ mode: 'monitor' }, { defaults: SHORT, discovery: { mode } }), HOUR);
    expect(under('manage')).toContain('what discovery finds');
    expect(under('monitor')).toBeUndefined();
  });

  it('that cannot keep up are refused with the file', () => {
    expect(() => load(SHORT, { schedule: '@hourly' })).toThrow(
      /schedule.*"@hourly" cannot keep up/,
    );
  });

  it.for(['*/5 * * * *', '0 0 29 2 *', 'off'])(
    'on "%s" are accepted for a leaf of 10m',
    (schedule) => {
      expect(load({ duration: '10m' }, { schedule }).certificates[0]?.duration).toBe(10 * MINUTE);
    },
  );
});

describe('renewBefore', () => {
  it.for<[string, number]>([
    ['10m', 0.5],
    ['20m', 0.5],
    ['25m', 0.4],
    ['31m', 0.33],
    ['365d', 0.33],
  ])('of a leaf of %s is %d of that by default', ([duration, fraction]) => {
    expect(load({ duration }).certificates[0]?.renewBefore).toEqual({ fraction });
  });

  it('stays as it is given, however short the leaf', () => {
    const [spec] = load({ duration: '20m', renewBefore: '40%' }).certificates;
    expect(spec?.renewBefore).toEqual({ fraction: 0.4 });
  });
});
