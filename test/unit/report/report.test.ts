import fc from 'fast-check';
import { expect, it, vi } from 'vitest';
import type { Action, Result } from '../../../lib/job/result.js';
import { formatJson } from '../../../lib/report/json.js';
import type { ReportMode } from '../../../lib/report/summary.js';
import { formatTable } from '../../../lib/report/table.js';
import { painterFor, statusLine } from '../../../lib/report/terminal.js';
import { DAY, MINUTE } from '../../../lib/util/time.js';

const now = Date.UTC(2030, 0, 1);
const write = () => true;
const table = (results: Result[], mode: ReportMode = 'apply') =>
  formatTable(results, { mode, now, paint: painterFor({ write }, {}) });

const issue: Action = {
  verb: 'create',
  object: 'Secret/shop/tls',
  reason: 'Issue',
  message: 'a new leaf',
};
const healthy: Result = {
  cluster: 'prod-10',
  kind: 'Certificate',
  name: 'shop',
  state: 'Healthy',
  reason: 'Valid',
  message: 'Fine.',
  notAfter: now + 90 * DAY,
  actions: [issue, { ...issue, verb: 'update' }],
};
const broken: Result = {
  ...healthy,
  cluster: 'prod-2',
  state: 'Broken',
  reason: 'Deadlock',
  message: 'Run:\n  kubectl get pods',
  notAfter: now - 3 * DAY,
  actions: [],
};

it('aligns rows, worst first, with remedies and writes beneath them', () => {
  expect(table([healthy, broken])).toBe(`CLUSTER  NAME  STATE    REASON    EXPIRES
prod-2   shop  Broken   Deadlock  3d ago
    Run:
      kubectl get pods
prod-10  shop  Healthy  Valid     in 90d
    - created Secret/shop/tls: a new leaf
    - updated Secret/shop/tls: a new leaf

1 Broken, 1 Healthy in 2 clusters.
Created 1 Secret.
Soonest expiry: shop in prod-2, 2029-12-29T00:00:00Z (3d ago).
`);
});

it('words a plan as what would be done, and a status with no writes at all', () => {
  expect(table([healthy], 'plan')).toMatch(/would create Secret.*Would create 1 Secret\./s);
  expect(table([broken], 'plan')).toContain('Nothing to write.');
  expect(table([healthy], 'status')).not.toMatch(/Secret|writ/);
});

it('says when a waiting rotation can go on', () => {
  expect(table([{ ...healthy, state: 'Rotating', resumeAt: now + 5 * MINUTE }])).toContain(
    'can be taken in 5m',
  );
});

it('lets no control character from a cluster reach the terminal, and loses none in JSON', () => {
  const hostile = fc.string({ unit: fc.constantFrom(...'a[\n\r\t\0\b\x1b\x7f\x9b\u202e') });
  fc.assert(
    fc.property(hostile, (text) => {
      const actions = [{ ...issue, object: text, message: text }];
      const results = [
        { ...broken, cluster: text, name: text, reason: text, message: text, actions },
      ];
      expect(table(results) + formatJson(results)).toMatch(/^[\n -~]*$/);
      expect(JSON.parse(formatJson(results)).results[0].message).toBe(text);
    }),
    { seed: 1 },
  );
});

it('prints JSON with RFC 3339 times, null for an unknown expiry and no other fields', () => {
  const { results } = JSON.parse(
    formatJson([
      { ...healthy, notBefore: now },
      { ...broken, notAfter: undefined },
    ]),
  );
  expect(results).toEqual([
    { ...broken, notAfter: null },
    { ...healthy, notAfter: '2030-04-01T00:00:00Z' },
  ]);
});

it.each([
  [true, {}, true],
  [true, { NO_COLOR: '1' }, false],
  [true, { TERM: 'dumb' }, false],
  [false, {}, false],
])('on a terminal: %s, with %j, colours: %s', (isTTY, env, coloured) => {
  expect(painterFor({ isTTY, write }, env)('red', 'x')).toBe(coloured ? '\x1b[31mx\x1b[0m' : 'x');
});

it('keeps a countdown current on one line of the terminal, and erases it afterwards', () => {
  vi.useFakeTimers();
  const written: string[] = [];
  const line = statusLine({ columns: 6, write: (text) => written.push(text) });
  let left = 9;
  line.show(() => `${left--}s\nto go`);
  vi.advanceTimersByTime(1000);
  line.clear();
  vi.advanceTimersByTime(5000);
  vi.useRealTimers();
  expect(written).toEqual(['\r\x1b[K9s to', '\r\x1b[K8s to', '\r\x1b[K']);
});
