import { describe, expect, it } from 'vitest';
import { type Bundle, readBundle } from '../../../lib/pki/bundle.js';
import type { Certificate } from '../../../lib/pki/certificate.js';
import { checkTls, flawInChain } from '../../../lib/servers/tls.js';
import { makeCa, makeLeaf, makeSelfSigned, type Pair } from '../../support/pki.js';
import { chainFrom, HOST } from '../../support/webhook/observations.js';

const [ca, other] = [await makeCa(), await makeCa()];
const [oldCa, earlyCa] = [await makeCa({ days: [-9, -1] }), await makeCa({ days: [1, 99] })];
const middle = await makeCa({ subject: 'CN=middle' }, ca);
const oldMiddle = await makeCa({ subject: 'CN=middle', days: [-9, -1] }, ca);
const issued = async (from: Pair, options: Parameters<typeof makeLeaf>[1] = {}, ...above: Pair[]) =>
  chainFrom(await makeLeaf(from, { names: [HOST], ...options }), ...above);
const good = await issued(ca);

function check(chain: Bundle | undefined, pem: string, host: string | undefined) {
  const found = checkTls(chain, { host, bundle: readBundle(pem) }, Date.now());
  return found.outcome === 'fails' ? `${found.of} ${found.reason}` : found.outcome;
}

describe('a caller', async () => {
  const pinned = await makeSelfSigned({ names: [HOST] });

  it.for<[string, Bundle, string]>([
    ['a leaf from its CA', good, ca.cert],
    ['a leaf whose CA is beside one that has expired', good, oldCa.cert + ca.cert],
    ['a leaf with its intermediate', await issued(middle, {}, middle), ca.cert],
    ['a wildcard', await issued(ca, { names: ['*.shop.svc'] }), ca.cert],
    ['a leaf that is the caBundle', chainFrom(pinned), pinned.cert],
  ])('accepts %s', ([, chain, pem]) => {
    expect(check(chain, pem, HOST)).toBe('works');
  });

  it.for<[string, Bundle, string]>([
    ['an expired leaf', await issued(ca, { days: [-9, -1] }), 'Expired'],
    ['an early leaf', await issued(ca, { days: [1, 99] }), 'NotYetValid'],
    ['another name', await issued(ca, { names: ['x'] }), 'NameMissing'],
    ['a common name', await issued(ca, { names: [], subject: `CN=${HOST}` }), 'NoSubjectAltName'],
    ["a client's leaf", await issued(ca, { usage: 'clientAuth' }), 'WrongUsage'],
    ['no leaf', [], 'CertificateUnreadable'],
    ['another CA of the same name', await issued(other), 'CABundleMismatch'],
    ['a leaf without its intermediate', await issued(middle), 'CABundleMismatch'],
    ['a CA that expired beside a good one', await issued(oldCa), 'CAExpired'],
    ['an expired intermediate', await issued(oldMiddle, {}, oldMiddle), 'CAExpired'],
  ])('refuses %s', ([, chain, reason]) => {
    expect(check(chain, ca.cert + oldCa.cert, HOST)).toBe(`certificate ${reason}`);
  });

  it.for([
    ['is empty', '', 'CABundleMissing'],
    ['is a placeholder', '\n', 'CABundleMissing'],
    ['is no PEM', 'ca.crt', 'CABundleMissing'],
    ['has expired', oldCa.cert, 'CAExpired'],
    ['is not valid yet', earlyCa.cert, 'CAExpired'],
  ] as const)('fails whatever is served if its caBundle %s', ([, pem, reason]) => {
    for (const chain of [good, undefined])
      expect(check(chain, pem, HOST)).toBe(`caBundle ${reason}`);
  });

  it('is not known to accept what was not seen', () => {
    expect(check(undefined, ca.cert, HOST)).toBe('unknown');
  });

  it('with no caBundle may trust a public name, but still checks that name', async () => {
    const chain = await issued(ca, { names: ['a.test', '192.0.2.1'] });
    expect(['a.test', 'b.test', '192.0.2.1'].map((host) => check(chain, '', host))).toEqual([
      'unknown',
      'certificate NameMissing',
      'caBundle CABundleMissing',
    ]);
  });

  it('with no host asks only for a way to a CA', async () => {
    const chain = await issued(ca, { names: [], usage: 'clientAuth' });
    expect([ca, other].map(({ cert }) => check(chain, cert, undefined))).toEqual([
      'works',
      'certificate CABundleMismatch',
    ]);
  });
});

describe('a chain whose signatures lead to the caBundle', async () => {
  const whole = await issued(middle, {}, middle, ca);
  const [LEAF, MIDDLE, ROOT] = [0, 1, 2];
  const CRITICAL = { flaws: [{ grade: 'unusable', cause: 'has a critical extension' }] } as const;
  const WEAK = { flaws: [{ grade: 'signature', cause: 'is signed with SHA-1' }] } as const;
  const CLIENT_AUTH = '1.3.6.1.5.5.7.3.2';

  it.for<[string, number, Partial<Certificate>]>([
    ['^has a critical extension', LEAF, CRITICAL],
    ['^is signed with SHA-1', LEAF, WEAK],
    ['^is from the CA \\w+, which is signed with SHA-1', MIDDLE, WEAK],
    ['which is no CA', MIDDLE, { maySign: false }],
    ['which allows no more intermediates', ROOT, { maxIntermediates: 0 }],
    ['which has a critical extension', ROOT, CRITICAL],
    ['which may not sign for servers', MIDDLE, { extendedKeyUsages: [CLIENT_AUTH] }],
  ])('is refused with its flaw: %s', ([flaw, place, change]) => {
    const all = whole.with(place, { ...whole[place]!, ...change });
    const bundle = { ...readBundle(ca.cert), certificates: all.slice(ROOT) };
    expect(checkTls(all.slice(0, ROOT), { host: HOST, bundle }, Date.now())).toMatchObject({
      reason: 'CABundleMismatch',
      cause: expect.stringMatching(flaw),
    });
  });

  it("has no flaw in a root's own signature", () => {
    const root = { ...whole[ROOT]!, ...WEAK };
    expect(flawInChain(whole.slice(0, ROOT), [root])).toBeUndefined();
  });

  it('is not blamed for a flaw where its CA is simply missing', () => {
    const leaf = { ...whole[LEAF]!, ...CRITICAL };
    expect(flawInChain([leaf, whole[MIDDLE]!], chainFrom(other))).toBeUndefined();
  });
});
