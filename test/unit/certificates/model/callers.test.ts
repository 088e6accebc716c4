// The two promises about callers, under configurations that are wrong and change from run to run.
import { describe, expect, it } from 'vitest';
import { type CertificateSpec, requiredNames } from '../../../../lib/certificates/plan/spec.js';
import type { Intent } from '../../../../lib/job/operation.js';
import type { Result } from '../../../../lib/job/result.js';
import { DAY, HOUR, SECOND } from '../../../../lib/util/time.js';
import { DELAY, type RunOptions } from '../../../support/certificates.js';
import { type Gate, isWrite, type Request, type Stored } from '../../../support/memory-api.js';
import { type Caller, Estate, makeMaterial } from './estate.js';
import { generator, interleave, naming, parse, seeds, type World } from './scheduler.js';

const USUALLY = 40;
const SEEDS = seeds(USUALLY);
const REQUESTS = 500;
const SECRETS = ['shop/tls', 'shop/tls-certrotor'];
const material = await makeMaterial();

function reaches({ verb, plural, name }: Request, caller: Caller) {
  return plural === caller.plural && (verb === 'list' || name === caller.target.name);
}

class Oracle {
  /** Every chain that has been in the Secret. A pod that never reloads serves it until it expires. */
  readonly lagging = new Set<string>();
  readonly seen = { writes: 0, healthy: 0 };

  constructor(readonly estate: Estate) {}

  #working(excused: ReadonlySet<Caller>): Set<string> {
    const { estate, lagging } = this;
    const { served } = estate;
    if (served) lagging.add(served);
    const chains = [...lagging];
    return new Set(
      estate.callers.flatMap((caller) => {
        if (excused.has(caller)) return [];
        const roots = parse(estate.bundleOf(caller));
        const name = `${caller.plural}/${caller.target.name} (${caller.host})`;
        const slow = chains.filter((chain) => estate.accepts(caller, chain, roots));
        return [
          ...(estate.accepts(caller, served, roots) ? [name] : []),
          ...slow.map((chain) => `${name} at a pod that serves ${parse(chain)[0]!.serialNumber}`),
        ];
      }),
    );
  }

  /** No write turns a working caller into a failing one, or touches what is someone else's. */
  write<T>(request: Request, act: () => T, excused = new Set<Caller>()): T {
    if (!isWrite(request)) return act();
    const [before, foreign] = [this.#working(excused), this.estate.foreign];
    const reply = act();
    const after = this.#working(excused);
    const broken = [...before].find((caller) => !after.has(caller));
    const history = this.estate.writes.slice(-10).join(' ');
    if (broken) throw new Error(`a write broke ${broken}, after ${history}`);
    if (this.estate.foreign !== foreign)
      throw new Error(`a foreign object changed, after ${history}`);
    this.seen.writes++;
    return reply;
  }

  /** Healthy means that every caller works which the leaf or the configuration speaks of. */
  verdict({ state }: Result, spec: CertificateSpec) {
    if (state !== 'Healthy') return;
    const { estate } = this;
    const callers = estate.callers.filter(
      (caller) => estate.covers(estate.leaf, caller) || requiredNames(spec).includes(caller.host),
    );
    const failing = callers.find((caller) => !estate.accepts(caller, estate.served));
    if (failing || callers.length === 0 || spec.secret.name !== 'tls')
      throw new Error(
        `Healthy while ${JSON.stringify(failing)} fails, under ${JSON.stringify(spec)}`,
      );
    this.seen.healthy++;
  }
}

