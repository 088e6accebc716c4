// What is kept, and what is let go: keys in the Secret, and CAs in the bundles.
import { createHash, createPrivateKey } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import type { Intent } from '../../../../lib/job/operation.js';
import { DAY, HOUR } from '../../../../lib/util/time.js';
import { DELAY, foreignPair, HOST, Shop, SPEC, TARGETS } from '../../../support/certificates.js';
import { encode } from '../../../support/cluster/client.js';
import { certificatesIn, fingerprints, makeCa, makeLeaf, trusts } from '../../../support/pki.js';

const [VALIDATING, MUTATING] = TARGETS as [string, string];
const RECORD = 'tls-certrotor';
const DUE = { days: [-300, 30] } as const;
const NEW_CA: Intent = { kind: 'rotate', scope: 'ca', requestId: 'ca' };
const RETIRE: Intent = { kind: 'retire', force: true };

describe('a key that certrotor replaces', () => {
  it('stays in the record until its certificate expires, by both clocks', async () => {
    const pair = await foreignPair(DUE);
    const shop = new Shop().install(pair);
    await shop.runAndWait();
    shop.now += 31 * DAY;
    await shop.run({ skew: -2 * DAY });
    expect(shop.secret(RECORD)).toMatchObject({
      'replaced.crt': pair.leaf.cert,
      'replaced.key': pair.leaf.key,
    });
    await shop.run();
    expect(Object.keys(shop.secret(RECORD))).toEqual(['record.json']);
  });

  it('is kept even if it is encrypted', async () => {
    const pair = await foreignPair(DUE);
    const options = {
      type: 'pkcs8',
      format: 'pem',
      cipher: 'aes-256-cbc',
      passphrase: 'x',
    } as const;
    const encrypted = createPrivateKey(pair.ca.key).export(options).toString();
    const shop = new Shop().install(pair, { 'ca.key': encrypted });
    await shop.runAndWait();
    expect(shop.secret()['ca.key']).not.toBe(encrypted);
    expect(shop.secret(RECORD)['replaced-ca.key']).toBe(encrypted);
  });

  it('is kept if it was pasted in place of the certificate', async () => {
    const [pair, other] = [await foreignPair(), await makeCa()];
    const shop = new Shop().install(pair, { 'tls.crt': other.key });
    expect((await shop.runAndWait()).state).toBe('Healthy');
    expect(shop.secret(RECORD)['replaced.key']).toContain(pair.leaf.key);
    expect(shop.secret(RECORD)['replaced.key']).toContain(other.key);
  });

  it('is replaced in every entry that a server might read it from', async () => {
    const pair = await foreignPair(DUE);
    const { cert, key } = pair.leaf;
    const shop = new Shop().install(pair, {
      'chain.pem': cert + pair.ca.cert,
      'key.pem': key,
      'both.pem': key + cert,
    });
    expect((await shop.runAndWait()).state).toBe('Healthy');
    const { 'tls.crt': newCert, 'tls.key': newKey, ...copies } = shop.secret();
    expect(newCert).not.toBe(cert);
    expect(copies).toMatchObject({
      'chain.pem': newCert,
      'key.pem': newKey,
      'both.pem': `${newCert}${newKey}`,
    });
  });

  it('is not one that keys.ca names by mistake', async () => {
    const [pair, client] = [await foreignPair(DUE), await foreignPair({ names: ['client'] })];
    const shop = new Shop({ keys: { ca: 'client.key' } }).install(pair, {
      'client.key': client.leaf.key,
    });
    expect((await shop.runAndWait()).reason).toBe('WrongKeys');
    expect(shop.secret()['client.key']).toBe(client.leaf.key);
  });
});

it('a misspelt keys.ca writes nothing', async () => {
  const shop = new Shop({ keys: { ca: 'ca.cert' } }).install(await foreignPair());
  expect(await shop.run()).toMatchObject({ reason: 'WrongKeys', actions: [] });
});

it('a self-signed CA that has the Service as its common name alone is a faulty leaf', async () => {
  const pair = await makeCa({ subject: `CN=${HOST}` });
  const shop = new Shop().install({ ca: pair, leaf: pair });
  expect((await shop.run({ mode: 'status' })).reason).toBe('NoSubjectAltName');
  expect((await shop.runAndWait()).state).toBe('Healthy');
});

