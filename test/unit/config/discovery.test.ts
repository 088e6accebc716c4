import { expect, test } from 'vitest';
import { parseConfig } from '../../../lib/config/load.js';
import { certificateNamed } from '../../../lib/sweep/job-config.js';
import { DAY } from '../../../lib/util/time.js';

const load = (text: string) => parseConfig(text, 'f');

test('a file with only discovery is complete, and monitors', () => {
  expect(load('discovery: {}')).toMatchObject({
    certificates: [],
    discovery: { exclude: [], template: { mode: 'monitor' } },
  });
  expect(load('defaults: {mode: manage}\ndiscovery: {}').discovery?.template.mode).toBe('monitor');
});

test('found certificates take the policy of defaults, and nothing about one server', () => {
  const { discovery } = load(`
discovery: {mode: manage}
defaults:
  {duration: 40d, ca: {duration: 400d}, algorithm: rsa-2048, clusterSelector: env=prod,
   issuer: {caSecret: pki/ca}, takeOver: true, dnsNames: [a.example], ipAddresses: [192.0.2.7],
   targets: [vwc/a], restart: [deploy/a], liveAddresses: ['a.example:443'], awaitInstall: false}`);
  expect(discovery).toMatchObject({
    clusterSelector: [{ key: 'env' }],
    template: {
      duration: 40 * DAY,
      ca: { duration: 400 * DAY },
      algorithm: 'rsa-2048',
      issuer: undefined,
      takeOver: false,
      createSecret: 'whenInstalled',
      dnsNames: [],
      ipAddresses: [],
      targets: [],
      restart: [],
      liveAddresses: [],
    },
  });
  expect(discovery?.issuerFor('shop/hook')).toBeUndefined();
});

test.each([
  ['discovery:', /^f:1:1: discovery.* is empty; write \{\}/],
  ['discovery: true', /^f:1:\d+: discovery/],
  ['discovery: {mode: managed}', /^f:1:\d+: discovery\.mode.*"manage"/],
  ['discovery: {exclued: [a/b]}', /did you mean "exclude"/],
  ['discovery: {exclude: [kube-system]}', /^f:1:\d+: .*such as kube-system\/\*/],
  ['discovery: {exclude: [Shop/Hook]}', /in lower case/],
  ['discovery: {exclude: [a/b/c]}', /must be NAMESPACE\/SERVICE/],
  ['discovery: {namespaceSelector: "a in"}', /^f:1:\d+: discovery\.namespaceSelector/],
  ['discovery: {}\ndefaults: {duration: 9d, renewBefore: 9d}', /^f:2:\d+: defaults\.renewBefore/],
])('%j is refused with its place', (text, message) => {
  expect(() => load(text)).toThrow(message);
});

test.each([
  ['shop/hook', true],
  ['hook.example.com', true],
  ['127.0.0.1:8443', true],
  ['[::1]:8443', true],
  ['localhost', true],
  ['shop', false],
  ['shop/*', false],
  ['../hook', false],
  ['a/b/c', false],
  ['', false],
])('whether %j may be the name of a found server is %j', (name, expected) => {
  expect(certificateNamed(load('discovery: {}'), name) !== undefined).toBe(expected);
  expect(certificateNamed(load('certificates: []'), name)).toBeUndefined();
});
