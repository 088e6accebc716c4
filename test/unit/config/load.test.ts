import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { parseConfig } from '../../../lib/config/load.js';
import { UsageError } from '../../../lib/util/errors.js';
import { DAY, MINUTE } from '../../../lib/util/time.js';

const shop = { name: 'shop', secret: 'shop/tls', service: 'shop/hook' };
const cart = { name: 'cart', secret: 'cart/tls', service: 'cart/hook' };
const load = (file: object) => parseConfig(JSON.stringify(file, null, '\t'), '/etc/fleet/c.json');
const loadShop = (settings: object) =>
  load({ certificates: [{ ...shop, ...settings }] }).certificates[0];
const manual = readFileSync('docs/reference/configuration.md', 'utf8');
const manualExamples = [...manual.matchAll(/```yaml\n(.*?)```/gs)].map(([, text]) => text!);

describe('a good file', () => {
  it('needs only a name, a Secret and a Service', () => {
    expect(load({ certificates: [shop] })).toMatchObject({
      concurrency: 32,
      requestTimeout: 10_000,
      certificates: [
        {
          name: 'shop',
          secret: { namespace: 'shop', name: 'tls' },
          services: [{ namespace: 'shop', name: 'hook' }],
          dnsNames: [],
          ipAddresses: [],
          targets: [],
          keys: {},
          duration: 365 * DAY,
          renewBefore: { fraction: 0.33 },
          ca: { duration: 1825 * DAY, renewBefore: { fraction: 0.33 } },
          propagationDelay: 2 * MINUTE,
          mode: 'manage',
          takeOver: false,
        },
      ],
    });
  });

  it('merges ca and keys with defaults key by key, and replaces the rest', () => {
    const { certificates } = load({
      defaults: { service: 'a/b', dnsNames: ['a'], ca: { duration: '9d' }, keys: { cert: 'c' } },
      certificates: [
        { name: 'x', secret: 'a/b', dnsNames: ['b'], ca: { maxOverlap: '1d' }, keys: { key: 'k' } },
      ],
    });
    expect(certificates[0]).toMatchObject({
      services: [{ namespace: 'a', name: 'b' }],
      dnsNames: ['b'],
      ca: { duration: 9 * DAY, maxOverlap: DAY },
      keys: { cert: 'c', key: 'k' },
    });
  });

  it('has its paths taken from its own folder', () => {
    expect(load({ clusters: [{ kubeconfig: '../kube' }], certificates: [] }).clusters).toEqual([
      { type: 'kubeconfig', path: '/etc/kube', contexts: [], labels: {} },
    ]);
  });

  it('gets one spelling of each name and address', () => {
    expect(
      loadShop({
        dnsNames: ['A.Example.', 'a.example', '*.example'],
        ipAddresses: ['2001:DB8:0::1'],
      }),
    ).toMatchObject({
      dnsNames: ['a.example', '*.example'],
      ipAddresses: ['2001:db8::1'],
    });
  });

  it.each([
    ['ValidatingWebhookConfiguration/a', { kind: 'ValidatingWebhookConfiguration', name: 'a' }],
    [
      'mutatingwebhookconfigurations/a/b.c',
      { kind: 'MutatingWebhookConfiguration', name: 'a', webhook: 'b.c' },
    ],
    ['crds/a.b', { kind: 'CustomResourceDefinition', name: 'a.b' }],
    ['apiservice.apiregistration.k8s.io/v1.a', { kind: 'APIService', name: 'v1.a' }],
    ['provider/a', { kind: 'Provider', name: 'a' }],
  ])('may name the target %s', (text, target) =>
    expect(loadShop({ targets: [text] })?.targets).toEqual([target]),
  );

  it('may be any example in the manual', () => {
    expect(manualExamples).not.toEqual([]);
    for (const text of manualExamples) expect(parseConfig(text, 'f').certificates).not.toEqual([]);
  });
});

