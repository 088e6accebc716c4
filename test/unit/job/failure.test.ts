import { generateKeyPairSync } from 'node:crypto';
import { expect, test } from 'vitest';
import { ReconcileError, statusOf } from '../../../lib/job/failure.js';
import { KubeError } from '../../../lib/kube/errors.js';
import { describeFailure } from '../../../lib/util/errors.js';

const KEY = generateKeyPairSync('ec', { namedCurve: 'P-256' })
  .privateKey.export({ type: 'pkcs8', format: 'pem' })
  .toString();

test("a ReconcileError has its reason's usual state, unless it names another", () => {
  expect(statusOf(new ReconcileError('RenewalPending', 'Approve it:\n  kubectl'))).toEqual({
    state: 'Due',
    reason: 'RenewalPending',
    message: 'Approve it:\n  kubectl',
  });
  expect(statusOf(new ReconcileError('Forbidden', 'no', 'Broken')).state).toBe('Broken');
});

test('a failed request is Unreachable, with its code as the reason', () => {
  expect(statusOf(new KubeError('Timeout', 'no answer'))).toEqual({
    state: 'Unreachable',
    reason: 'Timeout',
    message: 'no answer',
  });
});

test.each([
  ['a key', KEY, '[omitted]'],
  ['a key in base64', Buffer.from(KEY).toString('base64'), '[omitted]'],
  ['a JWT', 'eyJhbGciOiJub25lIn0.eyJzdWIiOiJ4In0.c2ln', '[omitted]'],
  ['a bearer token', 'Bearer abc123.def456', 'Bearer [omitted]'],
])('%s in an unexpected error is redacted', (_, secret, shown) => {
  const status = {
    state: 'Broken',
    reason: 'InternalError',
    message: `This is a bug in certrotor: cannot use ${shown} here`,
  };
  expect(statusOf(new TypeError(`cannot use ${secret} here`))).toEqual(status);
  expect(statusOf(`cannot use ${secret} here`)).toEqual(status);
});

test('confidential work shows only the name of an unexpected error', () => {
  const { message } = statusOf(new SyntaxError('bad token: hunter2'), { confidential: true });
  expect(message).toBe('an unexpected SyntaxError');
});

test.for([
  [new TypeError('x is not a function'), 'This is a bug in certrotor: x is not a function'],
  [new TypeError('fetch failed', { cause: new Error('refused') }), 'fetch failed'],
  [Object.assign(new RangeError('bad port'), { code: 'ERR_SOCKET_BAD_PORT' }), 'bad port'],
  [new Error('the disk is full'), 'the disk is full'],
] as const)('only a slip in the program is called a bug: %s', ([error, words]) => {
  expect(describeFailure(error)).toBe(words);
});
