// The rules that turn on time or on a failure at one exact point, against the in-memory cluster.
import { describe, expect, it } from 'vitest';
import type { Intent } from '../../../../lib/job/operation.js';
import { KubeError, type KubeErrorCode } from '../../../../lib/kube/errors.js';
import { DAY, HOUR, MINUTE, SECOND } from '../../../../lib/util/time.js';
import { DELAY, foreignPair, HOST, Shop, SPEC, TARGETS } from '../../../support/certificates.js';
import { type Gate, isWrite, type Request } from '../../../support/memory-api.js';
import { certificatesIn, fingerprints, makeCa, makeLeaf, trusts } from '../../../support/pki.js';

const NEW_CA: Intent = { kind: 'rotate', scope: 'ca', requestId: 'ca' };
const NEW_LEAF: Intent = { kind: 'rotate', scope: 'leaf', requestId: 'leaf' };

function failing(code: KubeErrorCode, when: (request: Request) => boolean): Gate {
  return async (request, perform) => {
    if (when(request)) throw new KubeError(code, `cannot ${request.verb} ${request.plural}`);
    return perform();
  };
}

async function installed(settings = {}) {
  const shop = new Shop(settings);
  await shop.run();
  shop.writes.length = 0;
  return shop;
}

const casIn = (shop: Shop) => fingerprints(shop.bundle()).length;

describe('the order of writes', () => {
  it('is record, CA entry, targets when trust changes', async () => {
    const shop = await installed();
    await shop.run({ intent: NEW_CA });
    expect(shop.writes.filter((write, index) => write !== shop.writes[index - 1])).toEqual([
      'secrets/tls-certrotor',
      'secrets/tls',
      ...TARGETS.map((target) => `${target}/shop`),
      'secrets/tls-certrotor',
    ]);
  });

  it('puts a repair before any Secret', async () => {
    const shop = await installed();
    shop.setBundles('', ['apiservices']);
    await shop.run({ intent: NEW_CA });
    expect(shop.writes[0]).toBe('apiservices/shop');
  });

  it('records the expiry of a renewed leaf first, and leaves the targets alone', async () => {
    const shop = await installed();
    shop.now += 300 * DAY;
    expect((await shop.run({ mode: 'status' })).reason).toBe('RenewalDue');
    await shop.run();
    expect(shop.writes).toEqual(['secrets/tls-certrotor', 'secrets/tls', 'secrets/tls-certrotor']);
  });

  it('is what a plan foretells, without a write', async () => {
    const shop = new Shop().install(await foreignPair({ days: [-300, 10] }));
    const outline = ({ actions }: { actions: readonly { object: string; reason: string }[] }) =>
      actions.map(({ object, reason }) => [object, reason]);
    const plan = await shop.run({ mode: 'plan' });
    expect([plan.state, shop.writes]).toEqual(['Due', []]);
    expect(outline(await shop.run())).toEqual(outline(plan));
  });
});