describe('a bad file', () => {
  it('has every fault listed in order, with its place, key and remedy', () => {
    const text = `defaults:
  renewBefore: 30d
certificates:
  - name: a
    secret: a/tls
    servcie: a/hook
    duration: 90
  - {name: b, secret: b/tls, service: b/hook, duration: 20d}
concurency: 4
`;
    expect(() => parseConfig(text, 'f.yaml')).toThrow(
      [
        'f.yaml:4:5: certificates[0].service: is required; add service: NAMESPACE/NAME',
        'f.yaml:6:5: certificates[0].servcie: unknown key; did you mean "service"?',
        'f.yaml:7:5: certificates[0].duration: 90 has no unit; write 90s or 90m or 90h or 90d',
        'f.yaml:8:47: certificates[1].duration: renewBefore (30d) must be less than duration (20d), or every run would renew; shorten it, or give a share such as 33%',
        'f.yaml:9:1: concurency: unknown key; did you mean "concurrency"?',
      ].join('\n'),
    );
  });

  it.each([
    [{ duration: '30d', renewBefore: '720h' }, 'less than duration'],
    [{ ca: { duration: '30d', renewBefore: '30d' } }, 'ca.renewBefore (30d) must be less'],
    [{ renewBefore: '30d', ca: { duration: '30d' } }, 'no leaf outlives its CA'],
    [{ renewBefore: '100%' }, 'below 100%'],
    [{ renewBefore: 33 }, 'write 33%'],
    [{ duration: '0s' }, 'too short'],
    [{ ca: { maxOverlap: '1m' } }, 'at least propagationDelay (2m)'],
    [{ ca: { maxoverlap: '1d' } }, 'did you mean "maxOverlap"'],
    [{ name: undefined }, 'name: is required'],
    [{ name: 7 }, 'put it in quotes'],
    [{ secret: 'tls' }, 'such as my-namespace/tls'],
    [{ secret: 'Shop/tls' }, 'not a namespace name'],
    [{ secret: `a/${'b'.repeat(244)}` }, 'too long for its record'],
    [{ service: 'a/b.c' }, 'service: "b.c" is not a Service name'],
    [{ service: ['a/b', 'c'] }, 'service[1]: "c" must be NAMESPACE/NAME'],
    [{ service: [] }, 'at least one Service'],
    [{ service: { name: 'a' } }, 'not a mapping'],
    [{ dnsNames: ['a.*.b'] }, 'not a DNS name'],
    [{ dnsNames: ['192.0.2.1'] }, 'move it to ipAddresses'],
    [{ dnsNames: 'a.b' }, 'must be a list'],
    [{ ipAddresses: ['192.0.2.0/24'] }, 'not an IP address'],
    [{ keys: { cert: 'tls.key' } }, 'would both be "tls.key"'],
    [{ keys: { cert: 'a/b' } }, 'not a Secret key'],
    [{ targets: ['apiservce/a'] }, 'did you mean "apiservice"'],
    [{ targets: ['crd/a/b'] }, 'only a webhook configuration'],
    [{ algorithm: 'rsa2048' }, 'did you mean "rsa-2048"'],
    [{ takeOver: 'yes' }, 'true or false'],
    [{ clusterSelector: null }, 'has no value'],
    [{ clusterSelector: 'env: prod' }, 'not a label key'],
  ])('is one with %j', (settings, message) => expect(() => loadShop(settings)).toThrow(message));

  it.each([
    ['', 'the file is empty'],
    ['hello', 'the file: must be a mapping'],
    ['kind: Fleet', 'certificates: is required'],
    ['{certificates: [], clusters: []}', 'the list is empty'],
    ['{certificates: [], concurrency: 0}', 'from 1 to 1024'],
    ['{certificates: [], clusters: [{kubeconfig: a, labels: {a b: c}}]}', 'not a label key'],
  ])('is "%s"', (text, message) => expect(() => parseConfig(text, 'f')).toThrow(message));

  it('is refused with a place, never with a crash, however it was damaged', () => {
    const splinter = fc.string({
      unit: fc.constantFrom(...'ab1 \n\t:-[]{}&*!<#"\'|>,/%?'),
      maxLength: 4,
    });
    fc.assert(
      fc.property(
        fc.constantFrom(...manualExamples),
        fc.nat(),
        fc.nat(30),
        splinter,
        (text, at, cut, insert) => {
          const start = at % text.length;
          try {
            parseConfig(text.slice(0, start) + insert + text.slice(start + cut), 'f');
          } catch (error) {
            expect(error).toBeInstanceOf(UsageError);
            expect(String(error)).toMatch(/^UsageError: f:\d+:\d+: /);
          }
        },
      ),
      { seed: 1, numRuns: 500 },
    );
  });
});

describe('two certificates', () => {
  const loadBoth = (first: object, second: object) =>
    load({
      certificates: [
        { ...shop, ...first },
        { ...cart, ...second },
      ],
    });

  it.each([
    [{}, { name: 'shop' }, 'another certificate is named "shop"'],
    [{}, { secret: 'shop/tls' }, 'both claim Secret shop/tls;'],
    [{}, { secret: 'shop/tls-certrotor' }, '"shop" (for its record) and "cart"'],
    [{ secret: 'cart/tls-certrotor' }, {}, '"shop" and "cart" (for its record)'],
    [{}, { service: ['a/b', 'shop/hook'], targets: ['crd/a'] }, 'both claim Service shop/hook'],
    [
      { targets: ['crd/a'] },
      { targets: ['CustomResourceDefinition/a'] },
      'both claim CustomResourceDefinition a',
    ],
    [
      { targets: ['vwc/a'] },
      { targets: ['vwc/a/b'] },
      'both claim ValidatingWebhookConfiguration a',
    ],
    [
      { clusterSelector: 'env=a' },
      { secret: 'shop/tls', clusterSelector: 'zone=b' },
      'both claim Secret',
    ],
  ])('collide as %j and %j', (first, second, message) =>
    expect(() => loadBoth(first, second)).toThrow(message),
  );

  it.each([
    [{ targets: ['vwc/a/b'] }, { service: 'shop/hook', targets: ['vwc/a/c'] }],
    [{ clusterSelector: 'env=a' }, { ...shop, name: 'other', clusterSelector: 'env!=a' }],
  ])('coexist as %j and %j', (first, second) =>
    expect(loadBoth(first, second).certificates).toHaveLength(2),
  );
});
