import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { BrowserContextOptions, Page } from 'playwright-core';
import { afterAll, expect } from 'vitest';
import type { Result } from '../../../lib/job/result.js';
import { formatHtml, type PageOptions } from '../../../lib/report/page/page.js';
import { runCli } from '../../support/cli.js';
import { largeFleet, mixedFaults } from '../../support/large-fleet.js';
import { launchBrowser } from '../../support/programs/browser.js';
import { resultOf } from '../../support/sample-fleet.js';
import { useSharedCluster } from '../../support/scenario.js';
import { startServe } from '../../support/serve.js';

const { test } = await useSharedCluster();
const browser = await launchBrowser();
const folder = await mkdtemp(join(tmpdir(), 'certrotor-page-'));
afterAll(async () => {
  await browser.close();
  await rm(folder, { recursive: true });
});

const LAPTOP = { width: 1280, height: 720 };
const PHONE = { width: 375, height: 667 };
const fleet = await largeFleet(200, mixedFaults);
const FLEET = formatHtml(fleet.results, fleet.options);

/** `problems` gets script errors, breaches of the policy, and any request for another address. */
async function visit(url: string, options?: BrowserContextOptions) {
  const page = await browser.newPage({ viewport: LAPTOP, ...options });
  page.setDefaultTimeout(0);
  await page.clock.install();
  const problems: string[] = [];
  page.on('pageerror', ({ message }) => problems.push(message));
  page.on('console', (line) => problems.push(line.text()));
  page.on('request', (sent) => {
    if (!sent.isNavigationRequest() && sent.url() !== page.url().split('#')[0])
      problems.push(sent.url());
  });
  await page.goto(url);
  return { page, problems };
}

let files = 0;
async function open(html: string, options?: BrowserContextOptions) {
  const file = join(folder, `${files++}.html`);
  await writeFile(file, html);
  return visit(pathToFileURL(file).href, options);
}

const pageOf = (results: readonly Result[], options?: Partial<PageOptions>) =>
  formatHtml(results, { now: Date.now(), clusters: ['a'], ...options });
const texts = (page: Page, selector: string) => page.locator(selector).allTextContents();
const rows = (page: Page) =>
  page
    .locator('summary')
    .evaluateAll((all) =>
      all.map((row) =>
        [...row.querySelectorAll('.state, .what > *')].map((cell) => cell.textContent).join(' | '),
      ),
    );

/** The text that is wholly within the window. */
const firstScreen = (page: Page) =>
  page.locator('h1, header p, summary > *, pre').evaluateAll((all) =>
    all
      .filter((each) => {
        const { top, bottom, right } = each.getBoundingClientRect();
        return top >= 0 && bottom <= innerHeight && right <= innerWidth;
      })
      .map((each) => each.textContent)
      .join('\n'),
  );

test.for([LAPTOP, PHONE])(
  'the first screen of %o has what fails, where, with what, whose, and what was not seen',
  async (viewport) => {
    const { page, problems } = await open(FLEET, { viewport });
    const screen = await firstScreen(page);
    for (const text of [
      'Calls to kyverno/kyverno-svc fail in 66 clusters',
      'ingress-nginx/admission in prod-3, in 12d',
      '2 clusters out of reach',
      'prod-2, prod-5 and 64 more',
      'Refuses CREATE, UPDATE on pods.\ncertrotor',
      'certrotor reconcile --wait --cluster prod-2',
    ])
      expect(screen).toContain(text);
    expect(screen).not.toContain('linkerd');
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(viewport.width);
    expect(problems).toEqual([]);
  },
);

test("one fault in many clusters is one row, above the same webhook where it works, with each cluster's own command", async () => {
  const { page } = await open(FLEET, { permissions: ['clipboard-read'] });
  expect((await rows(page)).slice(0, 3)).toEqual([
    'Broken | kyverno/kyverno-svc | prod-2, prod-5 and 64 more',
    'Due | ingress-nginx/admission | prod-3, prod-43 and 3 more',
    'Unreachable | ingress-nginx/admission and 4 more | prod-77, prod-154',
  ]);
  expect(await rows(page)).toHaveLength(8);
  expect(await texts(page, '.first span')).toEqual([
    'first fault',
    'Caller',
    expect.stringContaining('validate.kyverno'),
    'the caBundle is empty',
  ]);

  await page.getByLabel('As it is in').selectOption({ label: 'prod-11' });
  await page.reload();
  await page.getByRole('button', { name: 'Copy' }).click();
  await page.getByRole('searchbox').press('Control+V');
  expect(await page.getByRole('searchbox').inputValue()).toBe(
    'certrotor reconcile --wait --cluster prod-11',
  );
});