describe('the bundles', () => {
  it.each([
    ['retire', {}, RETIRE],
    ['ca.maxOverlap', { ca: { ...SPEC.ca, maxOverlap: HOUR } }, undefined],
  ])(
    'keep the root above an intermediate that still signs, despite %s',
    async (_, settings, intent) => {
      const root = await makeCa({ subject: 'CN=root' });
      const intermediate = await makeCa({}, root);
      const leaf = await makeLeaf(intermediate, { names: [HOST] });
      const shop = new Shop(settings);
      shop.setPair({ ca: intermediate, leaf: { ...leaf, cert: leaf.cert + intermediate.cert } });
      shop.setBundles(root.cert);
      await shop.run();
      shop.now += DAY;
      expect((await shop.run({ intent })).state).toBe('Healthy');
      expect(shop.writes.filter((write) => !write.startsWith('secrets'))).toEqual([]);
    },
  );

  it('get the previous CA back, however many share one object', async () => {
    const shop = new Shop();
    const clientConfig = { service: SPEC.services[0] };
    const webhooks = Array.from({ length: 300 }, (_, index) => ({
      name: `w${index}.example`,
      clientConfig: { ...clientConfig },
    }));
    const wipe = () => shop.put(VALIDATING, { metadata: { name: 'shop' }, webhooks });
    await shop.run();
    const { leaf } = shop;
    await shop.runAndWait({ intent: NEW_CA });
    wipe();
    await shop.run();
    expect([trusts(shop.bundle(), leaf), trusts(shop.bundle(), shop.leaf)]).toEqual([true, true]);
  });

  it('get none of a trust store that a stored record has inherited', async () => {
    const roots = await Promise.all(Array.from({ length: 12 }, () => makeCa()));
    const shop = new Shop();
    await shop.run();
    const at = new Date(shop.now + 300 * DAY).toISOString();
    const earlier = roots.map(({ cert }) => ({
      certificate: cert,
      neededUntil: at,
      replacedAt: at,
    }));
    const record = JSON.parse(shop.secret(RECORD)['record.json']!);
    shop.setSecret({ 'record.json': JSON.stringify({ ...record, earlier }) }, RECORD);
    shop.setBundles('');
    expect((await shop.run()).state).toBe('Healthy');
    expect(fingerprints(shop.bundle())).toHaveLength(1);
  });

  it("lose a planted CA, even one that looks like certrotor's own", async () => {
    const [shop, other] = [new Shop(), new Shop()];
    await Promise.all([shop.run(), other.run()]);
    shop.setBundles(shop.bundle() + other.bundle(), [VALIDATING]);
    await shop.runAndWait();
    expect(fingerprints(shop.bundle())).toHaveLength(1);
  });

  it('are left to an owner that insists on a CA of its own beside ours', async () => {
    const [shop, { cert }] = [new Shop(), await makeCa()];
    await shop.run();
    const theirs = shop.bundle() + cert;
    for (let hour = 0; hour < 6; hour++) {
      shop.setBundles(theirs, [VALIDATING]);
      expect((await shop.runAndWait()).state).toBe('Healthy');
      shop.now += HOUR;
    }
    expect(shop.bundle()).toBe(theirs);
  });
});

