import { expect, test } from 'vitest';
import type { Result } from '../../../lib/job/result.js';
import { formatHtml, type PageOptions } from '../../../lib/report/page/page.js';
import { largeFleet } from '../../support/large-fleet.js';
import { scanned } from '../../support/webhook/observations.js';

function headerOf(results: readonly Result[], options: Partial<PageOptions> = {}): string[] {
  const html = formatHtml(results, { now: Date.now(), clusters: ['prod'], ...options });
  return /<h1>.*/
    .exec(html)![0]
    .replace(/<\/?b>/g, '')
    .split(/<.*?>/)
    .filter(Boolean);
}

test('where all is well, what renews itself is not the next to fail', async () => {
  const { results, options } = await largeFleet(3, () => false);
  expect(headerOf(results, options)).toEqual([
    'Nothing that was looked at is failing',
    'Next to fail, unless it is renewed: ingress-nginx/admission in prod-1, in 200d.',
    'Not looked at: nothing.',
  ]);
});

test('one broken cluster of two leads, even if --state hides it', async () => {
  const { results, options } = await largeFleet(
    2,
    (cluster, product) => cluster === 2 && product === 0 && 'wiped',
  );
  const [title, , unseen] = headerOf(results, { ...options, states: ['Healthy'] });
  expect([title, unseen]).toEqual([
    'Calls to kueue-system/kueue-webhook fail in prod-2',
    'Not looked at: 1 result hidden by --state.',
  ]);
});

test('what is due leads where nothing fails', async () => {
  expect(headerOf([await scanned({ leaf: { days: [-99, 5.5] } })])[0]).toBe(
    'shop/hook is due, and expires in 5d',
  );
});

test('nothing is said to be well that was not seen', async () => {
  const [seen, unseen] = [await scanned(), await scanned({ secret: false })];
  expect(headerOf([seen, unseen])).toEqual([
    '1 of 2 results could not be judged',
    expect.any(String),
    'Not looked at: 1 result Unknown.',
  ]);
  expect(headerOf([seen], { clusters: ['a', 'b', 'c'], pending: ['b', 'c'] })).toEqual([
    'Still looking: 1 of 3 clusters done',
    expect.any(String),
    'Not looked at: 2 clusters not visited yet.',
  ]);
});

test('results that are old are counted', async () => {
  const old = { ...(await scanned()), checkedAt: Date.now() - 7_200_000 };
  expect(headerOf([old]).at(-1)).toBe('Not looked at: 1 result for over an hour.');
});
