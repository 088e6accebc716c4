import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { isConfined } from '../../../../lib/certificates/plan/facts/confinement.js';
import { readCertificates } from '../../../../lib/pki/certificate.js';
import { foreignPair, HOST, Shop, SPEC } from '../../../support/certificates.js';
import { makeLeaf, type Pair } from '../../../support/pki.js';
import { temporaryFolder } from '../../../support/programs/processes.js';
import { opensslBinary } from '../../../support/programs/tools.js';

const CONFINED = { ca: { ...SPEC.ca, nameConstraints: true } };

function signerOf(shop: Shop): Pair {
  const { certificate, key } = JSON.parse(shop.secret('tls-certrotor')['record.json']!).signer;
  return { cert: certificate, key };
}

async function opensslAccepts(ca: string, leaf: string) {
  const openssl = await opensslBinary();
  const file = join(temporaryFolder(), 'ca.pem');
  writeFileSync(file, ca);
  try {
    return execFileSync(openssl, ['verify', '-CAfile', file], {
      input: leaf,
      stdio: 'pipe',
    }).includes('OK');
  } catch {
    return false;
  }
}

describe('ca.nameConstraints', () => {
  it('makes a CA whose stolen key can vouch for no other name', async () => {
    const shop = new Shop({
      ...CONFINED,
      dnsNames: ['*.shop.example'],
      ipAddresses: ['127.0.0.9'],
    });
    expect((await shop.run()).state).toBe('Healthy');
    const ca = signerOf(shop);
    const accepted = async (name: string) =>
      opensslAccepts(ca.cert, (await makeLeaf(ca, { names: [name] })).cert);
    expect(await opensslAccepts(ca.cert, shop.leaf)).toBe(true);
    expect(await Promise.all([HOST, 'a.shop.example', '127.0.0.9'].map(accepted))).toEqual([
      true,
      true,
      true,
    ]);
    expect(
      await Promise.all(
        ['bank.example', 'a.hook', 'other.shop.svc', '127.0.0.8', '::1'].map(accepted),
      ),
    ).not.toContain(true);
  });

  it('replaces a free CA in stages, and again when a name is added or removed', async () => {
    const shop = new Shop(CONFINED).install(await foreignPair());
    const confined = () => isConfined(readCertificates(signerOf(shop).cert)[0]!, shop.spec);
    expect((await shop.run({ mode: 'status' })).reason).toBe('ConstraintsChanged');
    for (const dnsNames of [[], ['a.example'], []]) {
      shop.set({ dnsNames });
      expect((await shop.run()).state).toBe('Rotating');
      expect([confined(), (await shop.runAndWait()).state, confined()]).toEqual([
        dnsNames.length > 0,
        'Healthy',
        true,
      ]);
    }
  });

  it('is not taken for granted when a constraint is missing or wider', async () => {
    const shop = new Shop(CONFINED);
    await shop.run();
    const ca = readCertificates(signerOf(shop).cert)[0]!;
    const { permitted, excluded } = ca.nameConstraints!;
    const nearMisses = [
      { nameConstraints: undefined },
      {
        nameConstraints: { permitted: { ...permitted, dns: [...permitted.dns, 'svc'] }, excluded },
      },
      { nameConstraints: { permitted: { ...permitted, dns: [] }, excluded } },
      { nameConstraints: { permitted: { ...permitted, uri: [] }, excluded } },
      { nameConstraints: { permitted, excluded: { ...excluded, ip: excluded.ip.slice(1) } } },
      { names: { ...ca.names, dns: ['bank.example'] } },
      { names: { ...ca.names, dns: [] } },
    ];
    expect(isConfined(ca, shop.spec)).toBe(true);
    expect(nearMisses.filter((change) => isConfined({ ...ca, ...change }, shop.spec))).toEqual([]);
  });
});
