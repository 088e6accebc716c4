import { expect, test } from 'vitest';
import { judge, type Sighting } from '../../../../lib/certificates/live/judge.js';
import { readBundle } from '../../../../lib/pki/bundle.js';
import { readCertificates } from '../../../../lib/pki/certificate.js';
import { HOST, SPEC } from '../../../support/certificates.js';
import { makeCa, makeLeaf, type PairOptions } from '../../../support/pki.js';

const ca = await makeCa();
const issue = async (options: PairOptions = {}) =>
  readCertificates((await makeLeaf(ca, { names: [HOST], ...options })).cert);
const target = (object: string, pem: string) => ({
  object,
  path: '',
  bundle: readBundle(pem),
  writer: undefined,
  stamp: '',
});
const current = await issue();
const question = {
  spec: SPEC,
  leaf: current[0]!,
  targets: [target('APIService/a', ca.cert)],
  now: Date.now(),
};
const pod = (who: string, chain = current): Sighting => ({ kind: 'chain', who, name: HOST, chain });

test('seeing nobody proves nothing', () => {
  expect(judge([], question)).toMatchObject({ state: 'Unreachable', reason: 'NoReadyPod' });
});

test.for<[string, PairOptions]>([
  ['has expired', { days: [-2, -1] }],
  ['is not valid yet', { days: [1, 2] }],
  ['lacks the name', { names: ['other.test'] }],
])('another leaf that %s is Broken', async ([fault, options]) => {
  const { state, message } = judge([pod('a'), pod('b', await issue(options))], question);
  expect(state).toBe('Broken');
  expect(message).toMatch(new RegExp(`^b: .*${fault}`));
});

test('an older leaf is Due only while every target trusts it', async () => {
  const stale = [pod('a', await issue())];
  expect(judge(stale, question).state).toBe('Due');
  const targets = [...question.targets, target('APIService/b', (await makeCa()).cert)];
  expect(judge(stale, { ...question, targets }).message).toContain('not trusted by APIService/b:');
});

test('one pod that was not seen spoils the proof', () => {
  const unseen: Sighting = { kind: 'failure', who: 'b', cause: 'down' };
  expect(judge([pod('a'), unseen], question).state).toBe('Unreachable');
});

test('many pods share one line', () => {
  const pods = [...'abcdefg'].map((name) => pod(name));
  expect(judge(pods, question).message).toBe("a, b, c, d, e and 2 more: serving the Secret's leaf");
});
