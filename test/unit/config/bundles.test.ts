import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseConfig } from '../../../lib/config/load.js';
import { makeCa } from '../../support/pki.js';

const ca = await makeCa();
const shop = { name: 'shop', secret: 'shop/tls', service: 'shop/hook' };
const target = { configMap: 'corp-ca', key: 'ca.crt' };
const corp = { name: 'corp', sources: [{ publicRoots: true }], target };
const load = (...trustBundles: object[]) =>
  parseConfig(JSON.stringify({ certificates: [shop], trustBundles }, null, 1), '/etc/fleet/c.json');

function complaint(...bundles: object[]) {
  try {
    load(...bundles);
  } catch (error) {
    return String(error);
  }
  throw new Error('it was accepted');
}

test('every kind of source is resolved, with its defaults', () => {
  const sources = [
    { file: '../root.pem' },
    { inline: ca.cert },
    { configMap: 'a/b', key: 'c' },
    { secret: 'a/b', key: 'c', from: 'hub' },
    { publicRoots: true },
    { certificate: 'shop' },
    { certificate: 'shop', clusterSelector: '', insecureAllowUnconstrained: true },
  ];
  const object = { type: 'object', namespace: 'a', name: 'b', key: 'c' };
  expect(
    load({ ...corp, sources, target: { ...target, pkcs12: { key: 'p12' } } }).trustBundles,
  ).toEqual([
    {
      name: 'corp',
      filterExpired: false,
      sources: [
        { type: 'file', path: '/etc/root.pem' },
        { type: 'inline', pem: ca.cert },
        { ...object, kind: 'ConfigMap', from: 'member' },
        { ...object, kind: 'Secret', from: 'hub' },
        { type: 'publicRoots' },
        { type: 'certificate', name: 'shop', insecureAllowUnconstrained: false },
        { type: 'certificate', name: 'shop', clusters: [], insecureAllowUnconstrained: true },
      ],
      target: {
        kind: 'ConfigMap',
        name: 'corp-ca',
        key: 'ca.crt',
        pkcs12: { key: 'p12', password: 'changeit' },
      },
    },
  ]);
});

test('a file with bundles needs no certificates', () => {
  expect(parseConfig(JSON.stringify({ trustBundles: [corp] }), 'f').certificates).toEqual([]);
  expect(() => parseConfig('trustBundles:', 'f')).toThrow('add certificates or trustBundles');
});

test('the examples in the manual load', () => {
  const examples = [
    ...readFileSync('docs/reference/trust-bundles.md', 'utf8').matchAll(/```yaml\n(.*?)```/gs),
  ];
  expect(examples).not.toEqual([]);
  for (const [, text] of examples) expect(parseConfig(text!, 'f').trustBundles).toBeDefined();
});

test.each([
  [{}, 'names no source'],
  [{ file: '' }, 'is empty'],
  [{ fiel: 'a' }, 'did you mean "file"?'],
  [{ file: 'a', publicRoots: true }, 'publicRoots: cannot share an entry with file'],
  [{ file: 'a', from: 'hub' }, 'from: is for configMap and secret sources, not file'],
  [{ configMap: 'a/b' }, 'key: is required'],
  [{ configMap: 'b', key: 'c' }, 'must be NAMESPACE/NAME'],
  [{ secret: 'a/b', key: 'c', from: 'hbu' }, 'choose from member, hub'],
  [{ publicRoots: false }, 'can only be true'],
  [{ certificate: 'shpo' }, 'no certificate is named "shpo"; did you mean "shop"?'],
  [{ certificate: 'shop', insecureAllowUnconstrained: true }, 'has no effect'],
  [{ configMap: 'a/corp-ca', key: 'ca.crt' }, 'would overwrite its own source'],
  [{ inline: '' }, 'is empty'],
])('the source %j is refused', (source, cause) => {
  expect(complaint({ ...corp, sources: [source] })).toContain(cause);
});

test.each([
  [{ key: 'a' }, 'give either configMap: NAME or secret: NAME'],
  [{ ...target, secret: 'a' }, 'give either'],
  [{ ...target, configMap: 'a/b' }, 'must be a name alone'],
  [{ ...target, pkcs12: { key: 'ca.crt' } }, 'pkcs12.key: is the key of the PEM too'],
  [{ ...target, pkcs12: { key: 'p', password: 'é' } }, 'printable ASCII'],
  [{ secret: 'tls', key: 'a' }, 'shop/tls is the Secret of the certificate "shop"'],
  [{ secret: 'tls-certrotor', key: 'a' }, 'is the record of the certificate "shop"'],
])('the target %j is refused', (target, cause) => {
  expect(complaint({ ...corp, target })).toContain(cause);
});

test('a target may share a name with what its selector keeps it away from', () => {
  const namespaceSelector = 'kubernetes.io/metadata.name!=shop';
  const sources = [{ secret: 'shop/tls', key: 'ca.crt' }];
  const bundle = { ...corp, sources, target: { secret: 'tls', key: 'ca.crt', namespaceSelector } };
  expect(load(bundle).trustBundles).toHaveLength(1);
});

test('two bundles may share neither a name nor a key that both could write', () => {
  const other = (changes: object) => ({
    ...corp,
    name: 'other',
    target: { ...target, ...changes },
  });
  expect(complaint(corp, corp)).toContain('another bundle is named "corp"');
  expect(complaint(corp, other({}))).toContain('both claim the key ca.crt of ConfigMap corp-ca');
  expect(complaint(corp, other({ key: 'b', pkcs12: { key: 'ca.crt' } }))).toContain(
    'trustBundles[1].target.pkcs12.key: bundles "corp" and "other"',
  );
  expect(load(corp, other({ key: 'b' })).trustBundles).toHaveLength(2);
  expect(
    load({ ...corp, clusterSelector: 'a' }, { ...other({}), clusterSelector: '!a' }).trustBundles,
  ).toHaveLength(2);
});

test.each(['inline', 'file', 'secret', 'configMap', 'certificate', 'key'])(
  'a private key pasted under %s is refused at its place, and not quoted',
  (key) => {
    const message = complaint({ ...corp, sources: [{ [key]: ca.cert + ca.key }] });
    expect(message).toMatch(new RegExp(`c.json:\\d+:\\d+: trustBundles.0..sources.0..${key}: `));
    expect(message).not.toMatch(/[A-Za-z\d+/]{32}/);
  },
);
