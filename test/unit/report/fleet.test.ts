import { createHash } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import type { Action, Result } from '../../../lib/job/result.js';
import { formatCsv } from '../../../lib/report/csv.js';
import { formatTable, type TableOptions } from '../../../lib/report/table.js';
import { DAY, MINUTE, timestamp } from '../../../lib/util/time.js';
import { daysLeft, NOW, resultOf } from '../../support/sample-fleet.js';

const table = (results: readonly Result[], options: Partial<TableOptions> = {}) =>
  formatTable(results, { mode: 'status', now: NOW, paint: (_, text) => text, ...options });
const inEach = (count: number, make: (cluster: string, n: number) => Partial<Result>) =>
  Array.from({ length: count }, (_, n) => resultOf(`prod-${n}`, 'shop', make(`prod-${n}`, n)));
const id = (text: string) => createHash('sha256').update(text).digest('hex').slice(0, 8);
const write = (reason: Action['reason'], message = 'why'): Action => ({
  verb: 'update',
  object: 'Secret/shop/tls',
  reason,
  message,
});
const absent = { state: 'Skipped', reason: 'NotInstalled', notAfter: undefined } as const;

describe('grouping', () => {
  it('leaves three clusters as they are, and joins four under the soonest expiry', () => {
    const results = inEach(4, (_, n) => daysLeft(50 - n));
    expect(table(results.slice(1))).toBe(table(results.slice(1), { verbose: true }));
    expect(table(results)).toBe(`CLUSTER     NAME  STATE    REASON  EXPIRES
4 clusters  shop  Healthy  Valid   in 47d
    In prod-0, prod-1, prod-2 and 1 more.

Equal results share a row. Add --verbose to see each.
4 Healthy in 4 clusters.
Soonest expiry: shop in prod-3, 2026-07-18T09:30:00Z (in 47d).
`);
  });

  it('names every cluster that fails, and whose commands it shows', () => {
    const printed = table(
      inEach(12, (cluster, n) => ({
        ...daysLeft(-n),
        state: 'Broken',
        reason: 'AdmissionDeadlock',
        message: `Run:\n  certrotor reconcile --cluster ${cluster}`,
      })),
    );
    const names = Array.from({ length: 12 }, (_, n) => `prod-${n}`).join(', ');
    expect(printed).toContain(`
    In ${names}. For example, in prod-11:
    Run:
      certrotor reconcile --cluster prod-11
`);
  });

  const failing = (reason: Result['reason'], message: string): Partial<Result> => ({
    state: 'Broken',
    reason,
    message,
  });
  it.each<[string, (n: number) => Partial<Result>]>([
    ['an object', (n) => failing('CABundleMismatch', `crd/c${n}.example.com distrusts it.`)],
    ['an object named like an ID', (n) => failing('Conflict', `Secret/a/${id(`${n}`)} changes.`)],
    ['another cluster', (n) => failing('SourceMissing', `None in prod-${n}0.`)],
    ['a cause', (n) => failing('ConnectionFailed', `cannot connect to 10.0.0.${n}:443: E${n}`)],
    ['a warning', (n) => ({ warnings: [`The clock is ${n}h behind.`] })],
    ['a write', (n) => ({ actions: [write('LeafIssued', `cause ${n}`)] })],
    ['their name', (n) => ({ name: `shop-${n}` })],
  ])('keeps results apart that differ in %s', (_, make) => {
    const results = inEach(6, (_, n) => make(n));
    expect(table(results, { mode: 'apply' })).toBe(
      table(results, { mode: 'apply', verbose: true }),
    );
  });

  it('joins clusters that do not answer, whatever their address', () => {
    const servers = ['10.0.0.1:6443', 'a.example.com', '[fd00::1]:443', 'b.eks.example.com:443'];
    const results = inEach(4, (_, n) => failing('Timeout', `${servers[n]} did not answer`));
    expect(table(results)).toMatch(/^4 clusters .*\n.*For example, in prod-0:\n +10.0.0.1:6443 /m);
  });

  it('joins the certificates of a cluster that does not answer, but not one with its own fault', () => {
    const down = { state: 'Unreachable', reason: 'Timeout', notAfter: undefined } as const;
    const results = ['a', 'b', 'c', 'd', 'e'].map((name) =>
      resultOf('far', name, { ...down, message: name === 'e' ? 'No Secret came.' : 'No answer.' }),
    );
    expect(table(results)).toBe(`CLUSTER  NAME            STATE        REASON   EXPIRES
far      4 certificates  Unreachable  Timeout  -
    No answer.
far      e               Unreachable  Timeout  -
    No Secret came.

Equal results share a row. Add --verbose to see each.
5 Unreachable in 1 cluster.
`);
  });
});

