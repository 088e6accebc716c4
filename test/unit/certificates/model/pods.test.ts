// The invariant about pods, checked after every request and without lib/pki.
import type { X509Certificate } from 'node:crypto';
import { beforeAll, describe, expect, it } from 'vitest';
import { DAY, HOUR, SECOND } from '../../../../lib/util/time.js';
import { DELAY, foreignPair, Shop, TARGETS } from '../../../support/certificates.js';
import { type Gate, isWrite, type Request } from '../../../support/memory-api.js';
import { generator, interleave, naming, parse, seeds, signed, type World } from './scheduler.js';

const SEEDS = seeds(24);
const REQUESTS = 450;

/** Pods that never reload: every leaf that was ever in the Secret is served until it expires. */
class Oracle {
  served: X509Certificate[] = [];
  readonly seen = new Set<string>();
  /** Wiped by someone else, and not written by us since. */
  readonly damaged = new Set<string>();
  /** Targets for which a request has failed. */
  readonly flaky = new Set<string>();
  readonly heldSince = new Map<string, number>();
  checksDelay = true;
  switches = 0;

  constructor(readonly shop: Shop) {}

  check() {
    const { shop } = this;
    const live = (certificate: X509Certificate) => Date.parse(certificate.validTo) > shop.now;
    const bundles = new Map(TARGETS.map((target) => [target, parse(shop.bundle(target))]));
    const everywhere = bundles
      .get(TARGETS[0]!)!
      .map((ca) => ca.fingerprint256)
      .filter((id) =>
        [...bundles.values()].every((cas) => cas.some((ca) => ca.fingerprint256 === id)),
      );
    for (const id of this.heldSince.keys()) if (!everywhere.includes(id)) this.heldSince.delete(id);
    for (const id of everywhere) if (!this.heldSince.has(id)) this.heldSince.set(id, shop.now);

    this.served = this.served.filter(live);
    const [leaf] = parse(shop.leaf);
    if (leaf && !this.seen.has(leaf.fingerprint256)) {
      const ca = bundles.get(TARGETS[0]!)!.find((each) => signed(leaf, each));
      const previous = this.served.at(-1);
      if (ca && previous && !signed(previous, ca) && live(leaf)) {
        this.switches++;
        const held = shop.now - (this.heldSince.get(ca.fingerprint256) ?? shop.now);
        const urgent = previous.fingerprint256 !== [...this.seen].at(-1);
        if (this.checksDelay && !urgent && held < DELAY)
          throw new Error(`switched after ${held} ms`);
      }
      // When nothing works, a target that cannot be reached does not keep the rest down.
      for (const target of previous ? [] : this.flaky) {
        if (!bundles.get(target)?.some((each) => signed(leaf, each))) this.damaged.add(target);
      }
      this.seen.add(leaf.fingerprint256);
      if (live(leaf)) this.served.push(leaf);
    }
    for (const [target, cas] of bundles) {
      if (
        !this.damaged.has(target) &&
        !this.served.every((each) => cas.some((ca) => live(ca) && signed(each, ca)))
      ) {
        throw new Error(
          `${target} does not trust a leaf that may be served, after ${shop.writes.slice(-12).join(' ')}`,
        );
      }
    }
  }
}

async function simulate(
  shop: Shop,
  seed: number,
  weather: string,
  sabotage?: (request: Request) => void,
) {
  const random = generator(seed);
  const { chance, pick } = random;
  const oracle = new Oracle(shop);
  oracle.checksDelay = weather !== 'vandals';
  oracle.check();

  const world: World = {
    run(gate, step) {
      const scope = chance(0.2) && pick(['leaf', 'ca', 'ca'] as const);
      const intent = scope
        ? ({ kind: 'rotate', scope, requestId: `r${step}` } as const)
        : undefined;
      return shop.run({ gate, intent, skew: pick([0, 0, 2 * DELAY, -2 * DELAY, 3 * HOUR]) });
    },
    disturb() {
      if (chance(0.025))
        shop.now += pick([
          SECOND,
          DELAY / 2,
          DELAY,
          DELAY,
          DELAY,
          HOUR,
          100 * DAY,
          250 * DAY,
          1000 * DAY,
        ]);
      if (chance(0.01)) shop.edit(pick(TARGETS), 'shop', () => undefined);
      if (chance(0.005))
        shop.edit('secrets', pick(['shop/tls', 'shop/tls-certrotor']), () => undefined);
      if (weather === 'copier' && chance(0.1) && shop.secret()['ca.crt'])
        shop.setBundles(shop.secret()['ca.crt']!);
      if (weather === 'vandals') {
        if (chance(0.005)) shop.now -= pick([SECOND, DELAY]);
        if (chance(0.004)) shop.delete('secrets', 'shop/tls');
        if (chance(0.008) && shop.secret('tls-certrotor')['record.json']) {
          const target = pick(TARGETS);
          shop.setBundles('', [target]);
          oracle.damaged.add(target);
        }
      }
      oracle.check();
    },
    perform(request, act) {
      sabotage?.(request);
      const reply = act();
      if (isWrite(request)) oracle.damaged.delete(request.plural);
      oracle.check();
      return reply;
    },
    failed: ({ plural }) => void oracle.flaky.add(plural),
  };
  const reasons = await interleave(world, random, REQUESTS);

  expect(reasons).not.toContain('InternalError');
  if (weather === 'calm' && !sabotage) expect(reasons).not.toContain('Conflict');
  const checked: Gate = async (_, perform) => {
    const reply = perform();
    oracle.check();
    return reply;
  };
  for (let round = 0; round < 4; round++) {
    await shop.run({ gate: checked });
    shop.now += HOUR;
  }
  oracle.damaged.clear();
  await shop.run({ gate: checked });
  expect(await shop.run({ gate: checked })).toMatchObject({ state: 'Healthy', actions: [] });
  return oracle.switches;
}

describe('any interleaving of three runs, with crashes, lost replies, conflicts and wrong clocks', () => {
  let pair: Awaited<ReturnType<typeof foreignPair>>;
  beforeAll(async () => {
    pair = await foreignPair({ days: [-300, 65] });
  });
  const starts = [
    () => new Shop(),
    () => new Shop().install(pair),
    () => new Shop().install(pair, { 'ca.key': pair.ca.key }),
  ];

  it.each([
    ['alone', 'calm'],
    ['beside a tool that copies the CA entry over caBundle', 'copier'],
    ['while caBundles are wiped, the Secret is deleted and the clock steps back', 'vandals'],
  ])(
    'keeps the invariant and converges %s',
    async (_, weather) => {
      let switches = 0;
      for (const seed of SEEDS)
        switches += await simulate(starts[seed % starts.length]!(), seed, weather).catch(
          naming(seed),
        );
      expect(switches).toBeGreaterThan(SEEDS.length / 4);
    },
    SEEDS.length * 10_000,
  );

  it('is caught out when something drops the old CA at the switch', async () => {
    const all = async () => {
      for (let seed = 1; seed <= 20; seed++) {
        const shop = new Shop().install(pair);
        await simulate(shop, seed, 'calm', () => {
          if (shop.leaf !== pair.leaf.cert)
            shop.setBundles(shop.bundle().replace(pair.ca.cert, ''));
        });
      }
    };
    await expect(all()).rejects.toThrow('does not trust a leaf');
  });
});
