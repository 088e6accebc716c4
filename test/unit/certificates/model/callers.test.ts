// The two promises about callers, under configurations that are wrong and change from run to run.
import { describe, expect, it } from 'vitest';
import { type CertificateSpec, requiredNames } from '../../../../lib/certificates/spec.js';
import type { Intent } from '../../../../lib/job/operation.js';
import type { Result } from '../../../../lib/job/result.js';
import { DAY, HOUR, SECOND } from '../../../../lib/util/time.js';
import { DELAY, type RunOptions, SPEC } from '../../../support/certificates.js';
import { type Gate, isWrite, type Request, type Stored } from '../../../support/memory-api.js';
import { Estate, makeMaterial } from './estate.js';
import { Happenings } from './happenings.js';
import { checkHealthy, checkWrite } from './promises.js';
import { drawRotation, generator, interleave, naming, seeds, type World } from './scheduler.js';
import { type Caller, reaches } from './server.js';
import { covers } from './tls.js';

const USUALLY = 16;
const SEEDS = seeds(USUALLY, 40);
const REQUESTS = 500;
/** No sum of these is 232 to 245 days, where a leaf's fingerprint decides whether it is due. */
const JUMPS = [SECOND, DELAY, DELAY, DELAY, HOUR, HOUR, 45 * DAY, 250 * DAY];
const SECRETS = ['shop/tls', 'shop/tls-certrotor'];
const material = await makeMaterial();

class Oracle {
  readonly seen = { writes: 0, healthy: 0 };

  constructor(readonly estate: Estate) {}

  /** No write breaks a caller, or touches what is someone else's. */
  write<T>(request: Request, act: () => T, excused?: ReadonlySet<Caller>): T {
    if (!isWrite(request)) return act();
    const { estate } = this;
    const { foreign } = estate;
    const reply = checkWrite([estate.server], act, excused);
    if (estate.foreign !== foreign)
      throw new Error(`a foreign object changed, after ${estate.server.history}`);
    this.seen.writes++;
    return reply;
  }

  /** Healthy speaks for every caller that the leaf or the configuration names. */
  verdict({ state }: Result, spec: CertificateSpec) {
    if (state !== 'Healthy') return;
    const { server, leaf } = this.estate;
    const callers = server.callers.filter(
      ({ host }) => covers(leaf, host) || requiredNames(spec).includes(host),
    );
    if (callers.length === 0 || spec.secret.name !== 'tls')
      throw new Error(`Healthy while it serves no caller, under ${JSON.stringify(spec)}`);
    checkHealthy(server, JSON.stringify(spec), callers);
    this.seen.healthy++;
  }
}

async function simulate(seed: number) {
  const random = generator(seed);
  const { chance, pick } = random;
  const estate = new Estate(material, random);
  const { server } = estate;
  const oracle = new Oracle(estate);
  const checked: Gate = async (request, act) => oracle.write(request, act);
  const run = (options: RunOptions) => estate.run(options);
  const backups: Stored[][] = [];
  /** For each run, the failing callers that someone mended after it last read them. */
  const unseenByRun: Set<Caller>[] = [];
  let spec = estate.drawSpec();
  const happenings = new Happenings(random);
  const { sometimes } = happenings;

  function restore() {
    const names = pick([SECRETS, SECRETS, SECRETS.slice(0, 1), SECRETS.slice(1)]);
    for (const object of pick(backups) ?? [])
      if (object && names.includes(`shop/${object.metadata.name}`)) estate.restore(object);
  }

  const world: World = {
    async run(gate, step) {
      if (chance(0.35)) spec = estate.drawSpec();
      const own = spec;
      const intent = drawRotation(random, step);
      const witness = happenings.witness(gate);
      const unseen = new Set<Caller>();
      unseenByRun.push(unseen);
      const counting: Gate = async (request, act) => {
        // They are read ahead for the verdict on the server, and would only use up the steps.
        if (request.plural === 'endpointslices') return act();
        return witness.gate(request, () => {
          for (const caller of unseen) if (reaches(request, caller)) unseen.delete(caller);
          return oracle.write(request, act, unseen);
        });
      };
      const skew = pick([0, 0, 3 * HOUR, -3 * HOUR, 2 * DELAY, 400 * DAY]);
      const result = await run({ gate: counting, spec: own, intent, skew });
      if (witness.wasAlone()) oracle.verdict(result, own);
      return [result];
    },
    disturb() {
      sometimes(0.025, () => (estate.now += pick(JUMPS)));
      sometimes(0.004, () => server.setBundle(pick(server.callers), ''));
      // Someone follows the advice for an unlisted caller.
      sometimes(0.015, () => {
        const caller = pick(server.callers);
        if (!server.accepts(caller, server.loadable))
          for (const unseen of unseenByRun) unseen.add(caller);
        server.setBundle(caller, server.bundleOf(caller) + (estate.secret()['ca.crt'] ?? ''));
      });
      sometimes(0.004, restore);
      if (chance(0.01)) backups.push(SECRETS.map((name) => estate.get('secrets', name)));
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

const withEveryCaller = () =>
  new Estate(material, { pick: (from) => from[1]!, chance: () => true });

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
      expect(total('healthy')).toBeGreaterThan(SEEDS.length);
    },
    SEEDS.length * 60_000,
  );

  it('are caught out when an unlisted caller that fails is passed over', async () => {
    const estate = withEveryCaller();
    const { server } = estate;
    server.setBundle(
      server.callers.find(({ target }) => target.name === 'second')!,
      '',
    );
    const result = await estate.runAndWait();
    expect(result.reason).toBe('UnlistedTarget');
    expect(() => new Oracle(estate).verdict({ ...result, state: 'Healthy' }, SPEC)).toThrow(
      'Healthy while validatingwebhookconfigurations/second',
    );
  });

  it('are caught out when a write takes a name from the leaf', async () => {
    const estate = withEveryCaller();
    const write = () => estate.setSecret(material.others.bystander);
    expect(() => new Oracle(estate).write({ verb: 'patch', plural: 'secrets' }, write)).toThrow(
      'a write broke',
    );
  });
});
