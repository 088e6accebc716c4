import { setTimeout } from 'node:timers/promises';
import { eventually } from '../eventually.js';

export interface Count {
  readonly requests: number;
  /** The error of each request that failed. */
  readonly failures: readonly string[];
}

/** Makes each call over and over while `work` runs, and for a few rounds on either side of it. */
export async function underTraffic(
  calls: readonly (() => Promise<unknown>)[],
  work: () => Promise<unknown>,
  pause = 20,
): Promise<Count> {
  const failures: string[] = [];
  let rounds = 0;
  let running = true;

  async function send(): Promise<void> {
    while (running) {
      await Promise.all(calls.map((call) => call().catch((error) => failures.push(String(error)))));
      rounds++;
      await setTimeout(pause);
    }
  }
  async function someRounds(): Promise<void> {
    const goal = rounds + 5;
    await eventually('traffic has flowed', () => rounds >= goal);
  }

  const sending = send();
  try {
    await someRounds();
    await work();
    await someRounds();
  } finally {
    running = false;
    await sending;
  }
  return { requests: rounds * calls.length, failures };
}
