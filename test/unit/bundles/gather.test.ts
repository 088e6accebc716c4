import { expect, test } from 'vitest';
import type { Content } from '../../../lib/bundles/sources.js';
import { constraintsFor } from '../../../lib/certificates/plan/facts/confinement.js';
import { KubeError } from '../../../lib/kube/errors.js';
import { bundlePem } from '../../../lib/pki/bundle.js';
import { KEY_USAGE } from '../../../lib/pki/certificate.js';
import { issueCa } from '../../../lib/pki/issue.js';
import { NO_NAMES } from '../../../lib/pki/names.js';
import { DAY, fingerprints, makeCa } from '../../support/pki.js';
import { type Member, parse, refusal, usable, world } from './source-world.js';

const OWN = { certificate: 'shop' };
const EVERY = { ...OWN, clusterSelector: '' };

async function confinedCa() {
  const { certificate } = await issueCa({
    subject: { commonName: 'ca' },
    names: { ...NO_NAMES, dns: ['hook.shop.svc'] },
    nameConstraints: constraintsFor(world([OWN]).spec),
    keyType: 'ecdsa-p256',
    keyEncoding: 'pkcs8',
    keyUsage: KEY_USAGE.certSign,
    extendedKeyUsages: [],
    notBefore: Date.now(),
    notAfter: Date.now() + DAY,
  });
  return bundlePem([certificate]);
}
const [caA, caB, caC] = await Promise.all([confinedCa(), confinedCa(), confinedCa()]);
const free = await makeCa();

function fleet(source: object = EVERY, certificate = {}) {
  const made = world([source], { certificate });
  made.a.record({ signer: caA });
  made.b.record({ signer: caB });
  made.c.record({ signer: caC });
  return made;
}
const expectCas = (content: Content, ...pems: string[]) =>
  expect(fingerprints(usable(content).pem)).toEqual(fingerprints(pems.join('')).sort());

test("a certificate's CAs are those of its record, staged and earlier too", async () => {
  const { a, b, content } = fleet(OWN);
  a.record({ signer: free.cert, staged: caA, earlier: [caC] });
  expectCas(await content(), free.cert, caA, caC);
  expect(b.reads).toBe(0);
});

test('with no record they are the CA entry of the Secret, in any layout', async () => {
  const { a, content } = world([OWN]);
  expect(refusal(await content())).toContain('SourceMissing: Secret/shop/tls in a does not exist');
  a.secret('tls', { cert: caB, key: free.key, ca: caA });
  expectCas(await content(), caA);
  a.secret('tls', { 'ca.crt': caA + free.key });
  expect(refusal(await content())).toContain('SourceHoldsKey');
});

test("a monitored certificate's old record does not hide its new CA", async () => {
  const { a, content } = fleet(OWN, { mode: 'monitor' });
  a.secret('tls', { 'ca.crt': free.cert });
  expectCas(await content(), caA, free.cert);
});

test('the fleet is read once for all destinations, and once more for all that want it fresh', async () => {
  const { c, content } = fleet();
  expectCas(await content('a'), caA, caB, caC);
  c.record({ signer: caA });
  expectCas(await content('b'), caA, caB, caC);
  for (const each of await Promise.all([content('a', true), content('b', true)]))
    expectCas(each, caA, caB);
  expect(c.reads).toBe(2);
});

test('a cluster that either selector leaves out is not asked', async () => {
  const { a, b, c, content } = fleet({ ...OWN, clusterSelector: 'x' }, { clusterSelector: 'y' });
  [a.labels, b.labels, c.labels] = [{ x: '', y: '' }, { x: '' }, { y: '' }];
  expectCas(await content('b'), caA);
  expect(b.reads + c.reads).toBe(0);
  expect(refusal(await fleet(OWN, { clusterSelector: 'y' }).content())).toContain('BundleEmpty');
});

test('a cluster without the namespace adds nothing', async () => {
  const { c, content } = fleet();
  c.delete('secrets', 'shop/tls-certrotor');
  c.delete('namespaces', 'shop');
  expectCas(await content(), caA, caB);
});

test('an unconstrained CA stays in its cluster and is reported, while the rest travels', async () => {
  const { b, content } = fleet();
  b.record({ signer: free.cert, earlier: [caB] });
  const elsewhere = usable(await content('a'));
  expectCas(elsewhere, caA, caB, caC);
  expect([...elsewhere.withheld]).toEqual([parse(free.cert).fingerprint]);
  expect(elsewhere.problem).toMatchObject({ state: 'Broken', reason: 'UnconstrainedCA' });
  expect(elsewhere.problem?.message).toMatch(/shop in b.*ca.nameConstraints: true/);

  const atHome = await content('b');
  expectCas(atHome, caA, caB, caC, free.cert);
  expect(atHome.problem).toBeUndefined();
});

test('one that is being replaced by a confined CA is no failure', async () => {
  const { b, content } = fleet();
  b.record({ signer: free.cert, staged: caB });
  expect((await content()).problem).toMatchObject({ state: 'Rotating', reason: 'UnconstrainedCA' });
});

test("a CA confined to another certificate's names is withheld", async () => {
  const content = await fleet(EVERY, { service: 'shop/other' }).content();
  expectCas(content, caA);
  expect(usable(content).withheld.size).toBe(2);
});

test('a source may allow unconstrained CAs', async () => {
  const { b, content } = fleet({ ...EVERY, insecureAllowUnconstrained: true });
  b.record({ signer: free.cert });
  expectCas(await content(), caA, free.cert, caC);
  expect((await content()).problem).toBeUndefined();
});

const many = await Promise.all(Array.from({ length: 50 }, confinedCa));
test.each<[string, (member: Member) => unknown, RegExp]>([
  [
    'is down',
    (c) => (c.failure = new KubeError('Timeout', 'no answer')),
    /^Unreachable SourceUnreachable.* in c .*no answer/,
  ],
  ['refuses', (c) => (c.failure = new KubeError('Forbidden', 'no')), /SourceUnreachable.* in c /],
  [
    'stands for unknown clusters',
    (c) => Object.assign(c, { unreadable: true, labels: { skip: '' } }),
    /SourceUnreachable.* of c /,
  ],
  ['has junk for a record', (c) => c.secret('tls-certrotor', { a: 'b' }), /SourceCorrupt.* in c /],
  [
    'has too many CAs',
    (c) => c.record({ signer: caC, earlier: many }),
    /SourceTooLarge.* in c has 51/,
  ],
])('a member that %s keeps the last content in place, and is named', async (_, spoil, cause) => {
  const { c, content } = fleet({ ...OWN, clusterSelector: '!skip' });
  spoil(c);
  expect(refusal(await content())).toMatch(cause);
});