describe('the switch', () => {
  it('waits the whole delay', async () => {
    const shop = await installed();
    const { leaf } = shop;
    expect(await shop.run({ intent: NEW_CA })).toMatchObject({
      state: 'Rotating',
      resumeAt: shop.now + DELAY,
    });
    shop.now += DELAY - 1;
    expect(await shop.run()).toMatchObject({ state: 'Rotating', actions: [] });
    shop.now += 1;
    expect((await shop.run()).state).toBe('Healthy');
    expect(shop.leaf).not.toBe(leaf);
    expect(
      certificatesIn(shop.leaf)[0]!.verify(certificatesIn(shop.secret()['ca.crt']!)[0]!.publicKey),
    ).toBe(true);
  });

  it.each([
    ['', undefined],
    [
      ', even if the run that repaired it died at once',
      failing('Cancelled', (request) => isWrite(request) && request.plural === 'secrets'),
    ],
  ])('waits again after drift%s', async (_, gate) => {
    const shop = await installed();
    const { leaf } = shop;
    const before = shop.bundle();
    await shop.run({ intent: NEW_CA });
    shop.now += DELAY;
    shop.setBundles(before, ['apiservices']);
    await shop.run({ gate });
    expect(await shop.run()).toMatchObject({ state: 'Rotating', resumeAt: shop.now + DELAY });
    expect(shop.leaf).toBe(leaf);
  });

  const unwritable = failing(
    'Forbidden',
    ({ verb, plural }) => verb === 'patch' && plural === 'apiservices',
  );
  it.each([
    ['TargetUnwritable', {}, unwritable],
    [
      'DiscoveryIncomplete',
      {},
      failing('Forbidden', ({ plural }) => plural === 'customresourcedefinitions'),
    ],
    ['UnlistedTarget', { targets: [{ kind: 'APIService', name: 'shop' }] } as const, undefined],
  ])('is held back by %s, but not past the expiry of the leaf', async (reason, settings, gate) => {
    const shop = new Shop(settings).install(await foreignPair({ days: [-300, 10] }));
    const { leaf } = shop;
    await shop.run({ gate });
    shop.now += DAY;
    expect(await shop.run({ gate })).toMatchObject({ state: 'Broken', reason });
    expect(shop.leaf).toBe(leaf);
    shop.now += 10 * DAY;
    await shop.run({ gate });
    expect(shop.leaf).not.toBe(leaf);
  });

  it('does not let a leaf run out while it is held back, if the old CA can still sign', async () => {
    const shop = await installed();
    await shop.run({ intent: NEW_CA, gate: unwritable });
    shop.now += 300 * DAY;
    const result = await shop.run({ gate: unwritable });
    expect(result.reason).toBe('TargetUnwritable');
    expect(result.notAfter).toBeGreaterThan(shop.now + 360 * DAY);
    expect(trusts(shop.bundle('apiservices'), shop.leaf)).toBe(true);
  });

  it('is given up when another tool brings a fresh pair', async () => {
    const shop = new Shop().install(await foreignPair({ days: [-300, 10] }));
    await shop.run();
    const fresh = await foreignPair();
    shop.install(fresh);
    expect((await shop.runAndWait()).state).toBe('Healthy');
    expect([shop.leaf, casIn(shop)]).toEqual([fresh.leaf.cert, 2]);
  });
});

describe('an earlier CA', () => {
  it('stays until the last leaf that it signed has expired', async () => {
    const shop = await installed();
    shop.now += 100 * DAY;
    const { notAfter } = await shop.run({ intent: NEW_LEAF });
    shop.now += 200 * DAY;
    await shop.runAndWait({ intent: NEW_CA });
    shop.now = notAfter! - SECOND;
    await shop.run();
    expect(casIn(shop)).toBe(2);
    shop.now += SECOND;
    await shop.run();
    expect([casIn(shop), fingerprints(shop.secret()['ca.crt']!).length]).toEqual([1, 1]);
  });

  it('stays until it expires itself if it was inherited', async () => {
    const pair = await foreignPair({ days: [-300, 10] }, { days: [-300, 200] });
    const shop = new Shop().install(pair);
    await shop.runAndWait();
    shop.now += 199 * DAY;
    await shop.run();
    expect(shop.bundle()).toContain(pair.ca.cert);
    shop.now += DAY;
    await shop.run();
    expect(shop.bundle()).not.toContain(pair.ca.cert);
  });

  it('goes after maxOverlap', async () => {
    const shop = await installed({ ca: { ...SPEC.ca, maxOverlap: HOUR } });
    await shop.runAndWait({ intent: NEW_CA });
    shop.now += HOUR - SECOND;
    await shop.run();
    expect(casIn(shop)).toBe(2);
    shop.now += SECOND;
    await shop.run();
    expect(casIn(shop)).toBe(1);
  });

  it('is inherited from a target that could not be seen at first', async () => {
    const [pair, other] = [await foreignPair(), await makeCa()];
    const shop = new Shop().install(pair);
    shop.setBundles(pair.ca.cert + other.cert, ['apiservices']);
    await shop.run({ gate: failing('ServerError', ({ plural }) => plural === 'apiservices') });
    await shop.runAndWait();
    expect(shop.bundle()).toContain(other.cert);
  });
});

