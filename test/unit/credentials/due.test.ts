import fc from 'fast-check';
import { expect, test } from 'vitest';
import { dueAt } from '../../../lib/credentials/verdict.js';
import { DAY, MINUTE } from '../../../lib/util/time.js';

const length = fc.integer({ min: MINUTE, max: 3650 * DAY });
const renewBefore = fc.oneof(
  length.map((milliseconds) => ({ milliseconds })),
  fc.integer({ min: 1, max: 99 }).map((percent) => ({ fraction: percent / 100 })),
);

test('whatever is granted is due in its second half, when a new one would outlast it', () => {
  fc.assert(
    fc.property(length, length, renewBefore, (expiresAt, duration, renewBefore) => {
      const due = dueAt({ issuedAt: 0, expiresAt }, { duration, renewBefore, approve: true });
      expect(due).toBeGreaterThanOrEqual(expiresAt / 2);
      expect(due).toBeLessThan(expiresAt);
      expect(due + duration).toBeGreaterThan(expiresAt);
    }),
    { seed: 7 },
  );
});
