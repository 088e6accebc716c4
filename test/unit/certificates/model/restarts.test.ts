// Two workloads that follow their leaves, and proof that each rule for restarts can be broken.
import { describe, expect, it } from 'vitest';
import { KubeError } from '../../../../lib/kube/errors.js';
import { DAY, HOUR, MINUTE, SECOND } from '../../../../lib/util/time.js';
import { type Gate, isWrite } from '../../../support/memory-api.js';
import { STARTS } from './install.js';
import { checkRotated } from './promises.js';
import { restartedIn } from './restarts.js';
import { generator, naming, seeds } from './scheduler.js';
import { drawRestartable, drawShape, PLAIN, type Shape } from './shape.js';
import { Simulation } from './simulation.js';
import { listing } from './sources.js';
import { endOf, parse } from './tls.js';

const USUALLY = 4;
const SEEDS = seeds(USUALLY, 20);

it(
  'restarts are needed, harmless, made once and in turn, and told, whatever the workloads are',
  async () => {
    const said: string[] = [];
    let made = 0;
    for (const seed of SEEDS) {
      const start = STARTS[seed % STARTS.length]!;
      const shape = seed % 2 === 0 ? drawRestartable : drawShape;
      const simulation = new Simulation(listing(2), start, 'calm', generator(seed), shape);
      await simulation.followLeaves(seed % 4 >= 2).catch(naming(seed));
      said.push(...simulation.verdicts.map(({ reason, message }) => `${reason}: ${message}`));
      made += simulation.restarts.made.length;
    }
    // A seed that is replayed alone need not draw everything.
    if (SEEDS.length < USUALLY) return;
    expect(made).toBeGreaterThan(SEEDS.length);
    const waits = ['AwaitingReload', 'is restarted after', 'RolloutDeferred'];
    for (const words of [...waits, 'does not restart it now'])
      expect(
        said.some((each) => each.includes(words)),
        words,
      ).toBe(true);
  },
  SEEDS.length * 60_000,
);

/** Healthy workloads whose pods read their Secret once, unless their shapes say otherwise. */
async function settled(...shapes: Partial<Shape>[]) {
  const rest = [...shapes];
  const shape = () => ({ ...PLAIN, loading: 'once', startup: MINUTE, ...rest.shift() }) as const;
  const source = listing(shapes.length === 2 ? 2 : 1);
  const simulation = new Simulation(source, 'no Secret', 'calm', generator(1), shape);
  await simulation.converge();
  simulation.restarts.made.length = 0;
  return simulation;
}

/** Their Secrets have had a new leaf for longer than pods get to reload. */
async function lagging(...shapes: Partial<Shape>[]) {
  const simulation = await settled(...shapes);
  await simulation.replaceLeaves();
  simulation.pass(4 * MINUTE);
  return simulation;
}

it('a pod that has long been reloading is not restarted for one handshake that fails', async () => {
  const simulation = await settled({ loading: 'reloads' });
  const deaf: Gate = async ({ plural }, act) => {
    if (plural === 'pods/portforward') throw new KubeError('ServerError', '500');
    return act();
  };
  for (let renewal = 0; renewal < 3; renewal++) {
    simulation.pass(300 * DAY);
    await simulation.sweep(deaf);
    simulation.pass(4 * MINUTE);
    expect((await simulation.sweep(deaf))[0]?.reason).toBe('ProbeFailed');
    await simulation.converge();
  }
  expect(simulation.restarts.made).toEqual([]);
});

describe('a run that is killed', () => {
  it.for<Partial<Shape>>([{ restart: 'listed', loading: 'reloads' }, { loading: 'subPath' }])(
    'after any write neither loses nor repeats the restart of %j',
    async (shape) => {
      let fatal = 0;
      for (let wasKilled = true; wasKilled; fatal++) {
        const simulation = await settled(shape);
        let writes = 0;
        const gate: Gate = async (request, act) => {
          if (writes > fatal) throw new KubeError('Cancelled', 'killed');
          if (isWrite(request)) writes++;
          return act();
        };
        const intent = { kind: 'rotate', scope: 'leaf', requestId: 'once' } as const;
        await simulation.sweep(gate, { request: { certificate: 'shop', intent } });
        wasKilled = writes > fatal;
        await simulation.converge();
        expect(simulation.restarts.made, `after write ${fatal + 1}`).toHaveLength(1);
      }
      expect(fatal).toBeGreaterThan(3);
    },
  );
});