describe('a restored record', () => {
  it('is noticed by its age when the backup tool brings back its managed fields too', async () => {
    const shop = new Shop();
    await shop.run();
    const backup = ['shop/tls', `shop/${RECORD}`].map((name) => shop.get('secrets', name));
    await shop.runAndWait({ intent: NEW_CA });
    const { leaf } = shop;
    for (const { metadata, ...rest } of backup)
      shop.put('secrets', {
        ...rest,
        metadata: { ...metadata, creationTimestamp: new Date(shop.now).toISOString() },
      });
    await shop.runAndWait();
    expect(trusts(shop.bundle(), leaf)).toBe(true);
    expect((await shop.run()).actions).toEqual([]);
  });

  it('adopts the CAs of targets that the first run after it left out', async () => {
    const shop = new Shop();
    const misspelt = { ...SPEC, targets: [{ kind: 'APIService', name: 'shpo' }] } as const;
    await shop.run();
    const backup = ['shop/tls', `shop/${RECORD}`].map((name) => shop.get('secrets', name));
    await shop.runAndWait({ intent: NEW_CA });
    const { leaf } = shop;
    for (const secret of backup) shop.restore(secret);
    await shop.run({ spec: misspelt });
    await shop.runAndWait();
    expect(trusts(shop.bundle(), leaf)).toBe(true);
  });

  it("is the only time that a target's annotation can retire a CA", async () => {
    const shop = new Shop();
    await shop.run();
    const { leaf } = shop;
    const spki = certificatesIn(shop.bundle())[0]!.publicKey.export({
      type: 'spki',
      format: 'der',
    });
    const mark = JSON.stringify({
      at: '',
      retiredKeys: [createHash('sha256').update(spki).digest('hex')],
    });
    shop.edit(MUTATING, 'shop', ({ metadata: { annotations } }) => {
      for (const key of Object.keys(annotations)) annotations[key] = mark;
    });
    shop.setBundles(
      '',
      TARGETS.filter((plural) => plural !== MUTATING),
    );
    await shop.run();
    expect([shop.leaf, trusts(shop.bundle(), leaf)]).toEqual([leaf, true]);
  });
});

describe('an owner that is only inferred', () => {
  const labelled = async (manager: string) => {
    const shop = new Shop().install(await foreignPair(DUE));
    shop.edit(
      'secrets',
      'shop/tls',
      ({ metadata }) => (metadata.labels = { 'managed-by': manager }),
    );
    return shop;
  };

  it('has until the last two days to renew', async () => {
    const shop = await labelled('shop-operator');
    const { leaf } = shop;
    shop.now += 27 * DAY;
    expect([(await shop.runAndWait()).state, shop.leaf]).toEqual(['Due', leaf]);
    shop.now += 2 * DAY;
    expect((await shop.runAndWait()).reason).toBe('Valid');
  });

  it.each(['helmfile', 'fluxcd', 'ansible'])('is not %s', async (installer) => {
    expect((await (await labelled(installer)).runAndWait()).reason).toBe('Valid');
  });

  it("is not whoever pastes certrotor's own leaf into a caBundle", async () => {
    const shop = new Shop();
    await shop.run();
    shop.setBundles(shop.leaf, [VALIDATING]);
    expect((await shop.runAndWait({ intent: NEW_CA })).reason).toBe('Valid');
    expect(trusts(shop.bundle(), shop.leaf)).toBe(true);
  });

  it('is named on one short line, whatever its name', async () => {
    const shop = new Shop().install(await foreignPair());
    const ownerReferences = [{ kind: 'Shop', name: 'a\n'.repeat(100_000) }];
    shop.edit('secrets', 'shop/tls', ({ metadata }) =>
      Object.assign(metadata, { ownerReferences }),
    );
    expect((await shop.run()).message).toMatch(/^Valid, and left to Shop .{1,800}$/);
  });
});

it('a rotation that is asked of a paused Secret fails, since nothing will remember it', async () => {
  const shop = new Shop().install(await foreignPair());
  shop.edit(
    'secrets',
    'shop/tls',
    ({ metadata }) => (metadata.annotations = { 'certrotor/paused': 'true' }),
  );
  expect(await shop.run({ intent: NEW_CA })).toMatchObject({
    state: 'Broken',
    reason: 'Paused',
    actions: [],
  });
});

it('settings that change back and forth days apart are no conflict', async () => {
  const shop = new Shop();
  for (const algorithm of ['ecdsa-p256', 'ecdsa-p384', 'ecdsa-p256', 'ecdsa-p384'] as const) {
    shop.set({ algorithm });
    expect((await shop.run()).state).toBe('Healthy');
    shop.now += 3 * DAY;
  }
});

it('a wait that a release without marks began goes on', async () => {
  const shop = new Shop();
  await shop.run();
  await shop.run({ intent: NEW_CA });
  const record = JSON.parse(shop.secret(RECORD)['record.json']!);
  delete record.staged.held.stamps;
  shop.edit(
    'secrets',
    `shop/${RECORD}`,
    ({ data }) => (data['record.json'] = encode(JSON.stringify(record))),
  );
  shop.now += DELAY;
  expect((await shop.run()).state).toBe('Healthy');
});
