import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  MAX_RECORDS,
  MAX_REQUESTS,
  requestsAmong,
} from '../../../../lib/certificates/sources/discovered/requests.js';

const asking = (index: number, day: number) => ({
  namespace: 'team',
  name: `s${index}`,
  creationTimestamp: new Date(day * 86_400_000).toISOString(),
  annotations: { 'certrotor/secret': `s${index}-tls` },
});

test('Secrets that are no longer asked for count against a limit too', () => {
  const left = (count: number) => Array.from({ length: count }, (_, index) => `old-${index}`);
  const granted = (recorded: string[]) =>
    requestsAmong([asking(1, 1), asking(2, 2)], recorded).bindings.map(({ secret }) => secret);
  expect(granted(left(MAX_RECORDS - 1))).toEqual(['s1-tls']);
  expect(granted(left(MAX_RECORDS))).toEqual([]);
  expect(granted([...left(MAX_RECORDS), 's2-tls'])).toEqual(['s2-tls']);
});

test('no newcomer takes the place of a request that was served, whatever its age', () => {
  const days = fc.array(fc.nat(9), { maxLength: 3 * MAX_REQUESTS, size: 'max' });
  fc.assert(
    fc.property(days, days, (first, later) => {
      const all = [...first, ...later].map((day, index) => asking(index, day));
      const served = requestsAmong(all.slice(0, first.length), []).bindings.map(
        ({ secret }) => secret,
      );
      const { bindings, refusals } = requestsAmong(all.toReversed(), served);
      expect(bindings.map(({ secret }) => secret)).toEqual(expect.arrayContaining(served));
      expect(bindings).toHaveLength(Math.min(all.length, MAX_REQUESTS));
      expect(refusals.map(({ name }) => name)).toEqual(all.length > MAX_REQUESTS ? ['team/*'] : []);
    }),
    { seed: 1 },
  );
});