test('one cluster is picked, the rows are sorted, and the address keeps both', async () => {
  const { page } = await open(FLEET);
  await page.getByLabel('Cluster', { exact: true }).selectOption('prod-1');
  await page.getByLabel('Order').selectOption('expiry');
  await page.reload();
  expect(new URL(page.url()).hash).toBe('#cluster=prod-1&sort=expiry');
  expect(await rows(page)).toEqual(
    [
      'linkerd/proxy-injector',
      'kyverno/kyverno-svc',
      'kueue-system/kueue-webhook',
      'ingress-nginx/admission',
      'keda/keda-admission',
    ].map((name) => `Healthy | ${name} | prod-1`),
  );
  // What is picked hides nothing from the heading.
  expect(await page.title()).toContain('fail in 66 clusters');
});

test.for([
  'Error from server (InternalError): failed calling webhook "vjob.kb.io": failed to call webhook',
  'conversion webhook for a.io/v2, Kind=A failed: Post "https://kueue-webhook.kueue-system.svc:443/convert"',
])('an error that is pasted whole finds its server: %s', async (error) => {
  const { page } = await open(FLEET);
  await page.getByRole('searchbox').fill(error);
  expect(await rows(page)).toEqual([expect.stringMatching(/^Healthy \| kueue-system/)]);
});

test('a link to a cluster that is not there is not taken for good news', async () => {
  const { page } = await open(FLEET);
  await page.goto(`${page.url()}#state=Broken&cluster=prod-201`);
  await page.getByText('There is no cluster named prod-201.').waitFor();
  expect(await rows(page)).toEqual([]);
});

test('10,000 results are filtered by keyboard alone, and the worst match comes into view', async () => {
  const results = Array.from({ length: 10_000 }, (_, n) =>
    resultOf(
      `prod-${n % 200}`,
      `app-${n}`,
      n % 100 === 7 ? { state: 'Broken', reason: 'KeyMismatch' } : {},
    ),
  );
  const { page, problems } = await open(pageOf(results));
  expect(await rows(page)).toHaveLength(50);
  await page.locator('#more').press('Enter');
  await page.keyboard.press('Enter');
  expect([(await rows(page)).length, await texts(page, '[open] .what b')]).toEqual([
    100,
    ['app-107'],
  ]);
  expect(await page.evaluate('scrollY')).toBeGreaterThan(LAPTOP.height);

  await page.keyboard.press('/');
  await page.keyboard.type('PROD-7');
  expect(await firstScreen(page)).toContain('Broken\napp-7prod-7');
  await page.keyboard.press('Shift+Tab');
  await page.keyboard.press('Space');
  await page.reload();
  expect(await texts(page, 'output')).toEqual(['500 of 10000 results match.']);
  await page.keyboard.press('Escape');
  expect(await texts(page, 'output')).toEqual(['10000 of 10000 results match.']);
  expect(problems).toEqual([]);
});

test('without scripts, the faults and their commands can be read', async () => {
  const { page } = await open(FLEET, { javaScriptEnabled: false });
  expect(await page.locator('main').innerText()).toMatch(
    /^Broken: kyverno\S+ in prod-2, .* and 62 more\n.*\n +certrotor reconcile/,
  );
});

test('names and messages that look like markup stay text, and fit a phone', async () => {
  const odd = `"'></pre></title></script><!--<img src=x onerror="document.title=1">&amp;${'w'.repeat(200)}`;
  const result = resultOf(odd, odd, { state: 'Broken', message: `${odd}\n  ${odd}` });
  const { page, problems } = await open(pageOf([result]), { viewport: PHONE });
  for (const cell of ['.what b', '.what span', '.text', 'pre'])
    expect(await texts(page, cell)).toEqual([odd]);
  expect(await page.locator('img').count()).toBe(0);
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(PHONE.width);
  expect(problems).toEqual([]);
});

