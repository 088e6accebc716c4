import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { BrowserContextOptions, Page } from 'playwright-core';
import { afterAll, expect } from 'vitest';
import type { Result } from '../../../lib/job/result.js';
import { formatHtml } from '../../../lib/report/html/page.js';
import { runCli } from '../../support/cli.js';
import { launchBrowser } from '../../support/programs/browser.js';
import { daysLeft, NOW, resultOf, SAMPLE } from '../../support/sample-fleet.js';
import { useSharedCluster } from '../../support/scenario.js';
import { startServe } from '../../support/serve.js';

const { test } = await useSharedCluster();
const browser = await launchBrowser();
const folder = await mkdtemp(join(tmpdir(), 'certrotor-page-'));
afterAll(async () => {
  await browser.close();
  await rm(folder, { recursive: true });
});

/** `problems` gets script errors, breaches of the policy, and any request but the page's own. */
async function visit(url: string, options?: BrowserContextOptions) {
  const page = await browser.newPage(options);
  const problems: string[] = [];
  page.on('pageerror', ({ message }) => problems.push(message));
  page.on('console', (line) => problems.push(line.text()));
  page.on('request', (sent) => sent.isNavigationRequest() || problems.push(sent.url()));
  await page.goto(url);
  return { page, problems };
}

let files = 0;
async function open(html: string, options?: BrowserContextOptions) {
  const file = join(folder, `${files++}.html`);
  await writeFile(file, html);
  return visit(pathToFileURL(file).href, options);
}

const pageOf = (results: readonly Result[]) => formatHtml(results, { now: NOW });
const shown = (page: Page, cell: string) =>
  page.locator(`tbody tr:not([hidden]) ${cell}`).allTextContents();

test('the worst comes first, with its lifetime, step and remedy, even without scripts', async () => {
  const { page } = await open(pageOf(SAMPLE), { javaScriptEnabled: false });
  expect((await shown(page, '.state')).join()).toBe(
    'Broken,Unreachable,Due,Rotating,Healthy,Healthy,Healthy',
  );
  expect(await page.title()).toContain('2 of 7 need attention');
  const rotating = page.locator('tr[data-state=Rotating]');
  const [bar, left] = await Promise.all(
    ['svg', 'rect'].map((part) => rotating.locator(part).boundingBox()),
  );
  expect(left!.width / bar!.width).toBeCloseTo(29 / 90, 1);
  expect(await rotating.locator('.steps').innerText()).toMatch(/Switch\s+in 4m/);
  expect(await shown(page, '.advice')).toEqual([expect.stringContaining('requestTimeout')]);
});

test('5,000 rows are filtered by keyboard alone, and a reload keeps the filter', async () => {
  const results = Array.from({ length: 5000 }, (_, n) =>
    resultOf(`prod-${Math.floor(n / 5)}-eu`, `app${n % 5}`, {
      ...daysLeft(n % 90),
      ...(n % 100 === 0 && { state: 'Broken', reason: 'KeyMismatch' }),
    }),
  );
  const { page, problems } = await open(pageOf(results));
  const count = () => page.locator('output').textContent();
  expect(await count()).toBe('5,000 of 5,000');
  await page.keyboard.press('Tab');
  await page.keyboard.press('Space');
  expect(await shown(page, '.state')).toEqual(Array(50).fill('Broken'));
  await page.keyboard.press('/');
  await page.keyboard.type('PROD-20- mismatch');
  await page.reload();
  expect(await shown(page, '.cluster')).toEqual(['prod-20-eu']);
  await page.locator('input').fill('no such thing');
  expect(await page.locator('#none').isVisible()).toBe(true);
  await page.keyboard.press('Escape');
  expect(await shown(page, '.state')).toHaveLength(250);
  await page.locator('#more').press('Enter');
  expect(await shown(page, '.state')).toHaveLength(500);
  expect(await count()).toBe('5,000 of 5,000');
  expect(problems).toEqual([]);
});

test('names and messages that look like markup stay text', async () => {
  const odd = `"'></td></script><img src=x onerror="document.title=1">&amp;`;
  const result = resultOf(odd, odd, { state: 'Broken', reason: odd, message: `${odd}\n${odd}` });
  const { page, problems } = await open(pageOf([result]));
  for (const cell of ['.name', '.cluster', 'code', 'p', 'pre'])
    expect(await shown(page, cell)).toEqual([odd]);
  expect(await page.locator('img').count()).toBe(0);
  expect(problems).toEqual([]);
});

test('the policy stops a script that is not the page’s own', async () => {
  const { page, problems } = await open(`${pageOf([])}<script>document.title = 'ran'</script>`);
  expect(await page.title()).toContain('No results');
  expect(problems).toEqual([expect.stringContaining('Content Security Policy')]);
});

test('it follows the theme, and fits a narrow window', async () => {
  const long = resultOf('c'.repeat(200), 'n'.repeat(63), {
    state: 'Broken',
    message: `a\n${'m'.repeat(300)}`,
  });
  const { page } = await open(pageOf([...SAMPLE, long]), {
    viewport: { width: 340, height: 3000 },
  });
  const overflowing = await page.evaluate(
    () =>
      [...document.querySelectorAll('body *')].filter(
        (each) => each.getBoundingClientRect().right > innerWidth,
      ).length,
  );
  expect(overflowing).toBe(0);
  const brightness = () =>
    page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)));
  expect(await brightness()).toBeGreaterThan(200);
  await page.emulateMedia({ colorScheme: 'dark' });
  expect(await brightness()).toBeLessThan(50);
});

test('status -o html shows a fault, and GET /status its repair', async ({ scenario }) => {
  const { shop, cli } = await scenario();
  await shop.setBundles('');
  const printed = await open((await runCli(['status', '-o', 'html'], cli)).stdout);
  expect(await shown(printed.page, 'code')).toEqual(['CABundleMismatch']);

  const serve = await startServe([], cli);
  await serve.logged(/^swept/);
  const { page, problems } = await visit(`${serve.url}/status`);
  expect(await shown(page, '.state')).toEqual(['Healthy']);
  expect(await page.locator('output').textContent()).toBe('1 of 1');
  expect(problems).toEqual([]);
  await serve.stop();
});