it('a restart whose reply is lost has its Event', async () => {
  const simulation = await lagging({});
  await simulation.sweep(async (request, act) => {
    const reply = act();
    if (request.verb === 'patch' && request.plural === 'deployments')
      throw new KubeError('Stale', 'changed');
    return reply;
  });
  expect(simulation.cluster.all('events').at(-1)).toMatchObject({ reason: 'Restarted' });
});

it('a run that is slow after it has asked the pods does not restart those that reloaded meanwhile', async () => {
  const simulation = await settled({ loading: 'reloads', replicas: 3 });
  await simulation.replaceLeaves();
  expect(simulation.workloads[0]!.lagging).not.toEqual([]);
  await simulation.sweep(async ({ plural }, act) => {
    if (plural === 'deployments') simulation.pass(4 * MINUTE);
    return act();
  });
  expect(simulation.restarts.made).toEqual([]);
});

it('a restart waits if it cannot be found out whether another is under way', async () => {
  const simulation = await lagging({}, {});
  await simulation.sweep();
  const place = simulation.workloads.findIndex(({ isRollingOut }) => !isRollingOut);
  const certificate = [...simulation.install.workloads.keys()][place]!;
  let lists = 0;
  const gate: Gate = async ({ verb, plural }, act) => {
    if (verb === 'list' && plural === 'deployments' && ++lists > 1)
      throw new KubeError('ServerError', '500');
    return act();
  };
  const intent = { kind: 'retire', force: false } as const;
  await simulation.sweep(gate, { request: { certificate, intent } });
  expect([lists, simulation.restarts.made.length]).toEqual([2, 1]);
});

it('a listed workload with a gap is not restarted for its first leaf, which its pod has just loaded', async () => {
  const shape = () => ({ ...PLAIN, strategy: 'Recreate', replicas: 1, restart: 'listed' }) as const;
  const simulation = new Simulation(listing(1), 'no Secret', 'calm', generator(1), shape);
  await simulation.converge();
  expect(simulation.restarts.made).toEqual([]);
});

it('a plan foretells the restart for a leaf whose CA it has yet to add', async () => {
  const simulation = await settled({});
  simulation.pass(6 * 365 * DAY);
  expect(restartedIn(await simulation.sweep(undefined, { only: 'plan' }))).toEqual([
    'Deployment/shop/hook',
  ]);
});

it('an applier that undoes every restart at once gets the next when half the time left has passed', async () => {
  const simulation = await lagging({ applier: 'Argo CD', reaction: SECOND });
  simulation.sabotage = () => simulation.workloads[0]!.applyManifest();
  for (const pause of [0, SECOND, 5 * MINUTE, HOUR, 170 * DAY, 15 * DAY, MINUTE, DAY]) {
    simulation.pass(pause);
    await simulation.sweep();
  }
  expect(simulation.restarts.made).toHaveLength(2);
});

it('the commands for an OnDelete workload that its own webhook leaves with no pod bring it back', async () => {
  const simulation = await settled({
    kind: 'StatefulSet',
    strategy: 'OnDelete',
    replicas: 1,
    admitsOwnPods: true,
  });
  simulation.workloads[0]!.evictOne();
  simulation.pass(HOUR);
  expect(await simulation.sweep()).toMatchObject([{ reason: 'AdmissionDeadlock' }]);
  await simulation.converge();
});

it('the commands for a workload whose only pod is still starting get past its own webhook', async () => {
  const held = { strategy: 'paused', restart: 'listed', admitsOwnPods: true } as const;
  const shape = () => ({ ...PLAIN, ...held, replicas: 1, startup: MINUTE });
  const simulation = new Simulation(listing(1), 'no Secret', 'calm', generator(1), shape);
  await simulation.sweep();
  await simulation.replaceLeaves();
  const [result] = await simulation.sweep();
  expect(result?.message).toMatch(/no ready endpoint.*"Ignore".*rollout restart.*"Fail"/s);
  await simulation.converge();
});

