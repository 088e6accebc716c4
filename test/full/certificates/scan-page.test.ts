import type { BrowserContextOptions } from 'playwright-core';
import { afterAll, expect, test } from 'vitest';
import type { ScanResult } from '../../../lib/inspect/scan.js';
import { formatScanHtml } from '../../../lib/report/scan/page.js';
import { DAY } from '../../support/pki.js';
import { launchBrowser } from '../../support/programs/browser.js';
import { scanned } from '../../support/webhook/observations.js';

const browser = await launchBrowser();
afterAll(() => browser.close());

/** `problems` gets script errors, breaches of the policy, and any request. */
async function open(results: readonly ScanResult[], options?: BrowserContextOptions) {
  const page = await browser.newPage(options);
  const problems: string[] = [];
  page.on('pageerror', ({ message }) => problems.push(message));
  page.on('console', (line) => problems.push(line.text()));
  page.on('request', (sent) => problems.push(sent.url()));
  await page.setContent(
    formatScanHtml(results, { now: Date.now(), within: 30 * DAY, clusters: 1 }),
  );
  return { page, problems };
}

const ending = async (name: string, days: number) => ({
  ...(await scanned({ leaf: { days: [-99, days] } })),
  name,
});

test('the timeline puts each expiry before, in or after the window', async () => {
  const results = await Promise.all([ending('later', 40), ending('past', -1), ending('near', 20)]);
  const { page, problems } = await open([...results, await scanned({ secret: false })]);

  const lanes = page.locator('.timeline li:has(circle)');
  expect(await lanes.locator('span').allTextContents()).toEqual([
    'past',
    'near',
    'later',
    'shop/hook',
  ]);
  const band = (await lanes.first().locator('rect').boundingBox())!;
  const places = [];
  for (const dot of await lanes.locator('circle').all()) {
    const { x, width } = (await dot.boundingBox())!;
    places.push(Math.floor((x + width / 2 - band.x) / band.width));
  }
  expect(places).toEqual([-1, 0, 1, 2]);
  expect(await page.locator('circle.blind').count()).toBe(1);
  expect(await page.title()).toContain('1 server failing, 1 due within 30d');
  expect(problems).toEqual([]);
});

test('hostile names stay text and fit a phone, and the filter finds an owner', async () => {
  const name = `"><img src=x onerror=alert(1)></title></svg><script>alert(1)</script>${'w'.repeat(200)}`;
  const owned = await scanned({ secret: { labels: { 'a/managed-by': name } } });
  const results = [
    { ...owned, name, cluster: name, message: name },
    await scanned({ ca: { subject: 'O=nil1' } }),
  ];
  const { page, problems } = await open(results, { viewport: { width: 360, height: 700 } });

  expect(await page.locator('.name b').allTextContents()).toContain(name);
  expect([await page.locator('img').count(), await page.locator('script').count()]).toEqual([0, 1]);
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
  expect(problems).toEqual([]);

  await page.getByRole('searchbox').fill('certgen');
  expect(await page.locator('tbody tr:not([hidden]) .name b').allTextContents()).toEqual([
    'shop/hook',
  ]);
});