test('the policy stops a script that is not the page’s own', async () => {
  const { page, problems } = await open(`${pageOf([])}<script>document.title = 'ran'</script>`);
  expect(await page.title()).toContain('Nothing was found');
  expect(problems).toEqual([expect.stringContaining('Content Security Policy')]);
});

test('it follows the theme, and a file says when it has grown old', async () => {
  const { page } = await open(pageOf([resultOf('a', 'shop')]));
  const brightness = () =>
    page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)));
  expect(await brightness()).toBeGreaterThan(200);
  await page.emulateMedia({ colorScheme: 'dark' });
  expect(await brightness()).toBeLessThan(50);

  expect(await page.getByRole('alert').count()).toBe(0);
  await page.clock.fastForward('11:00');
  expect(await page.getByRole('alert').textContent()).toContain('does not refresh');
});

test('status and scan print the same page of a wiped caBundle', async ({ scenario }) => {
  const { shop, cli } = await scenario();
  await shop.setBundles('');
  for (const command of [['status'], ['scan', '-n', shop.namespace]]) {
    const { page, problems } = await open((await runCli([...command, '-o', 'html'], cli)).stdout);
    expect(await texts(page, 'h1')).toEqual([expect.stringMatching(/^Calls to \S+ fail in main$/)]);
    expect(await texts(page, '.first span')).toEqual([
      'first fault',
      'Caller',
      expect.stringContaining(shop.namespace),
      'the caBundle is empty',
    ]);
    expect(await texts(page, '.stops')).toEqual([
      expect.stringContaining('Refuses CREATE, UPDATE on configmaps'),
    ]);
    if (command[0] === 'status')
      expect(await texts(page, 'pre')).toEqual(['certrotor reconcile --wait --cluster main']);
    expect(problems).toEqual([]);
  }
});

test('under serve it says that it has not looked yet, refreshes itself, and says when it cannot', async ({
  scenario,
  proxy,
}) => {
  let letThrough!: () => void;
  const held = new Promise<undefined>((resolve) => (letThrough = () => resolve(undefined)));
  const { shop, cli } = await scenario({
    access: await proxy({ before: () => held }),
    settings: { mode: 'monitor' },
  });
  await shop.setBundles('');
  const serve = await startServe([], cli);

  const { page, problems } = await visit(`${serve.url}#q=shop`);
  expect(await firstScreen(page)).toMatch(
    /Still looking: 0 of 1 cluster done\n.*1 cluster not visited yet/,
  );
  letThrough();
  await serve.logged(/^swept/);
  await page.clock.runFor(15_000);
  await page.getByText('Calls to shop fail in main').waitFor();
  expect(await texts(page, '.first span')).toContain('the caBundle is empty');
  expect([await page.getByRole('searchbox').inputValue(), problems]).toEqual(['shop', []]);

  await serve.stop();
  await page.clock.runFor(15_000);
  expect(await page.getByRole('alert').textContent()).toContain('gets no answer from certrotor');
});

test('a token that is typed as the user name gets a hint, and as the password the page', async ({
  scenario,
}) => {
  const { shop, cli } = await scenario();
  const READ = crypto.randomUUID();
  await cli.configure({
    events: { auth: { readToken: { env: 'READ' } } },
    certificates: [shop.certificate],
  });
  const serve = await startServe([], { ...cli, env: { READ } });

  const { page } = await visit(serve.url, { httpCredentials: { username: READ, password: '' } });
  expect(await page.locator('body').innerText()).toContain('The token is the password');
  // With a challenge of Basic, a browser would ask again and show nothing.
  const refusal = await fetch(`${serve.url}/status`, {
    headers: { authorization: `Basic ${btoa(`${READ}:`)}` },
  });
  expect([refusal.status, refusal.headers.get('www-authenticate')]).toEqual([
    401,
    'Bearer realm="certrotor"',
  ]);

  await serve.logged(/^swept/);
  const admitted = await visit(serve.url, { httpCredentials: { username: '', password: READ } });
  expect(await rows(admitted.page)).toEqual(['Healthy | shop | main']);
  await serve.stop();
});
