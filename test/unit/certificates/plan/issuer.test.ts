import { describe, expect, it } from 'vitest';
import { KubeError } from '../../../../lib/kube/errors.js';
import { DAY } from '../../../../lib/util/time.js';
import {
  DELAY,
  foreignPair,
  HOST,
  ORGANISATION,
  Shop,
  TARGETS,
} from '../../../support/certificates.js';
import { type Gate, isWrite } from '../../../support/memory-api.js';
import { certificatesIn, fingerprints, makeCa, trusts } from '../../../support/pki.js';

const member = () => new Shop({ issuer: ORGANISATION });

describe("an organisation's CA", () => {
  it('serves its chain, keeps its key in the hub, and changes intermediates without touching a target', async () => {
    const root = await makeCa({ subject: 'CN=root' });
    const [one, two] = [
      await makeCa({ subject: 'CN=one' }, root),
      await makeCa({ subject: 'CN=two' }, root),
    ];
    const shop = member().issueFrom(one, root.cert);
    expect((await shop.run()).state).toBe('Healthy');
    expect([shop.bundle(), shop.leaf.endsWith(one.cert), certificatesIn(shop.leaf).length]).toEqual(
      [root.cert, true, 2],
    );
    expect(JSON.stringify([shop.secret(), shop.secret('tls-certrotor')])).not.toContain(
      one.key.split('\n')[2],
    );

    shop.issueFrom(two, root.cert).writes.length = 0;
    expect((await shop.run()).state).toBe('Healthy');
    expect([
      shop.leaf.endsWith(two.cert),
      shop.writes.filter((write) => !write.startsWith('secrets')),
    ]).toEqual([true, []]);
    expect((await shop.run()).actions).toEqual([]);
  });

  it('is changed in stages, whichever write the run dies after', async () => {
    const [old, next] = [await makeCa(), await makeCa()];
    const shop = member().issueFrom(old);
    await shop.run();
    const first = shop.leaf;
    shop.issueFrom(next);
    let runs = 0;
    // Delivering takes two writes in a row.
    const dying = (): Gate => {
      let left = (runs++ % 2) + 1;
      return async (request, perform) => {
        if (left === 0) throw new KubeError('Cancelled', 'killed');
        if (isWrite(request)) left--;
        return perform();
      };
    };
    for (const expected of ['Rotating', 'Healthy']) {
      let result;
      do {
        result = await shop.run({ gate: dying() });
        expect(
          TARGETS.every(
            (target) =>
              trusts(shop.bundle(target), first) && trusts(shop.bundle(target), shop.leaf),
          ),
        ).toBe(true);
      } while (result.reason === 'Cancelled' && runs < 50);
      expect([result.state, shop.leaf === first]).toEqual([expected, expected === 'Rotating']);
      shop.now += DELAY;
    }
    expect(trusts(next.cert, shop.leaf)).toBe(true);
  });

  it('is not lost to a slow removal when it is staged again', async () => {
    const [first, second] = [await makeCa(), await makeCa()];
    const shop = member().issueFrom(first);
    await shop.run();
    await shop.issueFrom(second).runAndWait();
    shop.now += 300 * DAY;
    await shop.run();

    // This run sets out to remove the first CA, and dies while its write to a target is on its way.
    shop.now += 66 * DAY;
    let delayed = (): unknown => undefined;
    await shop.run({
      gate: async (request, perform) => {
        if (!isWrite(request) || !TARGETS.includes(request.plural)) return perform();
        delayed = perform;
        throw new KubeError('Cancelled', 'killed');
      },
    });

    await shop.issueFrom(first).run();
    shop.now += DELAY;
    let arrival: Promise<unknown> | undefined;
    await shop.run({
      gate: async (request, perform) => {
        if (isWrite(request) && request.name === 'tls')
          await (arrival ??= Promise.resolve().then(delayed).catch(String));
        return perform();
      },
    });
    expect([await arrival, trusts(first.cert, shop.leaf)]).toEqual(['KubeError: changed', true]);
  });

  it("signs no name that a member's Secret held, and adopts no stranger's pair", async () => {
    const ca = await makeCa();
    const found = await foreignPair({ names: [HOST, 'bank.example'], subject: 'CN=admin' });
    const shop = member().issueFrom(ca).install(found, { 'ca.key': found.ca.key });
    expect((await shop.run()).state).toBe('Rotating');
    await shop.runAndWait();
    const stranger = await foreignPair({ names: [HOST, 'bank.example'] });
    shop.setPair(stranger);

    expect((await shop.run()).state).toBe('Healthy');
    const [leaf] = certificatesIn(shop.leaf);
    expect(`${leaf!.subjectAltName} ${leaf!.subject}`).not.toMatch(/bank|admin/);
    expect([trusts(ca.cert, shop.leaf), shop.secret()['ca.key']]).toEqual([true, undefined]);
    expect(fingerprints(shop.bundle()).sort()).toEqual(
      fingerprints(ca.cert + found.ca.cert).sort(),
    );
  });

  it("keeps the CA of a stranger's pair in a caBundle until that pair has been replaced for the delay", async () => {
    const ca = await makeCa();
    const shop = member().issueFrom(ca);
    await shop.run();
    const stranger = await foreignPair();
    shop.install(stranger).hub.delete('secrets', 'pki/ca');
    await shop.runAndWait();
    shop.issueFrom(ca).now += DELAY;
    await shop.run();
    expect([trusts(ca.cert, shop.leaf), trusts(shop.bundle(), stranger.leaf.cert)]).toEqual([
      true,
      true,
    ]);
    await shop.runAndWait();
    expect(shop.bundle()).toBe(ca.cert);
  });

  it('moves to a root that was extended with the same key', async () => {
    const root = await makeCa({ days: [-1, 400] });
    const shop = member().issueFrom(root);
    shop.set({ ca: { ...shop.spec.ca, maxOverlap: DAY } });
    await shop.run();
    const extended = await makeCa({ key: root.key });
    shop.issueFrom(extended).now += 300 * DAY;
    await shop.runAndWait();
    shop.now += 2 * DAY;
    expect([(await shop.run()).state, shop.bundle()]).toEqual(['Healthy', extended.cert]);
  });

  it('still repairs while the CA cannot be read, and does not loop near its end', async () => {
    const ca = await makeCa({ days: [-1, 100] });
    const shop = member().issueFrom(ca);
    await shop.run();
    shop.issueFrom({ cert: ca.cert, key: (await makeCa()).key }).setBundles('');
    expect([(await shop.run()).reason, shop.bundle()]).toEqual(['IssuerUnavailable', ca.cert]);
    shop.issueFrom(ca).now += 90 * DAY;
    expect(await shop.run()).toMatchObject({ reason: 'IssuerExpiring', actions: [] });
  });
});
