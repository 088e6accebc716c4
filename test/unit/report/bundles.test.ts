import { expect, test } from 'vitest';
import type { Action } from '../../../lib/job/result.js';
import { formatHtml } from '../../../lib/report/page/page.js';
import { formatJson } from '../../../lib/report/json.js';
import { formatTable } from '../../../lib/report/table.js';
import { NOW, resultOf } from '../../support/sample-fleet.js';

const write = (verb: Action['verb'], namespace: string): Action => ({
  verb,
  object: `ConfigMap/${namespace}/corp-ca`,
  reason: 'Changed',
  message: 'why',
});
const actions = [
  ...Array.from({ length: 1000 }, (_, n) => write('create', `n${n}`)),
  write('delete', 'old'),
];
const results = [
  resultOf('eu', 'corp', { kind: 'TrustBundle', reason: 'Synced', notAfter: 1, actions }),
  resultOf('eu', 'shop'),
];
const table = formatTable(results, { mode: 'plan', now: NOW, paint: (_, text) => text });

test('a plan for 1,000 namespaces is one line, beside the odd one out, and whole in JSON', () => {
  expect(table.split('\n').filter((line) => line.startsWith('    - '))).toEqual([
    '    - would create ConfigMap corp-ca in 1000 namespaces (n0, n1, n2, n3, n4, ...): why',
    '    - would delete ConfigMap/old/corp-ca: why',
  ]);
  expect(JSON.parse(formatJson(results)).results[0].actions).toHaveLength(1001);
});

test("a bundle's expired root is not the soonest expiry", () => {
  expect(table).toMatch(/bundle\/corp +Healthy +Synced +-\n/);
  expect(table).toContain('Soonest expiry: shop');
  expect(table + formatHtml(results, { now: NOW, clusters: [] })).not.toContain('1970');
});
