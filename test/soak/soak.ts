import { setTimeout } from 'node:timers/promises';
import { type Count, underTraffic } from '../support/webhook/traffic.js';
import { converge, type Convergence } from './converge.js';
import type { Injector } from './faults.js';
import type { Fleet } from './fleet.js';
import { type History, observe } from './observer.js';
import type { Options } from './options.js';
import { type Replica, runReplica } from './replica.js';

/** Kills end after this share of the time, so that the last processes live to be measured. */
const KILLING = 0.4;
const CUT_EVERY = 15_000;
const TRAFFIC_PAUSE = 250;

interface Storm {
  readonly replicas: readonly Replica[];
  readonly histories: readonly History[];
  readonly faults: Injector['counts'];
  readonly cutWatches: number;
}

export interface Findings extends Storm {
  readonly traffic: Count;
  readonly convergence: Convergence;
}

export function say(line: string): void {
  console.log(`${new Date().toISOString().slice(11, 19)} ${line}`);
}

async function storm(fleet: Fleet, injector: Injector, options: Options): Promise<Storm> {
  const { seconds, seed, sabotage } = options;
  const killUntil = Date.now() + seconds * 1000 * KILLING;
  const endAt = Date.now() + seconds * 1000;
  const plan = { folder: fleet.cli.folder, seed, injector, killUntil, endAt };

  async function keepCutting(): Promise<number> {
    let cut = 0;
    while (Date.now() + CUT_EVERY < endAt) {
      await setTimeout(CUT_EVERY);
      cut += fleet.cutWatches();
    }
    return cut;
  }

  say(`Faults for ${seconds} s, with kills in the first ${Math.round(seconds * KILLING)} s`);
  const [replicas, histories, cutWatches] = await Promise.all([
    Promise.all([runReplica([], plan), runReplica(['--watch'], plan)]),
    Promise.all(fleet.shops.map((shop) => observe(shop, endAt, sabotage))),
    keepCutting(),
  ]);
  return { replicas, histories, cutWatches, faults: injector.counts };
}

/** Gives the webhooks their first certificates. From then on, every call through them counts. */
export async function soak(fleet: Fleet, injector: Injector, options: Options): Promise<Findings> {
  await fleet.cli.succeed('reconcile');
  await Promise.all(fleet.shops.map(({ pod }) => pod.restart()));
  await Promise.all(fleet.shops.map((shop) => shop.untilWorking()));

  const calls = fleet.shops.flatMap(({ label, calls: own }) =>
    Object.entries(own).map(
      ([kind, call]) =>
        () =>
          call().catch((error: unknown) => {
            const failure = `${label} ${kind}: ${String(error)}`;
            throw new Error(`${new Date().toISOString()} ${failure}`);
          }),
    ),
  );
  let outcome: Omit<Findings, 'traffic'> | undefined;
  async function work(): Promise<void> {
    const weathered = await injector.during(() => storm(fleet, injector, options));
    say('Faults are off. Moving to long lifetimes, and waiting for the last short CA to go');
    outcome = { ...weathered, convergence: await converge(fleet) };
  }
  const traffic = await underTraffic(calls, work, TRAFFIC_PAUSE);
  if (!outcome) throw new Error('The traffic ended before the work');
  return { ...outcome, traffic };
}
