import { expect, test } from 'vitest';
import { parseConfig } from '../../../lib/config/load.js';

const load = (text: string) => parseConfig(text, 'f');

test('a file with only certManager is complete, and switches no ClusterIssuer on', () => {
  expect(load('certManager: {}').certManager).toMatchObject({
    clusterIssuers: [],
    clusterResourceNamespace: 'cert-manager',
  });
});

test("the issuer of defaults signs nothing that a cluster's object asks for", () => {
  const { certManager } = load(`
defaults: {issuer: {caSecret: pki/ca}}
certManager: {clusterIssuers: [a, {name: b, dnsNames: ['*.{namespace}.svc']}]}`);
  expect(certManager?.template.issuer).toBeUndefined();
  expect(certManager?.clusterIssuers).toMatchObject([
    { name: 'a', dnsNames: [], usages: ['server auth'] },
    { name: 'b', dnsNames: ['*.{namespace}.svc'] },
  ]);
});

test.each([
  ['certManager:\n  clusterIssuer: [a]', /f:2.*clusterIssuers/s],
  ['certManager:\n  clusterIssuers:\n    - name: a\n      dnsName: [b]', /f:4.*dnsNames/s],
  [
    "certManager:\n  clusterIssuers:\n    - {name: a, dnsNames: ['{ns}.svc']}",
    /f:3.*\{namespace\}/s,
  ],
  ['certManager:\n  clusterIssuers:\n    - a\n    - {name: a}', /f:4.*earlier/s],
  ['certManager:\n  clusterIssuers: [A_B]', /f:2.*ClusterIssuer/s],
])('%j is refused at its line', (text, words) => {
  expect(() => load(text)).toThrow(words);
});