describe('certrotor is caught out when', () => {
  /** As a run would that asks no questions. */
  function restart({ restarts, workloads, isFrozen, cluster }: Simulation, place = 0) {
    const workload = workloads[place]!;
    const { plural, server } = workload;
    const run = restarts.begin(isFrozen);
    run.carryOut({ verb: 'get', plural: 'secrets', name: server.secret }, () => undefined);
    run.carryOut({ verb: 'list', plural }, () => undefined);
    run.carryOut({ verb: 'patch', plural, name: server.service }, () =>
      workload.edit(({ template }) => (template.metadata.annotations = { at: `${cluster.now}` })),
    );
    workload.catchUp();
  }

  it.for<[string, Partial<Shape>, string]>([
    ['pods that reload', { loading: 'reloads' }, 'although it reloads'],
    ['a workload under restart: never', { restart: 'never' }, 'may not be restarted'],
    ['a paused workload', { strategy: 'paused' }, 'may not be restarted'],
    ['a Recreate Deployment early', { strategy: 'Recreate' }, 'lost its last pod'],
    [
      'a lone StatefulSet pod early',
      { kind: 'StatefulSet', strategy: 'rolling', replicas: 1 },
      'lost its last pod',
    ],
  ])('it restarts %s', async ([, shape, complaint]) => {
    const simulation = await lagging(shape);
    expect(() => restart(simulation)).toThrow(complaint);
  });

  it('it stops the pod that would admit the next, even in the last second', async () => {
    const simulation = await lagging({ strategy: 'Recreate', admitsOwnPods: true });
    const { chain } = simulation.servers[0]!.pods[0]!;
    simulation.pass(endOf(parse(chain)[0]!) - SECOND - simulation.cluster.now);
    expect(() => restart(simulation)).toThrow('lost the pod that admits its next');
  });

  it('it restarts a workload twice for one leaf', async () => {
    const simulation = await lagging({});
    await simulation.converge();
    expect(() => restart(simulation)).toThrow('twice for one leaf');
  });

  it('it answers an applier at once', async () => {
    const simulation = await lagging({ applier: 'Argo CD' });
    await simulation.sweep();
    simulation.workloads[0]!.applyManifest();
    expect(() => restart(simulation)).toThrow('in a loop');
  });

  it('it restarts a workload during another', async () => {
    const simulation = await lagging({}, {});
    await simulation.sweep();
    const waiting = simulation.workloads.findIndex(({ isRollingOut }) => !isRollingOut);
    expect(() => restart(simulation, waiting)).toThrow('was restarted during Deployment/');
  });

  it('it restarts in a freeze', async () => {
    const simulation = await lagging({});
    simulation.isFrozen = true;
    expect(await simulation.sweep()).toMatchObject([{ reason: 'RolloutDeferred' }]);
    expect(() => restart(simulation)).toThrow('in a freeze');
  });

  it('a restart has no Event', async () => {
    const simulation = await lagging({});
    const gate: Gate = async ({ plural }, act) => {
      if (plural === 'events') throw new KubeError('Forbidden', 'no');
      return act();
    };
    await expect(simulation.sweep(gate)).rejects.toThrow('with no Event');
  });

  it('a plan does not foretell a restart', async () => {
    const simulation = await settled({ loading: 'subPath' });
    const plan = await simulation.sweep(undefined, { only: 'plan' });
    simulation.pass(300 * DAY);
    const results = await simulation.sweep();
    expect(() => simulation.restarts.checkForetold(plan, results)).toThrow('the plan restarts []');
  });

  it('it leaves out a restart that is needed', async () => {
    const simulation = await lagging({});
    simulation.cluster.denied.add('patch deployments/shop/hook');
    await expect(simulation.converge()).rejects.toThrow('not converged');
    await expect(simulation.serveUntil(simulation.cluster.now + 366 * DAY)).rejects.toThrow(
      'outlived its leaf',
    );
  });

  it('it forgets that a listed workload is owed a restart', async () => {
    const simulation = await settled({ restart: 'listed', loading: 'reloads' });
    simulation.cluster.denied.add('patch deployments/shop/hook');
    await simulation.replaceLeaves();
    expect(() => simulation.restarts.checkNoneIsOwed()).toThrow('lost its restart');
  });

  it('it is Healthy while a pod lags', async () => {
    const { servers } = await lagging({});
    expect(() => checkRotated(servers[0]!, 'shop')).toThrow(/Healthy while hook-\d lags/);
  });
});