describe('retire', () => {
  const RETIRE: Intent = { kind: 'retire', force: true };

  it('bans a CA that maxOverlap has already dropped', async () => {
    const shop = await installed({ ca: { ...SPEC.ca, maxOverlap: HOUR } });
    const backup = shop.secret();
    await shop.runAndWait({ intent: NEW_CA });
    shop.now += 2 * HOUR;
    await shop.run();
    await shop.run({ intent: RETIRE });
    shop.setSecret(backup);
    expect((await shop.run({ mode: 'status' })).reason).toBe('RetiredCA');
  });

  it('is refused when the Secret has gone back to the CA that was to be replaced', async () => {
    const shop = await installed();
    const backup = shop.secret();
    await shop.runAndWait({ intent: NEW_CA });
    shop.setSecret(backup);
    expect((await shop.run({ intent: RETIRE })).reason).toBe('RetireRefused');
    expect(casIn(shop)).toBe(2);
  });
});

describe('a Secret without its CA', () => {
  it.each([
    ['could not be read', {}, failing('ServerError', ({ plural }) => plural === 'apiservices')],
    [
      'is not listed',
      { targets: [{ kind: 'MutatingWebhookConfiguration', name: 'shop' }] } as const,
      undefined,
    ],
  ])('is left alone when the target that has it %s', async (_, settings, gate) => {
    const { ca, leaf } = await foreignPair();
    const shop = new Shop(settings);
    shop.setSecret({ 'tls.crt': leaf.cert, 'tls.key': leaf.key });
    shop.setBundles(ca.cert, ['apiservices']);
    await shop.run({ gate });
    expect(shop.writes).not.toContain('secrets/tls');
  });
});

describe('a lost Secret', () => {
  it('does not make a repair forget the CA of a switch that died before it was noted', async () => {
    const shop = new Shop();
    await shop.run({ gate: failing('Cancelled', () => shop.leaf !== '') });
    const { leaf } = shop;
    shop.delete('secrets', 'shop/tls');
    shop.setBundles('');
    await shop.run({
      gate: failing('Cancelled', (request) => isWrite(request) && request.plural === 'secrets'),
    });
    expect(trusts(shop.bundle(), leaf)).toBe(true);
  });

  it('is rebuilt with the key names and extra names that it had', async () => {
    const { ca, leaf } = await foreignPair({
      names: ['hook.shop.svc', 'extra.example'],
      encoding: 'sec1',
    });
    const shop = new Shop();
    shop.setSecret({ ca: ca.cert, cert: leaf.cert, key: leaf.key });
    await shop.run();
    shop.delete('secrets', 'shop/tls');
    expect((await shop.runAndWait()).state).toBe('Healthy');
    const { cert, key, ...rest } = shop.secret();
    expect(certificatesIn(cert!)[0]!.subjectAltName).toContain('DNS:extra.example');
    expect([key!.includes('EC PRIVATE KEY'), Object.keys(rest)]).toEqual([true, ['ca']]);
  });
});

