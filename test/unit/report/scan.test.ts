import { expect, it } from 'vitest';
import type { ScanResult } from '../../../lib/inspect/scan.js';
import { formatScanCsv, formatScanJson } from '../../../lib/report/scan/data.js';
import { formatScanTable } from '../../../lib/report/scan/table.js';
import { failsClosed, type Impact, policyOf, whatStops } from '../../../lib/servers/impact.js';
import { DAY } from '../../support/pki.js';
import { scanned } from '../../support/webhook/observations.js';

const about = { now: Date.now(), within: 30 * DAY, clusters: 1 };
const table = (results: ScanResult[], verbose = false) =>
  formatScanTable(results, { ...about, verbose, paint: (_, text) => text });
const certgen = await scanned({ ca: { subject: 'O=nil1' } });

it('an inferred owner is shown as inferred, with its evidence, in every format', () => {
  const evidence = "its CA's subject has nil1";
  expect(table([certgen], true)).toContain(`Job (inferred: ${evidence})`);
  expect(formatScanCsv([certgen])).toContain(`Job,true,${evidence},none,true,`);
  expect(JSON.parse(formatScanJson([certgen])).results[0].owner).toMatchObject({
    inferred: true,
    evidence,
  });
});

it('what was not seen is told once, even of a server that is Broken', async () => {
  for (const entry of [{}, { pem: '' }]) {
    const text = table([await scanned({ secret: false, entry })]);
    for (const why of [/it is forbidden/g, /no pod may be asked/g])
      expect(text.match(why)).toHaveLength(1);
  }
});

it("a cluster's text moves no cursor, forges no row and runs as no formula", async () => {
  const name = '=1+1\x1b[2J\u202e\nforged';
  const owned = await scanned({ secret: { labels: { 'a/managed-by': name } } });
  const results = [{ ...owned, name, cluster: name }];
  for (const text of [table(results), formatScanCsv(results), formatScanJson(results)])
    for (const character of ['\x1b', '\u202e']) expect(text).not.toContain(character);
  expect(table(results)).not.toMatch(/^forged/m);
  expect(formatScanCsv(results).match(/.=1\+1/g)).toEqual(["'=1+1", "'=1+1", "'=1+1"]);
});

it('equal results share a row, told by the first to expire, and another owner has its own', async () => {
  const each = [20, 5, 25, 15].map(async (days) => ({
    ...(await scanned({ leaf: { days: [-1, days + 0.5] } })),
    cluster: `c${days}`,
  }));
  const results = [
    ...(await Promise.all(each)),
    await scanned({ ca: { subject: 'O=nil1' }, leaf: { days: [-1, 9] } }),
  ];
  expect(table(results)).toMatch(/^4 clusters .* leaf in 5d .*\n +In c5, c15, c20 and 1 more\./m);
  expect(table(results).match(/^\S.* shop\/hook +Due/gm)).toHaveLength(2);
  expect(table(results, true).match(/^\S.* shop\/hook +Due/gm)).toHaveLength(5);
});

it('a healthy server takes one line, which counts what it leaves out', () => {
  const server = { ...certgen.server, hazards: ['It fails closed on its own pods.'] };
  const results = ['c1', 'c2', 'c3', 'c4'].map((cluster) => ({ ...certgen, server, cluster }));
  expect(table(results)).toMatch(/^CLUSTER.*\n4 clusters .* Healthy .* fails closed, 1 hazard\n\n/);
  expect(table(results, true).match(/Hazard: +It fails closed on its own pods/g)).toHaveLength(4);
});

it('the impact is that of the callers that fail, or else of all', () => {
  const [closed] = certgen.server.callers;
  const rules = [{ operations: ['*'], apiGroups: ['*'], resources: ['*'] }];
  const open: Impact = { ...closed, failsClosed: false, rules };
  const told = (...callers: Impact[]) => [policyOf(failsClosed(callers)), ...whatStops(callers)];
  const skipped = 'the webhook for any operation on everything.';
  expect(told(closed, open)).toEqual([
    'fails closed',
    'Would refuse CREATE on pods.',
    `Would skip ${skipped}`,
  ]);
  expect(told(closed, { ...open, failing: true })).toEqual(['fails open', `Skips ${skipped}`]);
  const scale = { operations: ['UPDATE'], apiGroups: ['', 'apps'], resources: ['*/scale'] };
  expect(told({ ...closed, rules: [scale] })[1]).toBe(
    'Would refuse UPDATE on *.{core, apps}/scale.',
  );
  expect(told({ ...closed, kind: 'Provider', failsClosed: undefined, rules: [] })).toEqual([
    'unknown',
    'Gatekeeper would get no data from c0.',
  ]);
});

it('a cluster that calls nothing says so', () => {
  expect(table([])).toContain('Nothing is called by the API server of 1 cluster');
  expect(JSON.parse(formatScanJson([]))).toEqual({ results: [] });
});
