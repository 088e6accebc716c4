// The real planner and executor under a seeded scheduler that picks which run's request goes next,
// and what goes wrong with it. The invariant is checked after every request, without lib/pki.
import type { X509Certificate } from 'node:crypto';
import { beforeAll, describe, expect, it } from 'vitest';
import { KubeError } from '../../../lib/kube/errors.js';
import type { Intent } from '../../../lib/rotation/intent.js';
import { DAY, HOUR, SECOND } from '../../../lib/util/time.js';
import { DELAY, foreignPair, Shop, TARGETS } from '../../support/certificates.js';
import { type Gate, isWrite, type Request } from '../../support/memory-api.js';
import { certificatesIn } from '../../support/pki.js';

const SEEDS = Number(process.env.MODEL_SEEDS ?? 24);
const REQUESTS = 450;

function generator(seed: number) {
  let state = seed * 2654435761;
  const next = () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
  return {
    chance: (p: number) => next() < p,
    pick: <T>(from: readonly T[]) => from[Math.floor(next() * from.length)]!,
  };
}

const parsed = new Map<string, X509Certificate[]>();
const parse = (pem: string) => parsed.get(pem) ?? parsed.set(pem, certificatesIn(pem)).get(pem)!;
const signatures = new Map<string, boolean>();
function signed(leaf: X509Certificate, ca: X509Certificate) {
  const key = leaf.fingerprint256 + ca.fingerprint256;
  return signatures.get(key) ?? signatures.set(key, leaf.verify(ca.publicKey)).get(key)!;
}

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

interface Pending {
  request: Request;
  answer(fate: 'normal' | 'crash' | 'lost' | 'failed'): void;
}

async function simulate(
  shop: Shop,
  seed: number,
  weather: string,
  sabotage?: (request: Request) => void,
) {
  const { chance, pick } = generator(seed);
  const oracle = new Oracle(shop);
  oracle.checksDelay = weather !== 'vandals';
  oracle.check();
  const pending: Pending[] = [];
  const reasons = new Set<string>();
  let running = 0;

  const start = (intent?: Intent) => {
    let dead = false;
    const gate: Gate = (request, perform) => {
      if (dead) return Promise.reject(new KubeError('Cancelled', 'killed'));
      if (request.plural === 'events') return Promise.resolve(perform());
      return new Promise((resolve, reject) =>
        pending.push({
          request,
          answer(fate) {
            if (fate === 'failed') {
              oracle.flaky.add(request.plural);
              return reject(new KubeError('ServerError', '500'));
            }
            try {
              sabotage?.(request);
              const reply = perform();
              if (isWrite(request)) oracle.damaged.delete(request.plural);
              dead ||= fate === 'crash';
              // The client sends a write again when its reply is lost, and is told that it is stale.
              if (fate === 'lost') reject(new KubeError('Stale', 'changed'));
              else if (dead) reject(new KubeError('Cancelled', 'killed'));
              else resolve(reply);
            } catch (error) {
              reject(error);
            }
          },
        }),
      );
    };
    // One request at a time, so that "every run is waiting" can be told.
    let turn: Promise<unknown> = Promise.resolve();
    const inTurn: Gate = (request, perform) => {
      const reply = turn.then(() => gate(request, perform));
      turn = reply.catch(() => undefined);
      return reply;
    };
    running++;
    void shop.run({ gate: inTurn, intent }).then(({ reason }) => {
      reasons.add(reason);
      running--;
    });
  };
  const quiet = async () => {
    do await new Promise(setImmediate);
    while (pending.length < running);
  };

  let favourite = 0;
  for (let step = 0; step < REQUESTS || running > 0; step++) {
    if (step < REQUESTS) {
      if (running === 0 || (running < 3 && chance(0.05))) {
        start(
          chance(0.2)
            ? { kind: 'rotate', scope: pick(['leaf', 'ca', 'ca'] as const), requestId: `r${step}` }
            : undefined,
        );
      }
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
    }
    await quiet();
    // A run that has just had its turn is last in line. Staying with it lets the others go stale.
    if (chance(0.12)) favourite = pick([0, 1, 2]);
    const [next] = pending.splice(Math.min(favourite, pending.length - 1), 1);
    favourite = 2;
    if (next && isWrite(next.request))
      next.answer(chance(0.75) ? 'normal' : pick(['crash', 'crash', 'lost', 'failed'] as const));
    else next?.answer(chance(0.01) ? 'failed' : 'normal');
    oracle.check();
    await quiet();
  }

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

describe('any interleaving of three runs, with crashes, lost replies, conflicts and clock jumps', () => {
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
      for (let seed = 1; seed <= SEEDS; seed++) {
        switches += await simulate(starts[seed % starts.length]!(), seed, weather).catch(
          (error: Error) => {
            throw new Error(`seed ${seed}: ${error.message}`, { cause: error });
          },
        );
      }
      expect(switches).toBeGreaterThan(SEEDS / 4);
    },
    SEEDS * 5000,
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
