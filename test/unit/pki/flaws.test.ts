import { describe, expect, it } from 'vitest';
import { readBundle } from '../../../lib/pki/bundle.js';
import { readChain } from '../../../lib/pki/certificate.js';
import { covers, NO_NAMES, uriHost } from '../../../lib/pki/names.js';
import { whyNotWritable } from '../../../lib/pki/writable.js';
import { checkTls } from '../../../lib/servers/tls.js';
import {
  basicConstraints,
  type Blueprint,
  caBlueprint,
  constraints,
  der,
  extension,
  forge,
  forgeChain,
  hex,
  keyOf,
  leafBlueprint,
  NAME,
  sequence,
  subject,
} from '../../support/chains/forge.js';

const HOST = 'hook.shop.svc';
type Change = Partial<Blueprint>;
type Changes = Partial<Record<'leaf' | 'middle' | 'root', Change>>;
const having = (more: Buffer): Change => ({ extensions: { more } });
const named = (name: Buffer): Change => ({ names: [NAME.dns(HOST), name] });
const pemsOf = ({ leaf, middle, root }: Changes): string[] =>
  forgeChain([
    leafBlueprint(HOST, leaf),
    caBlueprint('middle', middle),
    caBlueprint('root', root),
  ]).map(({ cert }) => cert);
const check = (served: string, caBundle: string) =>
  checkTls(readChain(served), { host: HOST, bundle: readBundle(caBundle) }, Date.now());

describe('the verdict and what is written are two questions', () => {
  const onUris = having(constraints([NAME.uri('example.com')]));
  const excluding = (base: Buffer) => having(constraints([], [base]));

  it.for<[string, Changes, string, RegExp | undefined]>([
    ['nothing unusual', {}, 'works', undefined],
    ['a root that signs itself with SHA-1', { root: { hash: 'sha1' } }, 'works', undefined],
    ['a version 1 root', { root: { version: 1 } }, 'works', undefined],
    [
      'a path length of 128',
      { root: { extensions: { basic: basicConstraints(der(2, hex('0080'))) } } },
      'works',
      undefined,
    ],
    [
      'a directory constraint that is not critical',
      { root: having(constraints([NAME.directory('a')], [], false)) },
      'works',
      undefined,
    ],
    [
      'a URI within its constraint',
      { root: onUris, leaf: named(NAME.uri('a://b.example.com:1/')) },
      'works',
      undefined,
    ],
    [
      'a CA of 1024 bits',
      { middle: { key: keyOf('rsa1024') } },
      'works',
      /\(middle\) has an RSA key of 1024/,
    ],
    ['a CA on P-224', { root: { key: keyOf('p224') } }, 'works', /\(root\) has a P-224 key/],
    [
      'a critical key identifier',
      { root: having(extension('14', der(4, 'a'), true)) },
      'unknown',
      /2\.5\.29\.14 as critical/,
    ],
    [
      'a URN under any constraint',
      { root: excluding(NAME.dns('a.org')), leaf: named(NAME.uri('urn:a')) },
      'unknown',
      /its names/,
    ],
    [
      'a wildcard over an excluded name',
      { root: excluding(NAME.dns('b.a.org')), leaf: named(NAME.dns('*.a.org')) },
      'unknown',
      /its names/,
    ],
    [
      'a URI outside its constraint',
      { root: onUris, leaf: named(NAME.uri('a://other.org')) },
      'fails',
      /\(root\) may not sign its names/,
    ],
    [
      "an intermediate's excluded mailbox",
      { root: excluding(NAME.email('a.org')), middle: { names: [NAME.email('x@a.org')] } },
      'fails',
      /a CA below it/,
    ],
    [
      'a trailing dot under a constraint',
      { root: onUris, leaf: named(NAME.dns('a.org.')) },
      'fails',
      /its names/,
    ],
    ['a version 1 intermediate', { middle: { version: 1 } }, 'fails', /\(middle\) is of version 1/],
    ['an Ed448 CA', { middle: { key: keyOf('ed448') } }, 'fails', /algorithm that Go refuses/],
    [
      'a root on secp256k1',
      { root: { key: keyOf('secp256k1') } },
      'fails',
      /a curve that Go lacks/,
    ],
    [
      'an underscore in a PrintableString',
      { leaf: { subject: subject('a_b', 0x13) } },
      'fails',
      /new certificate has a subject/,
    ],
    [
      'a repeated extension',
      { middle: having(basicConstraints()) },
      'fails',
      /same extension twice/,
    ],
    [
      'an unknown critical extension',
      { leaf: having(extension('1.2.3', sequence(), true)) },
      'fails',
      /not know, 1\.2\.3/,
    ],
  ])('for %s', ([, changes, outcome, refusal]) => {
    const pems = pemsOf(changes);
    const [leaf, ...cas] = readChain(pems.join(''));
    expect([
      check(pems[0]! + pems[1]!, pems[2]!).outcome,
      whyNotWritable({ leaf: leaf!, cas, isForServers: true }),
    ]).toEqual([outcome, refusal && expect.stringMatching(refusal)]);
  });
});

describe('a certificate that Go cannot parse', () => {
  const [leaf, middle, root] = pemsOf({});
  const served = leaf! + middle!;
  const odd = forge(caBlueprint('odd', { key: keyOf('explicit') })).cert;
  const garbage = '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n';

  it.for([odd, garbage])('is passed over in a caBundle, and spoils a chain: %#', (pem) => {
    expect(check(served, pem + root!).outcome).toBe('works');
    for (const chain of [served + pem, pem + served])
      expect(check(chain, root!)).toMatchObject({ reason: 'CertificateUnreadable' });
  });

  it('is named where the caBundle has no other', () => {
    expect(check(served, odd)).toMatchObject({
      of: 'caBundle',
      cause: expect.stringContaining('explicit EC'),
    });
  });
});

it.for([
  ['spiffe://user@cluster.local:1/x?%#y', 'cluster.local:1'],
  ['https://[::1]/', '[::1]'],
  ['urn:100%', ''],
  ['spiffe://cluster.local./x', undefined],
  ['spiffe://a..b/x', undefined],
  ['https://a:port/', undefined],
  ['https://a/100%', undefined],
  ['https://a%41/', undefined],
])('Go finds in %s the host %s', ([uri, host]) => {
  expect(uriHost(uri!)).toBe(host);
});

it("a host's trailing dot is dropped, and a name's is not", () => {
  const matches = (name: string, host: string) => covers({ ...NO_NAMES, dns: [name] }, host);
  expect([
    matches('a.org', 'a.org.'),
    matches('*.a.org', 'b.a.org.'),
    matches('a.org.', 'a.org'),
  ]).toEqual([true, true, false]);
});