async function simulate(seed: number, tamper?: (result: Result, estate: Estate) => Result) {
  const random = generator(seed);
  const { chance, pick } = random;
  const estate = new Estate(material, random);
  const oracle = new Oracle(estate);
  const checked: Gate = async (request, act) => oracle.write(request, act);
  const run = (options: RunOptions) => estate.run(options);
  const backups: Stored[][] = [];
  /** For each run, the failing callers that someone mended after it last read them. */
  const unseenByRun: Set<Caller>[] = [];
  let spec = estate.drawSpec();
  /** Goes up with everything that happens, so that a run can tell that it was alone. */
  let happenings = 0;
  const sometimes = (p: number, happen: () => void) => {
    if (!chance(p)) return;
    happenings++;
    happen();
  };

  function restore() {
    const names = pick([SECRETS, SECRETS, SECRETS.slice(0, 1), SECRETS.slice(1)]);
    for (const object of pick(backups) ?? [])
      if (object && names.includes(`shop/${object.metadata.name}`)) estate.restore(object);
  }

  const world: World = {
    async run(gate, step) {
      if (chance(0.35)) spec = estate.drawSpec();
      const own = spec;
      const scope = chance(0.2) && pick(['leaf', 'ca', 'ca'] as const);
      const intent = scope
        ? ({ kind: 'rotate', scope, requestId: `r${step}` } as const)
        : undefined;
      let alone = happenings;
      const unseen = new Set<Caller>();
      unseenByRun.push(unseen);
      const counting: Gate = (request, act) =>
        gate(request, () => {
          if (isWrite(request)) alone++;
          for (const caller of unseen) if (reaches(request, caller)) unseen.delete(caller);
          return oracle.write(request, act, unseen);
        });
      const skew = pick([0, 0, 3 * HOUR, -3 * HOUR, 2 * DELAY, 400 * DAY]);
      const result = await run({ gate: counting, spec: own, intent, skew });
      if (alone === happenings) oracle.verdict(tamper?.(result, estate) ?? result, own);
      return result;
    },
    disturb() {
      sometimes(
        0.025,
        () => (estate.now += pick([SECOND, DELAY, DELAY, DELAY, HOUR, HOUR, 40 * DAY, 250 * DAY])),
      );
      sometimes(0.004, () => estate.setBundle(pick(estate.callers), ''));
      // Someone follows the advice for an unlisted caller.
      sometimes(0.015, () => {
        const caller = pick(estate.callers);
        if (!estate.accepts(caller, estate.served))
          for (const unseen of unseenByRun) unseen.add(caller);
        estate.setBundle(caller, estate.bundleOf(caller) + (estate.secret()['ca.crt'] ?? ''));
      });
      sometimes(0.004, restore);
      if (chance(0.01)) backups.push(SECRETS.map((name) => estate.get('secrets', name)));
    },
    perform(request, act) {
      if (isWrite(request)) happenings++;
      return act();
    },
  };
  const reasons = await interleave(world, random, REQUESTS);
  expect(reasons).not.toContain('InternalError');

  for (let look = 0; look < 6; look++) {
    const drawn = estate.drawSpec();
    oracle.verdict(await run({ spec: drawn, mode: 'status' }), drawn);
  }
  const settle = (intent?: Intent) => run({ gate: checked, spec: estate.rightSpec, intent });
  // The other configurations have stopped, and this is what a Conflict then asks for.
  if ((await settle()).reason === 'Conflict')
    await settle({ kind: 'rotate', scope: 'leaf', requestId: 'last' });
  for (const pause of [DAY, HOUR, HOUR, HOUR]) {
    estate.now += pause;
    const { reason, message } = await settle();
    expect(reason, message).not.toBe('InternalError');
  }
  const last = await settle();
  expect(last, last.message).toMatchObject({ state: 'Healthy', actions: [] });
  oracle.verdict(last, estate.rightSpec);
  return { reasons, ...oracle.seen };
}

describe('wrong configurations, unlisted and URL callers, restores and wrong clocks', () => {
  it(
    'break no working caller, and are never called Healthy while one fails',
    async () => {
      const runs = [];
      for (const seed of SEEDS) runs.push(await simulate(seed).catch(naming(seed)));
      // A seed that is replayed alone need not draw everything.
      if (SEEDS.length < USUALLY) return;

      expect(runs.flatMap(({ reasons }) => [...reasons])).toEqual(
        expect.arrayContaining([
          'WrongService',
          'WrongKeys',
          'SecretHoldsCA',
          'UnlistedTarget',
          'CallerWouldFail',
        ]),
      );
      const total = (count: 'writes' | 'healthy') => runs.reduce((sum, run) => sum + run[count], 0);
      expect(total('writes')).toBeGreaterThan(10 * SEEDS.length);
      expect(total('healthy')).toBeGreaterThan(2 * SEEDS.length);
    },
    SEEDS.length * 10_000,
  );

  it('are caught out when an unlisted caller that fails is passed over', async () => {
    const lenient = (result: Result): Result =>
      result.reason === 'UnlistedTarget' ? { ...result, state: 'Healthy' } : result;
    const all = async () => {
      for (let seed = 1; seed <= 40; seed++) await simulate(seed, lenient);
    };
    await expect(all()).rejects.toThrow('Healthy while');
  });

  it('are caught out when a write takes a name from the leaf', async () => {
    const estate = new Estate(material, {
      ...generator(1),
      pick: (from) => from[1]!,
      chance: () => true,
    });
    const write = () => estate.setSecret(material.others.bystander);
    expect(() => new Oracle(estate).write({ verb: 'patch', plural: 'secrets' }, write)).toThrow(
      'a write broke',
    );
  });
});
