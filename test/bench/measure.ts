import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';

/** One line of the report. A target is a ratio or a bound, never a time. */
export interface Figure {
  readonly what: string;
  readonly measured: string;
  readonly target?: { readonly text: string; readonly met: boolean };
}

export function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? NaN;
}

export function mean(values: readonly number[]): number {
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}

export function atMost(limit: number, value: number, unit = 'x'): Figure['target'] {
  return { text: `at most ${limit}${unit}`, met: value <= limit };
}

export function duration(ms: number): string {
  return ms < 1000 ? `${ms.toFixed(1)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

export function ratio(what: string, ours: number, floor: number, limit?: number): Figure {
  return {
    what,
    measured: `${duration(ours)} against ${duration(floor)}: ${(ours / floor).toFixed(2)}x`,
    target: limit === undefined ? undefined : atMost(limit, ours / floor),
  };
}

export function memory(what: string, mebibytes: number, limit: number): Figure {
  return {
    what,
    measured: `${mebibytes.toFixed(0)} MiB`,
    target: atMost(limit, mebibytes, ' MiB'),
  };
}

export function residentMiB(pid: number): number {
  return Number(execFileSync('ps', ['-o', 'rss=', '-p', String(pid)])) / 1024;
}

/** Of a process that is running, to the nearest 10 ms. */
export function cpuMs(pid: number): number {
  const [user = 0, system = 0] = readFileSync(`/proc/${pid}/stat`, 'utf8')
    .split(' ')
    .slice(13, 15)
    .map(Number);
  return 10 * (user + system);
}
