// V8 sizes its heap by the machine, which has far more than a fleet's sweep or watches need.

import { PerformanceObserver } from 'node:perf_hooks';
import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';

const MEBIBYTE = 1024 * 1024;

export interface HeapSettings {
  /**
   * How far the heap may grow between full collections, in percent. Only those free the native
   * memory of dead certificates and connections, which V8 does not count. Its own choice is 300.
   */
  readonly growth: number;
  /** The most for each of the young generation's two halves. V8's own choice is up to 64 MiB. */
  readonly semiSpace: number;
}

export const FOR_A_RUN: HeapSettings = { growth: 30, semiSpace: 32 * MEBIBYTE };
/** Most of a server's heap is watches that stay, and what it grew to for opening them sits idle. */
export const FOR_A_SERVER: HeapSettings = { growth: 15, semiSpace: 8 * MEBIBYTE };

let observer: PerformanceObserver | undefined;

export function tuneHeap({ growth, semiSpace }: HeapSettings): void {
  setFlagsFromString(`--heap-growing-percent=${growth}`);

  // Once it runs, V8 takes no limit for the young generation, only the factor of its next growth.
  let factor: number | undefined;
  function aim(): void {
    const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space');
    const size = young ? young.space_used_size + young.space_available_size : semiSpace;
    const wanted = Math.max(1, Math.floor(semiSpace / size));
    if (wanted !== factor) setFlagsFromString(`--semi-space-growth-factor=${wanted}`);
    factor = wanted;
  }
  aim();
  observer?.disconnect();
  observer = new PerformanceObserver(aim);
  observer.observe({ type: 'gc' });
}
