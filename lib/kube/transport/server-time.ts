// The API server judges certificates by its own clock, and every runner that visits it must agree
// on how long a wait has lasted. Each reply tells that clock to the second, in its Date header.

import { SECOND } from '../../util/time.js';

/** How the server's clock stands to ours, in milliseconds. */
export interface ClockOffset {
  /** What to add to our time. Where the clocks differ, the sum is never later than the server's. */
  readonly offset: number;
  /** By how much the server's time may be later than that sum. */
  readonly margin: number;
}

export const IN_STEP: ClockOffset = { offset: 0, margin: 0 };

export interface OffsetGauge {
  /** Takes the Date header of a reply, and our own time before and after the request. */
  note(date: string | undefined, sentAt: number, receivedAt: number): void;
  read(): ClockOffset;
}

/** Each reply confines the offset to a range, and together they narrow it. */
export function createOffsetGauge(): OffsetGauge {
  let [least, most] = [-Infinity, Infinity];
  return {
    note(date = '', sentAt, receivedAt) {
      const time = Date.parse(date);
      if (Number.isNaN(time)) return;
      const [low, high] = [time - receivedAt, time + SECOND - sentAt];
      // A clock has been set, or another server of the cluster has answered.
      if (low > most || high < least) [least, most] = [low, high];
      else [least, most] = [Math.max(least, low), Math.min(most, high)];
    },
    read: () => (least <= 0 && most >= 0 ? IN_STEP : { offset: least, margin: most - least }),
  };
}