describe('a writer that undoes ours', () => {
  it('gets three repairs in one run, and is then reported', async () => {
    const shop = await installed();
    const gate: Gate = async (_, perform) => {
      shop.setBundles('', ['apiservices']);
      return perform();
    };
    const reverting: Gate = async (request, perform) =>
      request.verb === 'patch' ? perform() : gate(request, perform);
    const result = await shop.run({ gate: reverting });
    expect(result).toMatchObject({ state: 'Broken', reason: 'Conflict' });
    expect(shop.writes.filter((write) => write.startsWith('apiservices'))).toHaveLength(3);
  });

  it('is answered at a bounded rate, holds the switch, and is forgotten once it stops', async () => {
    const shop = await installed();
    const { leaf } = shop;
    await shop.run({ intent: NEW_CA });
    for (let tick = 0; tick < 600; tick++) {
      shop.setBundles('', ['apiservices']);
      await shop.run();
      shop.now += 100;
    }
    const repairs = shop.writes.filter((write) => write.startsWith('apiservices')).length;
    expect(repairs).toBeGreaterThan(10);
    expect(repairs).toBeLessThan(35);
    shop.now += 10 * SECOND;
    expect((await shop.runAndWait()).reason).toBe('Conflict');
    expect([shop.leaf, trusts(shop.bundle('apiservices'), leaf)]).toEqual([leaf, true]);
    shop.now += 15 * MINUTE;
    expect((await shop.run()).state).toBe('Healthy');
    expect(shop.leaf).not.toBe(leaf);
  });

  it('is not imagined when the replies to our own writes are lost', async () => {
    const shop = await installed();
    shop.setBundles('');
    let lost = 0;
    const gate: Gate = async (request, perform) => {
      const reply = perform();
      if (isWrite(request) && request.plural === 'secrets' && lost++ < 4)
        throw new KubeError('Stale', 'sent again');
      return reply;
    };
    expect((await shop.run({ gate })).reason).toBe('Valid');
  });

  it('is not imagined when one CA is staged again and again', async () => {
    const pair = await foreignPair({ days: [-300, 60] });
    const shop = new Shop().install(pair);
    await shop.runAndWait();
    for (let turn = 0; turn < 5; turn++) {
      const leaf = await makeLeaf(pair.ca, { names: [HOST], days: [-300, 60] });
      shop.setSecret({ ...shop.secret(), 'tls.crt': leaf.cert, 'tls.key': leaf.key });
      const { reason, actions } = await shop.run();
      expect(reason).toBe('AwaitingPropagation');
      expect(actions.map(({ message }) => message)).toContain('write the same CAs again');
      shop.now += DELAY;
      await shop.run();
    }
  });

  it('holds back a renewal only until the leaf is about to expire', async () => {
    const shop = await installed();
    const [old, start] = [shop.secret(), shop.now];
    async function isRenewedAfterReverts(days: number) {
      shop.now = start + days * DAY;
      for (let revert = 0; revert < 4; revert++) {
        shop.setSecret(old);
        await shop.run();
      }
      return shop.leaf !== old['tls.crt'];
    }
    expect([await isRenewedAfterReverts(300), await isRenewedAfterReverts(364)]).toEqual([
      false,
      true,
    ]);
  });

  it('cannot make CAs pile up by bringing an old pair back', async () => {
    const pair = await foreignPair({ days: [-300, 60] });
    const shop = new Shop().install(pair);
    for (let sync = 0; sync < 8; sync++) {
      await shop.runAndWait();
      shop.now += HOUR;
      shop.setPair(pair);
    }
    expect(casIn(shop)).toBe(2);
  });
});

describe('renewal times', () => {
  it('cause no loop for a certificate that lives less than it is backdated', async () => {
    const shop = await installed({ duration: 30 * SECOND, renewBefore: { fraction: 0.9 } });
    expect(await shop.run()).toMatchObject({ state: 'Healthy', actions: [] });
    shop.now += 5 * SECOND;
    expect((await shop.run({ mode: 'status' })).reason).toBe('RenewalDue');
  });

  it('cause no loop when the CA ends before the leaf would', async () => {
    const shop = await installed({
      ca: { duration: 100 * DAY, renewBefore: { milliseconds: DAY } },
    });
    shop.now += 80 * DAY;
    expect((await shop.runAndWait()).state).toBe('Healthy');
    expect([casIn(shop), (await shop.run()).actions]).toEqual([2, []]);
  });

  it("stay ahead of cert-controller's 90 days", async () => {
    const pair = await foreignPair({ days: [-5, 95], encoding: 'pkcs1' }, { encoding: 'pkcs1' });
    const shop = new Shop().install(pair, { 'ca.key': pair.ca.key });
    expect((await shop.run({ mode: 'status' })).reason).toBe('RenewalDue');
    for (const settings of [{ duration: 90 * DAY }, { algorithm: 'ecdsa-p256' as const }]) {
      shop.spec = { ...SPEC, ...settings };
      expect(await shop.run()).toMatchObject({ reason: 'IncompatibleSettings', actions: [] });
    }
    shop.set({ takeOver: true });
    expect((await shop.run()).state).toBe('Healthy');
  });
});
