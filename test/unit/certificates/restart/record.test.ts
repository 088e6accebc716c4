import { describe, expect, it } from 'vitest';
import { DAY, HOUR } from '../../../../lib/util/time.js';
import { generator } from '../model/scheduler.js';
import { PLAIN } from '../model/shape.js';
import { Simulation } from '../model/simulation.js';
import { listing } from '../model/sources.js';
import { endOf, parse } from '../model/tls.js';

async function listed() {
  const shape = () => ({ ...PLAIN, restart: 'listed' }) as const;
  const simulation = new Simulation(
    listing(1),
    'a leaf and its CA key',
    'calm',
    generator(1),
    shape,
  );
  const { cluster } = simulation;
  const record = () => JSON.parse(cluster.secret('tls-certrotor')['record.json']!);
  const restarts = () => cluster.writes.filter((each) => each === 'deployments/hook').length;
  await simulation.converge();
  return { simulation, cluster, record, restarts };
}

it('the record has the last eight leaves, and the restarts for the present one', async () => {
  const { simulation, cluster, record } = await listed();
  const ends: string[] = [];
  for (let count = 0; count < 9; count++) {
    ends.push(new Date(endOf(parse(cluster.leaf)[0]!)).toISOString());
    simulation.pass(DAY);
    await simulation.replaceLeaves();
  }
  expect(record()).toMatchObject({
    pastLeaves: ends.slice(1).map((notAfter) => ({ notAfter })),
    restarts: [{ object: 'Deployment/shop/hook', at: new Date(cluster.now).toISOString() }],
  });
});

describe('a restart that a record of 0.1.0 owes', () => {
  it.for([
    ['is made once', false, 1],
    ['is not made again if the pod template names the leaf', true, 0],
  ] as const)('%s', async ([, isMarked, count]) => {
    const { simulation, cluster, record, restarts } = await listed();
    const old = { ...record(), pastLeaves: undefined, restarts: undefined };
    const entries = { 'record.json': JSON.stringify({ ...old, restartOwed: true }) };
    cluster.setSecret({ ...cluster.secret('tls-certrotor'), ...entries }, 'tls-certrotor');
    simulation.restarts.made.length = 0;
    simulation.workloads[0]!.edit(({ template: { metadata } }) => {
      metadata.annotations = isMarked
        ? { 'restart.certrotor/shop': metadata.annotations['restart.certrotor/shop'] }
        : undefined;
    });
    simulation.pass(HOUR);
    const before = restarts();

    for (let sweeps = 0; sweeps < 3; sweeps++) await simulation.sweep();
    expect([restarts() - before, record().restartOwed]).toEqual([count, undefined]);
  });
});
