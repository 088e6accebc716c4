import fc from 'fast-check';
import { expect, test } from 'vitest';
import { redact, secretsIn } from '../../../lib/kube/redact.js';
import { ca } from './stand-in.js';

test.each([
  ['"{\\"data\\":{\\"pin\\":\\"MTIz\\"},\\"type\\":1}": bad type', '"[omitted]": bad type'],
  ['value: map[data:map[pin:MTIz]]: bad type', 'value: [omitted]: bad type'],
  ['core.Secret{Data:map[string][]uint8{"pin":[]uint8{0x31}}}: no', 'core.Secret[omitted]: no'],
  ['cut short: {"data":{"pin":"MTIz', 'cut short: [omitted]'],
  ['bytes [45 45 45 45 45 66 69 71 73 78]', 'bytes [[omitted]]'],
])('a quoted object is left out of %j', (message, expected) => {
  expect(redact(message)).toBe(expected);
});

test('a key that we never sent is left out, as PEM or as base64', () => {
  expect(redact(`a ${ca.key} b ${btoa(ca.key)} c`)).toBe('a [omitted] b [omitted] c');
});

test.each([
  ['sent Bearer abcdef.0123456789abcdef to us', 'sent Bearer [omitted] to us'],
  ['sent Basic bWU6c2VjcmV0 to us', 'sent Basic [omitted] to us'],
  ['token=eyJhbGci.eyJzdWIi.a-b_c expired', 'token=[omitted] expired'],
  ['Basic authentication is off', 'Basic authentication is off'],
])('a credential is known by its shape in %j', (message, expected) => {
  expect(redact(message)).toBe(expected);
});

test('the cut in a long message leaves no stump of a key', () => {
  const key = btoa(ca.key);
  expect(redact(`${'A1'.repeat(7985)} ${key} end`)).toBe('[omitted] …');
});

test("a webhook's failure is kept whole", () => {
  const message =
    'failed calling webhook "v.kb.io": Post "https://s.n.svc:443/validate/apis/v1beta1/clusterqueues/and/more?timeout=10s": x509: unknown authority';
  expect(redact(message)).toBe(message);
});

test('the data of a patch is secret, and its other values are not', () => {
  const found = secretsIn([
    { op: 'add', path: '/data/pin', value: btoa('1234') },
    { op: 'add', path: '/metadata/name', value: 'shop' },
  ]);
  expect(found).toEqual([btoa('1234'), '1234']);
});

test('any text comes out as one bounded line without the secret', () => {
  const noise = fc.string({ unit: 'binary', maxLength: 1500, size: 'max' });
  fc.assert(
    fc.property(noise, fc.uuid(), noise, (before, secret, after) => {
      const text = redact(before + secret + after, [secret]);
      return !text.includes(secret) && !/\p{Cc}/u.test(text) && text.length <= 1001;
    }),
    { seed: 1 },
  );
});
