// One run of each command. Chromium opens the file five times, and the medians count. The clusters
// share their pods' names, so the page is small: with other names in each, it has 5.5 MB.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { CLI, NODE_FLAGS } from '../support/cli.js';
import { launchBrowser } from '../support/programs/browser.js';
import { CLUSTERS, copies, createFleet, SHOPS, withCluster } from './fleet.js';
import { duration, type Figure, median, ratio } from './measure.js';
import { runNode } from './process.js';

const ROUNDS = 5;
const TYPE = `{
  const [search, start] = [document.querySelector('[name=q]'), performance.now()];
  search.value = 'cluster-1';
  search.dispatchEvent(new Event('input', { bubbles: true }));
  document.body.offsetHeight && performance.now() - start;
}`;

async function inBrowser(file: string): Promise<{ load: number; key: number }> {
  const browser = await launchBrowser();
  const [loads, keys]: [number[], number[]] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    const page = await browser.newPage();
    const start = performance.now();
    await page.goto(pathToFileURL(file).href);
    await page.locator('summary').first().waitFor();
    loads.push(performance.now() - start);
    keys.push(await page.evaluate<number>(TYPE));
    await page.close();
  }
  await browser.close();
  return { load: median(loads), key: median(keys) };
}

export function measurePage(): Promise<Figure[]> {
  return withCluster(async (plane) => {
    async function ofSize(clusters: number) {
      const { folder } = await createFleet(plane, copies(clusters, plane.adminAccess));
      const run = (...args: string[]) => runNode(folder, [...NODE_FLAGS, CLI, ...args]);
      const [json, html] = [await run('status', '-o', 'json'), await run('status', '-o', 'html')];
      await writeFile(join(folder, 'page.html'), html.stdout);
      return { run, json, html, ...(await inBrowser(join(folder, 'page.html'))) };
    }
    const [few, many] = [Math.ceil(CLUSTERS / 5), CLUSTERS * 2];
    const [small, large] = [await ofSize(few), await ofSize(many)];
    const [byHost, byName] = [
      await small.run('status', `webhook.${SHOPS[0]}.svc`),
      await small.run('status', SHOPS[0]),
    ];
    const results = many * SHOPS.length;
    return [
      ratio(
        `status -o html against -o json, ${few} clusters`,
        small.html.wallMs,
        small.json.wallMs,
      ),
      ratio(`The same with ${many}`, large.html.wallMs, large.json.wallMs),
      ratio(
        `status by the error's host against by name, ${few} clusters`,
        byHost.wallMs,
        byName.wallMs,
      ),
      ratio(
        `Opening a page of ${results} results, against a tenth of that`,
        large.load,
        small.load,
        10,
      ),
      { what: 'A key in its filter', measured: duration(large.key) },
      { what: 'Its size', measured: `${(large.html.stdout.length / 2 ** 20).toFixed(1)} MiB` },
    ];
  });
}
