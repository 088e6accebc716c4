import { inspect } from 'node:util';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { decodeRecord, encodeRecord } from '../../../../lib/certificates/record/format.js';
import { parseConfig } from '../../../../lib/config/load.js';
import { ReconcileError } from '../../../../lib/job/failure.js';
import { foreignPair, Shop } from '../../../support/certificates.js';
import { makeCa } from '../../../support/pki.js';

/** Format version 1, every field. This must keep opening as it is. */
async function version1() {
  const [{ ca, leaf }, staged, earlier] = [await foreignPair(), await makeCa(), await makeCa()];
  const at = '2026-12-25T08:00:00.000Z';
  return {
    version: 1,
    signer: { certificate: ca.cert, key: ca.key, neededUntil: at },
    staged: {
      certificate: staged.cert,
      key: staged.key,
      neededUntil: at,
      held: { since: at, evidence: 'e' },
    },
    earlier: [{ certificate: earlier.cert, neededUntil: at, replacedAt: at }],
    strangers: [{ fingerprint: 'f', seenAt: at }],
    inheriting: false,
    formerKeys: ['j'],
    retiredKeys: ['k'],
    leaf: leaf.cert,
    layout: {
      type: 'Opaque',
      cert: 'c',
      key: 'k',
      ca: 'a',
      caKey: 'ca.key',
      keyEncoding: 'pkcs8',
      certController: false,
    },
    requested: { scope: 'ca', replaces: 'f' },
    restartOwed: true,
    order: { key: leaf.key, terms: 't', placedAt: at, chain: [leaf.cert] },
    delivered: { fingerprint: 'f', at },
    requestIds: ['one'],
    writes: [{ id: 'i', at, object: 'APIService/shop', by: 'argocd', found: 'd', undone: true }],
  };
}

const stored = (value: unknown) => ({ 'record.json': JSON.stringify(value) });

describe('the stored record', () => {
  it('opens whole from format version 1', async () => {
    const json = await version1();
    expect(JSON.parse(encodeRecord(decodeRecord(stored(json), 'r')!)['record.json']!)).toEqual(
      json,
    );
  });

  it('names the terms of an order as version 1 did, so that an upgrade gives up no request', async () => {
    const issuer = {
      signerName: 'example.com/serving',
      subject: { commonName: 'hook' },
      caBundle: { inline: (await makeCa()).cert },
    };
    const certificate = {
      name: 'shop',
      secret: 'shop/tls',
      service: 'shop/hook',
      duration: '30d',
      algorithm: 'ecdsa-p384',
      ipAddresses: ['10.0.0.1'],
      issuer,
    };
    const config = parseConfig(JSON.stringify({ certificates: [certificate] }), 'certrotor.yaml');
    const shop = new Shop(config.certificates[0]);
    await shop.run();
    expect(decodeRecord(shop.secret('tls-certrotor'), 'r')?.order?.terms).toBe(
      '146fe1844ea0587de9ad263acba3f4f77e5cfd664db60b01eb41ed4a4e4e7e72',
    );
  });

  it('goes on with a wait that was stored with two digests, by the one that is still made', async () => {
    const json = await version1();
    const staged = { ...json.staged, held: { ...json.staged.held, stamps: 's' } };
    expect(decodeRecord(stored({ ...json, staged }), 'r')?.staged?.held).toEqual({
      since: Date.parse(staged.held.since),
      evidence: 's',
    });
  });

  it('keeps what later releases add to version 1, and replaced keys in entries of their own', async () => {
    const json = await version1();
    const [{ at }] = json.writes as [(typeof json.writes)[0]];
    const added = {
      ...json,
      writes: json.writes.map((write) => ({ ...write, guessed: true })),
      adopted: ['a'],
      restore: '7',
      ahead: true,
      settings: [{ digest: 'd', at }],
      pastLeaves: [{ fingerprint: 'f', notBefore: at, notAfter: at, replacedAt: at }],
      restarts: [{ object: 'Deployment/shop/hook', at }],
    };
    const replaced = { 'replaced.crt': json.leaf, 'replaced.key': json.order.key };
    const { 'record.json': text, ...entries } = encodeRecord(
      decodeRecord({ ...stored(added), ...replaced }, 'r')!,
    );
    expect([JSON.parse(text!), entries]).toEqual([added, replaced]);
  });

  it('shows no key when it is printed', async () => {
    const json = await version1();
    const record = decodeRecord(stored(json), 'r');
    expect(inspect(record, { depth: null }) + JSON.stringify(record)).not.toContain(
      json.signer.key.split('\n')[1],
    );
  });

  it.each([
    ['RecordTooNew', stored({ version: 2 })],
    ['RecordUnreadable', { 'record.json': '{"signer": {"key": "hunter2' }],
    ['RecordUnreadable', stored({ version: 1, signer: { certificate: 'hunter2' } })],
    ['RecordUnreadable', { password: 'hunter2' }],
  ])('is refused untouched and unquoted: %s', async (reason, data) => {
    const shop = new Shop();
    shop.setSecret(data, 'tls-certrotor');
    const result = await shop.run();
    expect([result.state, result.reason, shop.writes]).toEqual(['Broken', reason, []]);
    expect(result.message).not.toContain('hunter2');
  });

  it('is read or refused whatever a field holds', async () => {
    const json = await version1();
    fc.assert(
      fc.property(fc.constantFrom(...Object.keys(json)), fc.jsonValue(), (field, value) => {
        try {
          expect(decodeRecord(stored({ ...json, [field]: value }), 'r')).toHaveProperty('earlier');
        } catch (error) {
          expect(error).toBeInstanceOf(ReconcileError);
        }
      }),
      { seed: 1, numRuns: 300 },
    );
  });
});
