import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type Asked, readRequest } from '../../../lib/certificates/sources/cert-manager/request.js';
import { DAY } from '../../../lib/util/time.js';

const LEAST = { secretName: 'tls', issuerRef: { name: 'self' }, dnsNames: ['hook.shop.svc'] };
const read = (more: object) => readRequest({ ...LEAST, ...more });

test("the defaults are cert-manager's", () => {
  const { duration, renewBefore, request } = read({}) as Asked;
  expect([duration, renewBefore]).toEqual([90 * DAY, { fraction: expect.closeTo(1 / 3) }]);
  expect(request).toMatchObject({
    keyType: 'rsa-2048',
    keyEncoding: 'traditional',
    keepsKey: false,
    extendedKeyUsages: [],
  });
});

test.each([
  { duration: null, subject: {}, usages: [], commonName: '' },
  { privateKey: { size: 0, algorithm: null }, secretTemplate: { labels: {} } },
  { keystores: { jks: { create: false } }, additionalOutputFormats: [], literalSubject: '' },
  { renewal: { policy: 'RenewBefore', windows: [] } },
  { revisionHistoryLimit: 1, duration: '2160h0m0s' },
])('what a template leaves unset changes nothing: %j', (more) => {
  expect(read(more)).toEqual(read({}));
});

test.each([
  [{ dnsName: 'a' }, 'NotServed', 'spec.dnsName'],
  [{ privateKey: { sise: 4096 } }, 'NotServed', 'spec.privateKey.sise'],
  [{ privateKey: { size: 8192 } }, 'NotServed', 'RSA keys of size 8192'],
  [{ keystores: { pkcs12: { create: true } } }, 'NotServed', 'spec.keystores.pkcs12'],
  [{ usages: ['netscape sgc'] }, 'NotServed', 'netscape sgc'],
  [{ renewal: { policy: 'Disabled' } }, 'NotServed', 'spec.renewal.policy: Disabled'],
  [
    { renewal: { policy: 'RenewBefore', windows: [{ cron: '0 2 * * *' }] } },
    'NotServed',
    'spec.renewal.windows',
  ],
  [{ renewal: { policy: 'Sometimes' } }, 'InvalidRequest', 'spec.renewal.policy'],
  [
    { uris: ['spiffe://cluster.local/x', 'spiffe://cluster.local./x'] },
    'InvalidRequest',
    'spec.uris.1',
  ],
  [{ uris: ['https://example.com/100%'] }, 'InvalidRequest', 'spec.uris.0'],
  [{ duration: '90d' }, 'InvalidRequest', 'spec.duration'],
  [{ duration: '59m' }, 'InvalidRequest', 'at least 1h'],
  [{ duration: '2h', renewBefore: '2h' }, 'InvalidRequest', 'less than spec.duration'],
  [{ renewBefore: '1h', renewBeforePercentage: 5 }, 'InvalidRequest', 'not both'],
  [{ dnsNames: [] }, 'InvalidRequest', 'needs a commonName'],
  [{ dnsNames: ['a', '$(SERVICE).svc'] }, 'InvalidRequest', 'spec.dnsNames.1'],
  [{ dnsNames: Array(251).fill('a') }, 'InvalidRequest', '250'],
  [{ ipAddresses: ['10.0.0'] }, 'InvalidRequest', 'spec.ipAddresses.0'],
  [{ secretName: 'tls-certrotor' }, 'InvalidRequest', 'spec.secretName'],
  [{ secretTemplate: { annotations: { 'certrotor/paused': '' } } }, 'InvalidRequest', 'paused'],
])('case %# is refused, with its place', (more, reason, words) => {
  expect(read(more)).toEqual({ reason, message: expect.stringContaining(words) });
});

test('whatever a field holds, the request is refused or has the names that were given', () => {
  const field = fc.constantFrom(
    ...['commonName', 'subject', 'isCA', 'usages', 'privateKey', 'secretTemplate', 'keystores'],
    ...['duration', 'renewBefore', 'renewBeforePercentage', 'uris', 'ipAddresses', 'issuerRef'],
  );
  const property = fc.property(field, fc.jsonValue(), (name, value) => {
    const asked = read({ [name]: value });
    if ('reason' in asked) expect(asked.message).toContain(name);
    else expect(asked.request.names.dns).toEqual(LEAST.dnsNames);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});