describe('folding', () => {
  const skipped = [resultOf('a', 'x', absent), resultOf('b', 'x', { ...absent, reason: 'Paused' })];

  it('counts what it leaves out by reason, and shows it when asked', () => {
    expect(table(skipped)).toBe(
      'Not shown: 2 Skipped results (1 NotInstalled, 1 Paused). Add --verbose to see each.\n2 Skipped in 2 clusters.\n',
    );
    for (const options of [{ verbose: true }, { keepSkipped: true }])
      expect(table(skipped, options)).toMatch(/^b +x +Skipped +Paused/m);
  });

  it('shows what is installed in no cluster at all', () => {
    expect(table(skipped.slice(0, 1))).toMatch(/^a +x +Skipped +NotInstalled/m);
  });

  it.each<Partial<Result>>([
    { warnings: ['The clock is wrong.'] },
    { actions: [write('TrustRepaired')] },
    { kind: 'CertificateSigningRequest', reason: 'AutoDenied', actions: [write('AutoDenied')] },
  ])('keeps a Skipped row with %j', (more) => {
    const results = [resultOf('a', 'x', { ...absent, ...more }), resultOf('b', 'x')];
    expect(table(results, { mode: 'apply' })).toMatch(/^a .*Skipped/m);
  });

  it('leaves out bookkeeping, and still counts the object as written', () => {
    const results = [resultOf('a', 'x', { actions: [write('Adopted'), write('RecordUpdated')] })];
    expect(table(results, { mode: 'apply' })).toMatch(
      /71d\n\nNot shown: 2 bookkeeping writes.*Updated 1 Secret/s,
    );
    expect(table(results, { mode: 'apply', verbose: true }).match(/- updated/g)).toHaveLength(2);
  });

  it('still counts the states that were not asked for', () => {
    const results = inEach(1, () => ({ state: 'Broken' }));
    expect(table(results, { states: ['Due'] })).toMatch(/^No result is Due.\n1 Broken in/);
  });
});

it('fits 200 clusters with 12 certificates into 60 lines', () => {
  function verdict(cluster: string, n: number, product: number): Partial<Result> {
    const notAfter = NOW + (5 + ((n * 7 + product) % 80)) * DAY + n * MINUTE;
    if (n % 40 === 7) {
      const message = `10.0.${n}.1:6443 did not answer within 10s`;
      return { state: 'Unreachable', reason: 'Timeout', message, notAfter: undefined };
    }
    if (product >= 6 && (n + product) % 5 > 0)
      return { ...absent, message: 'It is not installed.' };
    if (product === 0 && n % 50 === 1)
      return { state: 'Broken', reason: 'CABundleMismatch', message: `crd/c${n} distrusts it.` };
    if (product === 1 && n % 4 === 0) {
      const message = `Every target trusts the new CA ${id(cluster)}. The first reconcile after ${timestamp(NOW + n * MINUTE)} issues from it.`;
      return { state: 'Rotating', reason: 'AwaitingPropagation', message, notAfter };
    }
    if (product >= 3 || notAfter > NOW + 30 * DAY) return { notAfter };
    const message = `The certificate expires at ${timestamp(notAfter)}. Run certrotor reconcile to renew it.`;
    return { state: 'Due', reason: 'RenewalDue', message, notAfter };
  }
  const results = Array.from({ length: 12 }, (_, product) =>
    inEach(200, (cluster, n) => ({ name: `product-${product}`, ...verdict(cluster, n, product) })),
  ).flat();
  const lines = (options = {}) => table(results, options).trimEnd().split('\n').length;

  expect(lines({ verbose: true })).toBeGreaterThan(3500);
  expect(lines()).toBeLessThan(60);
  const printed = table(results);
  for (const { cluster } of results.filter(({ state }) => /Broken|Unreachable/.test(state)))
    expect(printed).toMatch(new RegExp(`${cluster}\\b`));
});

it('gives CSV a record for every result, worst first', () => {
  const results = [resultOf('a', 'x'), resultOf('=b', 'x', { ...absent, warnings: ['u', 'v'] })];
  expect(formatCsv(results).split('\r\n')).toEqual([
    'cluster,kind,name,state,reason,notAfter,resumeAt,message,warnings,heldUntil,issuer,serial,fingerprint,names,trustedCAs',
    `'=b,Certificate,x,Skipped,NotInstalled,,,Trusted by all 3 targets.,"u\nv",,,,,,`,
    'a,Certificate,x,Healthy,Valid,2026-08-11T09:30:00Z,,Trusted by all 3 targets.,,,,,,,',
    '',
  ]);
});
