import { createHash } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import type { Faults } from '../support/cluster/proxy.js';

const CHANCE = { throttle: 0.03, error: 0.03, dropRead: 0.03, dropWrite: 0.15 };

/** Numbers in [0, 1). Each name has its own sequence, whatever the others draw. */
export function dice(seed: number, name: string): () => number {
  let drawn = 0;
  return () =>
    createHash('sha256').update(`${seed} ${name} ${drawn++}`).digest().readUInt32BE() / 2 ** 32;
}

export type Injector = ReturnType<typeof createInjector>;

/** Decides what the proxies do to each request, and counts it. It starts switched off. */
export function createInjector(seed: number) {
  const roll = dice(seed, 'proxy');
  const writes = new EventEmitter();
  const counts = { requests: 0, throttled: 0, errors: 0, droppedReads: 0, droppedWrites: 0 };
  let active = false;

  const faults: Faults = {
    before() {
      if (!active) return undefined;
      counts.requests++;
      const rolled = roll();
      if (rolled >= CHANCE.throttle + CHANCE.error) return undefined;
      const throttle = rolled < CHANCE.throttle;
      counts[throttle ? 'throttled' : 'errors']++;
      return throttle ? 429 : 500;
    },
    after({ mutates }) {
      if (mutates) writes.emit('landed');
      if (!active || roll() >= (mutates ? CHANCE.dropWrite : CHANCE.dropRead)) return undefined;
      counts[mutates ? 'droppedWrites' : 'droppedReads']++;
      return 'drop';
    },
  };

  return {
    faults,
    counts,
    /** Resolves when an API server has answered the next write, or after `timeout`. */
    nextWrite: (timeout: number) =>
      once(writes, 'landed', { signal: AbortSignal.timeout(timeout) }).catch(() => undefined),
    async during<T>(work: () => Promise<T>): Promise<T> {
      active = true;
      return work().finally(() => (active = false));
    },
  };
}
