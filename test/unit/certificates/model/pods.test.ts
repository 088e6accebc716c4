// Every source of certificates under whole sweeps, judged by what the pods serve.
import { describe, expect, it } from 'vitest';
import type { Result } from '../../../../lib/job/result.js';
import { DAY } from '../../../../lib/util/time.js';
import { FOREIGN, type Start, STARTS } from './install.js';
import { generator, naming, seeds } from './scheduler.js';
import { PLAIN, type Shape } from './shape.js';
import { Simulation, WEATHERS } from './simulation.js';
import { SOURCES } from './sources.js';
import { endOf, parse, signed } from './tls.js';

const USUALLY = 3;
const SEEDS = seeds(USUALLY, 15);

describe.each(Object.entries(SOURCES).map(([name, source], place) => ({ name, source, place })))(
  '$name',
  ({ source, place }) => {
    const calm = (start: Start, shape?: Partial<Shape>) =>
      new Simulation(source, start, 'calm', generator(1), () => ({ ...PLAIN, ...shape }));

    /** Any three seeds in a row have each start, and nine have each in every weather. */
    function draw(seed: number) {
      const weather = WEATHERS[(seed + Math.ceil(seed / STARTS.length)) % WEATHERS.length]!;
      const start = STARTS[(seed + place) % STARTS.length]!;
      return new Simulation(source, start, weather, generator(seed * 16 + place));
    }

    it(
      'breaks no call, is Healthy only if all work, and converges, whatever befalls three runs at once',
      async () => {
        const reached = new Set<string>();
        const verdicts: Result[] = [];
        for (const seed of SEEDS) {
          const simulation = draw(seed);
          await simulation.live().catch(naming(seed));
          for (const milestone of simulation.orders[0]!.reached) reached.add(milestone);
          verdicts.push(...simulation.verdicts);
        }
        // A seed that is replayed alone may start with an adopted CA, which stays until it expires.
        if (SEEDS.length < USUALLY) return;
        expect(reached).toEqual(new Set(['renewal', 'CA switch', 'retirement']));
        // A product that never said Healthy would keep the promise too.
        const healthy = verdicts.filter(({ state }) => state === 'Healthy');
        expect(healthy.length).toBeGreaterThan(Math.max(6 * SEEDS.length, verdicts.length / 4));
        expect(verdicts.filter(({ state }) => state === 'Broken')).not.toEqual([]);
      },
      SEEDS.length * 60_000,
    );

    it('is caught out when the switch drops the old CA', async () => {
      const simulation = calm('a leaf');
      const server = simulation.servers[0]!;
      simulation.sabotage = () => {
        const [leaf] = parse(server.loadable);
        if (signed(leaf!, parse(FOREIGN.ca.cert)[0]!)) return;
        const cas = parse(server.bundleOf(server.callers[0]!)).filter((ca) => signed(leaf!, ca));
        server.setBundles(cas.join(''));
      };
      await expect(simulation.converge()).rejects.toThrow(/a write broke .* at hook-\d/);
    });

    it('is caught out when the first leaf comes before its CA', async () => {
      const simulation = calm('no Secret');
      simulation.sabotage = () => simulation.servers[0]!.setBundles('');
      await expect(simulation.converge()).rejects.toThrow('does not trust a leaf');
    });

    it('is caught out when it is Healthy while a pod that no endpoint shows fails', async () => {
      const simulation = calm('no Secret');
      await simulation.converge();
      simulation.servers[0]!.pods.push({ name: 'stray', chain: FOREIGN.leaf.cert });
      await expect(simulation.sweep()).rejects.toThrow(/Healthy while .* fails at stray/);
    });

    it('is Due while a pod has not loaded a renewal, and Broken once its leaf has expired', async () => {
      const simulation = calm('no Secret', { loading: 'once', strategy: 'paused' });
      await simulation.converge();
      const [name, workload] = [...simulation.install.workloads][0]!;
      const { cluster, loadable } = workload.server;
      const verdictWith = async (left: number) => {
        simulation.pass(endOf(parse(loadable)[0]!) - left - cluster.now);
        const { state, reason } = (await simulation.sweep()).find((each) => each.name === name)!;
        return `${state} ${reason}`;
      };

      await verdictWith(2 * DAY);
      expect(await verdictWith(DAY)).toBe('Due StaleCertificateServed');
      expect(await verdictWith(-DAY)).toBe('Broken BadCertificateServed');
      await simulation.converge();
    });
  },
);
