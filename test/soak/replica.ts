import { setTimeout } from 'node:timers/promises';
import { startServe, type LogLine, type Serving } from '../support/serve.js';
import { dice, type Injector } from './faults.js';

const PROBE = new URL('probe.js', import.meta.url);

export interface Replica {
  readonly name: string;
  readonly kills: number;
  /** How often it ended without being told to, or failed to drain. */
  readonly crashes: number;
  /** From the last process, the one that was left alive. */
  readonly samples: readonly LogLine[];
  /** The warnings and errors of all its processes. */
  readonly complaints: readonly LogLine[];
}

export interface Plan {
  readonly folder: string;
  readonly seed: number;
  readonly injector: Injector;
  readonly killUntil: number;
  readonly endAt: number;
}

/** One `serve`, killed and restarted until `killUntil`, and then left to run until `endAt`. */
export async function runReplica(args: readonly string[], plan: Plan): Promise<Replica> {
  const { folder, seed, injector, killUntil, endAt } = plan;
  const name = ['serve', ...args].join(' ');
  const roll = dice(seed, name);
  const complaints: LogLine[] = [];
  let [kills, crashes] = [0, 0];

  const start = () => startServe(args, { folder, env: { NODE_OPTIONS: `--import=${PROBE.href}` } });
  function keepComplaints({ logs }: Serving): void {
    complaints.push(...logs.filter(({ level }) => level !== 'info' && level !== 'debug'));
  }

  while (Date.now() < killUntil) {
    const victim = await start();
    await setTimeout(1000 + roll() * 5000);
    // A process is idle most of the time, so half of the kills wait for a rotation to be under way.
    if (roll() < 0.5) await injector.nextWrite(3000);
    await victim.kill().then(
      () => kills++,
      () => crashes++,
    );
    keepComplaints(victim);
    await setTimeout(roll() * 1000);
  }

  const survivor = await start();
  await setTimeout(Math.max(0, endAt - Date.now()));
  const samples = survivor.matching(/^probe$/);
  await survivor.stop().catch(() => crashes++);
  keepComplaints(survivor);
  return { name, kills, crashes, samples, complaints };
}
