import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createOffsetGauge, IN_STEP } from '../../../lib/kube/transport/server-time.js';

const START = Date.UTC(2030, 0, 1);
const header = (time: number) => new Date(time).toUTCString();
const trips = fc.array(fc.tuple(fc.nat(3000), fc.nat(400), fc.nat(400)), { minLength: 1 });

function gaugeAfter(offset: number, requests: [number, number, number][]) {
  const gauge = createOffsetGauge();
  let now = START;
  for (const [pause, out, back] of requests) {
    now += pause;
    gauge.note(header(now + out + offset), now, now + out + back);
    now += out + back;
  }
  return gauge;
}

test('a clock that agrees with the server is used as it is', () => {
  fc.assert(
    fc.property(trips, (requests) => {
      expect(gaugeAfter(0, requests).read()).toEqual(IN_STEP);
    }),
    { seed: 1 },
  );
});

test("the server's time lies between the corrected time and its margin", () => {
  const wrong = fc.integer({ min: -1e8, max: 1e8 }).filter((offset) => Math.abs(offset) > 2000);
  fc.assert(
    fc.property(wrong, trips, (truth, requests) => {
      const { offset, margin } = gaugeAfter(truth, requests).read();
      expect(offset).toBeLessThanOrEqual(truth);
      expect(offset + margin).toBeGreaterThanOrEqual(truth);
      expect(margin).toBeLessThanOrEqual(1800);
    }),
    { seed: 1 },
  );
});

test('a clock that is set is followed, and a reply with no usable Date says nothing', () => {
  const gauge = gaugeAfter(0, [[0, 1, 1]]);
  gauge.note(header(START + 60_000), START, START);
  for (const date of [undefined, 'soon']) gauge.note(date, START, START);
  expect(gauge.read()).toEqual({ offset: 60_000, margin: 1000 });
});
