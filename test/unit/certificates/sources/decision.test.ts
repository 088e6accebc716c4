import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  chooseMode,
  type SecretFacts,
} from '../../../../lib/certificates/sources/discovered/decision.js';
import { namesCa } from '../../../../lib/servers/secret.js';

const SOUND: SecretFacts = {
  mount: 'required',
  content: 'named',
  trust: 'trusted',
  calledCa: false,
  maySign: false,
  combined: false,
  isOurs: false,
  caKey: { at: 'nowhere' },
  pinned: false,
  trustsCaEntry: true,
  knownMaker: false,
};
const EMPTY = { content: 'empty', trust: 'none', trustsCaEntry: false } as const;
const controller = { name: 'operator', of: 'the Secret' };

test.each<[string, Partial<SecretFacts>]>([
  ['a mounted and trusted pair', {}],
  ['a mounted pair whose caBundle was wiped', { trust: 'none', trustsCaEntry: false }],
  ['a required pair whose caBundle is stale', { trust: 'other', trustsCaEntry: false }],
  ['an optional pair that is trusted', { mount: 'optional' }],
  ['a required Secret that was shipped empty', EMPTY],
  ['a required self-signed pair that says CA:TRUE', { maySign: true }],
  ['an unmounted pair from a tool that copies its CA entry', { mount: 'none', knownMaker: true }],
  ['a pair with an owner reference and its CA key', { controller, caKey: { at: 'usual' } }],
  ['a deleted Secret that has a record', { content: 'absent', trust: 'other', isOurs: true }],
  ['an unmounted pair that is ours', { mount: 'none', trust: 'none', controller, isOurs: true }],
])('%s is managed', (_, facts) => {
  expect(chooseMode({ ...SOUND, ...facts }).mode).toBe('manage');
});

test.each<[string, Partial<SecretFacts>]>([
  ['cert-manager owns it', { owner: 'cert-manager', isOurs: true }],
  ['holds the leaf itself', { pinned: true, caKey: { at: 'usual' } }],
  ['in the Secret signer', { caKey: { at: 'secret', name: 'signer' }, knownMaker: true }],
  ['kept in ca-key.pem', { caKey: { at: 'entry', name: 'ca-key.pem' } }],
  ['operator looks after the Secret', { controller }],
  ['operator looks after the Secret', { ...EMPTY, controller }],
])('a live owner is named: %s', (reason, facts) => {
  expect(chooseMode({ ...SOUND, ...facts })).toEqual({
    mode: 'monitor',
    cause: 'owner',
    reason: expect.stringContaining(reason),
  });
});

test.each<[string, Partial<SecretFacts>]>([
  ["lacks the Service's name", { content: 'misnamed', isOurs: true }],
  ['both the certificate and its key', { combined: true }],
  ['cert.pem holds the certificate too', { copy: 'cert.pem' }],
  ['optional and the Secret is absent', { ...EMPTY, content: 'absent', mount: 'optional' }],
  ['optional and the Secret is empty', { ...EMPTY, mount: 'optional' }],
  ['a caBundle holds a CA', { ...EMPTY, trust: 'other' }],
  ['meant for a CA', { ...EMPTY, calledCa: true }],
  ['trusts the Secret newer', { trust: 'other', rival: 'newer' }],
  ['no caBundle trusts', { mount: 'none', trust: 'none', knownMaker: true }],
  ['trusts another CA', { mount: 'optional', trust: 'other' }],
  ['may only sign with it', { mount: 'optional', maySign: true }],
  ['does not come from its CA entry', { mount: 'unknown', trustsCaEntry: false }],
  ['through the API', { mount: 'none' }],
  ['could not be read (forbidden)', { caKey: { at: 'unknown', cause: 'forbidden' } }],
])('a guess is only monitored: %s', (reason, facts) => {
  expect(chooseMode({ ...SOUND, ...facts })).toEqual({
    mode: 'monitor',
    cause: 'doubt',
    reason: expect.stringContaining(reason),
  });
});

test('nothing new is managed unless a pod mounts it or a caller trusts it, and no owner shows', () => {
  const rarely = fc.constantFrom(false, false, false, true);
  const anyFacts = fc.record<SecretFacts>({
    mount: fc.constantFrom('required', 'optional', 'none', 'unknown'),
    content: fc.constantFrom('named', 'misnamed', 'empty', 'absent'),
    trust: fc.constantFrom('trusted', 'other', 'none'),
    calledCa: rarely,
    maySign: rarely,
    combined: rarely,
    isOurs: fc.constant(false),
    controller: fc.constantFrom(undefined, controller),
    caKey: fc.constantFrom({ at: 'usual' }, { at: 'nowhere' }, { at: 'secret', name: 'ca' }),
    pinned: rarely,
    trustsCaEntry: fc.boolean(),
    knownMaker: fc.boolean(),
  });
  const managed = fc
    .sample(anyFacts, { seed: 8, numRuns: 5000 })
    .filter((facts) => chooseMode(facts).mode === 'manage');
  const isServed = ({ mount, content, trust }: SecretFacts) =>
    content === 'named'
      ? mount === 'required' || mount === 'optional' || trust === 'trusted'
      : mount === 'required';
  const isOpposed = ({ pinned, caKey, controller }: SecretFacts) =>
    pinned || caKey.at === 'secret' || (controller && caKey.at !== 'usual');
  expect(managed.length).toBeGreaterThan(100);
  expect(managed.filter((facts) => !isServed(facts) || isOpposed(facts))).toEqual([]);
});

test('a name says CA by its last word that means anything', () => {
  const cas = [
    'cacerts',
    'ca.crt',
    'ca-cert.pem',
    'rootCA.crt',
    'root-cert.pem',
    'istio-ca-secret',
  ];
  const others = ['tls.crt', 'cert', 'cache-tls', 'ca-injector-webhook-cert', 'server-cert.pem'];
  expect([...cas, ...others].filter(namesCa)).toEqual(cas);
});
