import { expect, test } from 'vitest';
import { approveRequests } from '../../../lib/approvals/approve.js';
import type { Run } from '../../../lib/job/run.js';
import { KubeError } from '../../../lib/kube/errors.js';
import { standInRun } from '../../support/fleet.js';
import { type Gate, MemoryCluster, type Stored } from '../../support/memory-api.js';
import { cn, o, rulesOf, TEAM_RULE, teamSpec } from './requests.js';

const CSRS = 'certificatesigningrequests';
const GOOD = teamSpec();
const JUNK = { ...GOOD, expirationSeconds: 7200 };
const DENYING = { ...TEAM_RULE, name: 'denying', deny: true };
const REVIEWED = { ...TEAM_RULE, accessReview: { verb: 'get', resource: 'pods' } };

function setUp(...rules: object[]) {
  const cluster = new MemoryCluster();
  const reviews: Stored[] = [];
  const add = (name: string, spec: object, second = 0) => {
    const creationTimestamp = new Date(second * 1000).toISOString();
    cluster.put(CSRS, { metadata: { name, creationTimestamp }, spec, status: {} });
  };
  function run(options: Partial<Run> = {}, gate?: Gate) {
    const api = cluster.api(gate);
    const { create } = api;
    api.create = async (resource, at, body: Stored) => {
      if (resource.kind !== 'SubjectAccessReview') return create(resource, at, body);
      reviews.push(body.spec);
      if (body.spec.uid === 'failing') throw new KubeError('ServerError', 'no authorizer');
      return resource.schema.parse({ status: { allowed: body.spec.uid === 'allowed' } });
    };
    const { clock } = cluster;
    return approveRequests(standInRun({ name: 'main', api, clock, ...options }), rulesOf(...rules));
  }
  const reasons = async (...args: Parameters<typeof run>) =>
    Object.fromEntries((await run(...args)).map(({ name, reason }) => [name, reason]));
  return { cluster, reviews, add, run, reasons };
}

test.each(['plan', 'status'] as const)('%s writes nothing', async (mode) => {
  const { cluster, add, reasons } = setUp(DENYING);
  add('good', GOOD);
  add('junk', JUNK);
  expect(await reasons({ mode })).toEqual({ good: 'AwaitingApproval', junk: 'AwaitingDenial' });
  expect(cluster.writes).toEqual([]);
});

test('a run on one request reads that alone', async () => {
  const { add, reasons } = setUp(TEAM_RULE);
  add('a', GOOD);
  add('b', GOOD);
  expect(await reasons({ focus: { kind: 'request', name: 'b' } })).toEqual({ b: 'AutoApproved' });
  expect(await reasons({ focus: { kind: 'request', name: 'gone' } })).toEqual({});
});

test("a rule denies only its own requesters' requests that no other rule approves", async () => {
  const { add, reasons } = setUp(DENYING, { ...TEAM_RULE, maxDuration: '2h' });
  add('approved-elsewhere', JUNK);
  add('too-long', { ...GOOD, expirationSeconds: 7201 });
  add('stranger', { ...JUNK, username: 'ops' });
  add('other-signer', { ...JUNK, signerName: 'example.com/other' });
  expect(await reasons()).toEqual({
    'approved-elsewhere': 'AutoApproved',
    'too-long': 'AutoDenied',
    stranger: 'RequesterNotAllowed',
  });
});

test('a rule without requesters denies only what asks for its CN', async () => {
  const { add, reasons } = setUp({ ...REVIEWED, requester: undefined, deny: true });
  add('ours', GOOD);
  add('unrelated', teamSpec({ subject: [o('apps'), cn('ops')] }));
  expect(await reasons()).toEqual({ ours: 'AutoDenied', unrelated: 'CommonNameNotAllowed' });
});

test('nothing is denied while another rule cannot be tried', async () => {
  const { cluster, add, reasons } = setUp(DENYING, { ...REVIEWED, maxDuration: '2h' });
  add('a', { ...JUNK, uid: 'failing' });
  expect(await reasons()).toEqual({ a: 'ServerError' });
  expect(cluster.writes).toEqual([]);
});

test("the review carries the requester's whole identity", async () => {
  const { add, reviews, reasons } = setUp(REVIEWED);
  const identity = { uid: 'allowed', groups: ['team', 'x'], extra: { scopes: ['a'] } };
  add('a', { ...GOOD, ...identity });
  expect(await reasons()).toEqual({ a: 'AutoApproved' });
  const resourceAttributes = { verb: 'get', group: '', resource: 'pods' };
  expect(reviews).toEqual([{ user: 'dev-1', ...identity, resourceAttributes }]);
});

test('a flood of junk neither starves a later request nor fills the report', async () => {
  const { add, run, reviews } = setUp(REVIEWED);
  for (let i = 0; i < 300; i++) add(`junk-${i}`, { ...GOOD, uid: `token-${i}` }, i);
  add('good', { ...GOOD, username: 'dev-2', uid: 'allowed' }, 999);
  const results = await run();
  expect(results[1]).toMatchObject({ name: 'good', reason: 'AutoApproved' });
  expect(results).toHaveLength(22);
  expect(results.at(-1)?.message).toContain('280 AccessReviewRefused');
  expect(reviews).toHaveLength(11);
});

test('denials use up no approvals', async () => {
  const { add, cluster, reasons } = setUp(DENYING);
  for (let i = 0; i < 150; i++) add(`junk-${i}`, JUNK, i);
  add('good', GOOD, 999);
  expect(await reasons()).toMatchObject({ good: 'AutoApproved', 'csr/*': 'RequestsDeferred' });
  expect(cluster.writes).toHaveLength(21);
});

test('a run approves the oldest hundred at ten a second, and the next run the rest', async () => {
  const { add, cluster, run, reasons } = setUp(TEAM_RULE);
  for (let i = 101; i >= 0; i--) add(`r${i}`, GOOD, i);
  const start = cluster.now;
  expect((await run()).at(-1)?.message).toMatch(/^2 requests left/);
  expect(cluster.writes).toEqual(Array.from({ length: 100 }, (_, i) => `${CSRS}/r${i}`));
  expect(cluster.now - start).toBe(9000);
  expect(await reasons()).toEqual({ r100: 'AutoApproved', r101: 'AutoApproved' });
});

test('losing the cluster keeps what was done in the report', async () => {
  const { add, reasons } = setUp(TEAM_RULE);
  add('a', GOOD);
  add('b', GOOD, 1);
  const gate: Gate = async ({ name }, perform) => {
    if (name === 'b') throw new KubeError('Timeout', 'no answer');
    return perform();
  };
  expect(await reasons({}, gate)).toEqual({ a: 'AutoApproved', 'csr/*': 'Timeout' });
});
