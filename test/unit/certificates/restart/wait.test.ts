// The restart of a lone pod whose leaf has expired, through whole sweeps.
import { describe, expect, it } from 'vitest';
import { KubeError } from '../../../../lib/kube/errors.js';
import { MINUTE, SECOND } from '../../../../lib/util/time.js';
import type { Json } from '../../../support/cluster/client.js';
import { type Gate, isWrite } from '../../../support/memory-api.js';
import { generator } from '../model/scheduler.js';
import { PLAIN, type Shape } from '../model/shape.js';
import { Simulation } from '../model/simulation.js';
import { listing } from '../model/sources.js';
import { sweepOnce } from '../model/sweep.js';
import { endOf, parse } from '../model/tls.js';

const LONE: Shape = { ...PLAIN, loading: 'once', replicas: 1, strategy: 'Recreate' };

interface Trouble {
  readonly gate?: Gate;
  /** Called whenever time has passed, after the controllers. */
  readonly meddle?: () => void;
  readonly settings?: object;
}

async function expired(more: Partial<Shape> = {}) {
  const shape = { ...LONE, startup: MINUTE, ...more };
  const simulation = new Simulation(listing(1), 'no Secret', 'calm', generator(1), () => shape);
  await simulation.converge();
  const { cluster, install, workloads } = simulation;
  const workload = workloads[0]!;
  const { server } = workload;
  simulation.pass(endOf(parse(cluster.leaf)[0]!) + MINUTE - cluster.now);

  async function reconcileAndWait({ gate, meddle, settings }: Trouble = {}) {
    const { certificates }: Json = install.file;
    const file = { certificates: [{ ...certificates[0], ...settings }] };
    const [result] = await sweepOnce(cluster, file, gate ?? (async (_, act) => act()), {
      async wait(milliseconds) {
        cluster.now += milliseconds;
        workload.catchUp();
        meddle?.();
      },
    });
    return result!;
  }
  const isUp = () => server.readyPods.some(({ chain }) => server.worksWith(chain));
  const restarts = () => cluster.writes.filter((each) => each === 'deployments/hook').length;
  return { simulation, cluster, server, shape, reconcileAndWait, isUp, restarts };
}

describe('--wait stays until the new pod takes calls', () => {
  it.for(['auto', 'listed'] as const)('with restart %s', async (restart) => {
    const { reconcileAndWait, restarts } = await expired({ restart });
    const before = restarts();
    expect([(await reconcileAndWait()).state, restarts() - before]).toEqual(['Healthy', 1]);
  });

  it('though the webhook, being down, refuses the note of the restart', async () => {
    const { reconcileAndWait, isUp, restarts } = await expired();
    const before = restarts();
    const gate: Gate = async (request, act) => {
      if (isWrite(request) && request.plural === 'secrets' && restarts() > before && !isUp())
        throw new KubeError('ServerError', 'failed calling webhook');
      return act();
    };
    expect((await reconcileAndWait({ gate })).state).toBe('Healthy');
  });

  it('though it starts more slowly than the gap of breakDeadlock lasts', async () => {
    const { reconcileAndWait } = await expired({ startup: 2 * MINUTE, admitsOwnPods: true });
    const gate: Gate = async ({ plural }, act) =>
      plural === 'selfsubjectreviews' ? Promise.reject(new KubeError('NotFound', '404')) : act();
    const { state } = await reconcileAndWait({ gate, settings: { breakDeadlock: true } });
    expect(state).toBe('Healthy');
  });

  it('though its Service selects only a leader', async () => {
    const { cluster, server, reconcileAndWait } = await expired();
    cluster.edit('services', 'shop/hook', ({ spec }) => (spec.selector.leader = 'yes'));
    function meddle() {
      for (const { name } of server.readyPods)
        cluster.edit('pods', `shop/${name}`, ({ metadata }) => (metadata.labels.leader = 'yes'));
    }
    meddle();
    expect((await reconcileAndWait({ meddle })).state).toBe('Healthy');
  });

  it('though its slice still has the old pod', async () => {
    const { cluster, reconcileAndWait, isUp } = await expired();
    const slice = cluster.get('endpointslices', 'shop/hook');
    const meddle = () => isUp() || cluster.put('endpointslices', slice);
    expect((await reconcileAndWait({ meddle })).state).toBe('Healthy');
  });

  it('and until its APIService is available', async () => {
    const { cluster, reconcileAndWait, isUp } = await expired();
    let looksSinceUp = 0;
    function meddle() {
      const status = isUp() && ++looksSinceUp > 2 ? 'True' : 'False';
      cluster.edit('apiservices', 'shop', (object) => {
        object.status = { conditions: [{ type: 'Available', status, reason: 'MissingEndpoints' }] };
      });
    }
    expect((await reconcileAndWait({ meddle })).state).toBe('Healthy');
  });
});

it('--wait gives a new pod ten minutes, and a later run does not wait for it again', async () => {
  const { cluster, shape, reconcileAndWait } = await expired();
  shape.startup = Infinity;
  const start = cluster.now;
  expect((await reconcileAndWait()).reason).toBe('Unavailable');
  const end = cluster.now;
  expect(Math.floor((end - start) / MINUTE)).toBe(10);
  expect([(await reconcileAndWait()).reason, cluster.now]).toEqual(['Unavailable', end]);
});

it('a listed restart is owed, and holds a later wave, until the new pod takes calls', async () => {
  const { simulation, cluster } = await expired({ restart: 'listed' });
  const isOwed = () => JSON.parse(cluster.secret('tls-certrotor')['record.json']!).restartOwed;
  await simulation.sweep();

  simulation.pass(10 * SECOND);
  const [between] = await simulation.sweep();
  expect([between?.reason, between?.stored?.state, isOwed()]).toEqual([
    'Unavailable',
    'Rotating',
    true,
  ]);

  simulation.pass(MINUTE);
  const [after] = await simulation.sweep();
  expect([after?.state, isOwed()]).toEqual(['Healthy', undefined]);
});
