import type { History } from './observer.js';
import type { Replica } from './replica.js';
import type { Findings } from './soak.js';

export interface Check {
  readonly what: string;
  readonly found: string;
  readonly wanted: string;
  readonly passed: boolean;
}

const GROWTH = [
  { field: 'heap', what: 'heap after GC, MiB', allowed: 2, rank: 0.5 },
  { field: 'rss', what: 'resident memory, MiB', allowed: 16, rank: 0.5 },
  // A sweep under way has many, and only what stays open between sweeps is a leak.
  { field: 'sockets', what: 'sockets', allowed: 4, rank: 0.2 },
];

const shown = (value: number) => String(Math.round(value * 10) / 10);
const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

function atLeast(what: string, found: number, least: number): Check {
  const wanted = Math.max(1, Math.floor(least));
  return { what, found: shown(found), wanted: `>= ${wanted}`, passed: found >= wanted };
}

function none(what: string, found: number): Check {
  return { what, found: String(found), wanted: '0', passed: found === 0 };
}

function quantile(values: readonly number[], rank: number): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length * rank)] ?? NaN;
}

/** The first third of a process's life is warm-up. The last is held against the second. */
function flatness({ name, samples }: Replica): Check[] {
  const third = Math.floor(samples.length / 3);
  const growth = GROWTH.map(({ field, what, allowed, rank }) => {
    const values = samples.map((sample) => Number(sample[field]));
    const before = quantile(values.slice(third, -third), rank);
    const after = quantile(values.slice(-third), rank);
    return {
      what: `${name}: ${what}`,
      found: `${shown(before)} to ${shown(after)}`,
      wanted: `<= +${allowed}`,
      passed: after - before <= allowed,
    };
  });
  return [atLeast(`${name}: samples`, samples.length, 15), ...growth];
}

/** The minimums are about half of what the settings should give, so an idle run cannot pass. */
export function judge(findings: Findings, seconds: number): Check[] {
  const { traffic, histories, replicas, faults, cutWatches, convergence } = findings;

  function inEach(what: string, field: keyof History, least: number): Check {
    const counts = histories.map((history) => history[field]);
    const check = atLeast(`${what}, each certificate`, Math.min(...counts), least);
    return { ...check, found: counts.map(shown).join(' ') };
  }

  return [
    none('failed calls', traffic.failures.length),
    atLeast('calls through the webhooks', traffic.requests, seconds * 5),
    inEach('leaf rotations', 'leaves', seconds / 30),
    inEach('CA rotations', 'switches', seconds / 60),
    inEach('CA retirements', 'retirements', (seconds - 60) / 60),
    inEach('least seconds left on a served leaf', 'leastSecondsLeft', 1),
    ...replicas.map(({ name, kills }) => atLeast(`${name}: kills`, kills, seconds / 45)),
    none('exits that nobody caused', sum(replicas.map(({ crashes }) => crashes))),
    atLeast('requests through the proxies', faults.requests, seconds * 5),
    atLeast('429s', faults.throttled, seconds / 6),
    atLeast('500s', faults.errors, seconds / 6),
    atLeast('dropped replies to reads', faults.droppedReads, seconds / 6),
    atLeast('dropped replies to writes', faults.droppedWrites, seconds / 12),
    atLeast('watches cut', cutWatches, seconds / 6),
    none('certificates not at rest', convergence.restless.length),
    atLeast('Healthy in the last run', convergence.healthy, histories.length),
    atLeast('requests in the last run', convergence.requests, 1),
    none('writes in the last run', convergence.writes),
    ...replicas.flatMap(flatness),
  ];
}

export function table(checks: readonly Check[]): string {
  const width = (column: 'what' | 'found') => Math.max(...checks.map((row) => row[column].length));
  const line = ({ passed, what, found, wanted }: Check) => [
    passed ? 'ok  ' : 'FAIL',
    what.padEnd(width('what')),
    found.padEnd(width('found')),
    wanted,
  ];
  return checks.map((check) => line(check).join('  ')).join('\n');
}

/** Where to start looking: the first failed calls, and what `serve` complained of. */
export function evidence({ traffic, convergence, replicas }: Findings): string[] {
  const kinds = new Map<unknown, { count: number; msg: string }>();
  for (const { level, reason, msg } of replicas.flatMap(({ complaints }) => complaints)) {
    const kind = reason ?? `${level} ${msg.slice(0, 30)}`;
    const { count = 0, msg: first = msg } = kinds.get(kind) ?? {};
    kinds.set(kind, { count: count + 1, msg: first });
  }
  return [
    ...traffic.failures.slice(0, 5),
    ...convergence.restless.map((label) => `${label} did not come to rest`),
    ...convergence.unhealthy,
    ...[...kinds.values()].map(({ count, msg }) => `serve logged ${count} like: ${msg}`),
  ];
}
