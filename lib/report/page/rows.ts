// The results as the page's script gets them: in order of urgency, and in words.
import { ALL } from '../../certificates/sources/names.js';
import { INDENT } from '../../job/remedy.js';
import { type Result, type State, STATES } from '../../job/result.js';
import { IN_ERROR } from '../../kube/names.js';
import { firstFault } from '../../servers/calls.js';
import { policyOf } from '../../servers/impact.js';
import { roughly, timestamp } from '../../util/time.js';
import { digest } from '../../util/values.js';
import { printable } from '../../util/words.js';
import { earlierCaLines } from '../holdings.js';
import { expiryOf, isUnused, relativeTime, worstFirst } from '../summary.js';
import { adviceOn, FIRST_FAULT, marked } from '../way.js';
import type { Block, PageData } from './script.js';

export interface Shown extends Result {
  /** For a result that is older than the page. */
  readonly checkedAt?: number;
  /** More lines for its detail. */
  readonly notes?: readonly string[];
}

/** When it fails if nobody acts. */
export function endOf(result: Result): number | undefined {
  if (isUnused(result)) return undefined;
  if (result.calls) return result.calls.endsAt;
  return result.state === 'Healthy' ? undefined : expiryOf(result);
}

/** What will fail comes before what could not be asked, which the heading counts. */
const ORDER: readonly State[] = [...new Set<State>(['Broken', 'Due', ...STATES])];

export function inPageOrder<T extends Result>(results: readonly T[]): T[] {
  const harm = ({ calls }: T): number =>
    calls?.areFailing ? (calls.failsClosed === false ? 1 : 2) : 0;
  const end = (result: T): number => endOf(result) ?? Number.MAX_SAFE_INTEGER;
  return worstFirst(results).sort(
    (a, b) =>
      ORDER.indexOf(a.state) - ORDER.indexOf(b.state) || harm(b) - harm(a) || end(a) - end(b),
  );
}

export function nameOf({ kind, name, cluster }: Result): string {
  return name === ALL || (kind === 'Cluster' && name === cluster) ? 'all servers' : name;
}

/** It goes by no message, since pods and CAs have other names in each cluster. */
export function rowOf({ kind, name, state, reason, calls }: Result): string {
  const isOfCluster = state === 'Unreachable' || reason === 'NoLongerCovered';
  const about = isOfCluster
    ? []
    : [kind, name, calls?.owner, calls?.impact, firstFault(calls?.way ?? [])?.part];
  return JSON.stringify([state, reason, about]);
}

/** Each run of indented lines is one block, to be copied. */
function blocksOf(text: string): Block[] {
  return (text.match(/(?:^ {2}.*\n?)+|^.+/gm) ?? []).map((lines) =>
    lines.startsWith(INDENT)
      ? ['command', lines.replace(/^ {2}/gm, '').trimEnd()]
      : ['text', lines],
  );
}

function summaryOf(result: Result, now: number): Block[] {
  const { state, reason, message, calls } = result;
  const fault = calls?.areFailing ? firstFault(calls.way) : undefined;
  // Without the words that lead to a command.
  const why = fault
    ? `${fault.part}: ${fault.note}`
    : (message.split('\n')[0] ?? '').replace(/(?<=\.) [^.]*:$/, '');
  const [end, expiry] = [endOf(result), expiryOf(result)];
  const at = end ?? expiry;
  const date =
    end === undefined && calls && state !== 'Skipped'
      ? 'renewal expected'
      : timestamp(at ?? 0).slice(0, 10);
  const stops = calls?.impact.length && state !== 'Skipped' ? calls.impact.join(' ') : '';
  return [
    ['says', reason, state === 'Healthy' ? '' : why],
    stops ? ['stops', `${policyOf(calls?.failsClosed)}.`, stops] : ['stops'],
    calls ? ['owner', calls.owner] : ['owner'],
    at === undefined ? ['ends'] : ['ends', relativeTime(at, now), date],
  ];
}

function detailOf(result: Shown, now: number): Block[] {
  const { message, calls, warnings = [], notes = [], checkedAt } = result;
  const way = marked(calls?.way ?? []).map(({ state, mark, part, name, note }): Block => [
    `hop ${state}${mark === FIRST_FAULT ? ' first' : ''}`,
    mark,
    part,
    name,
    note,
  ]);
  const checked = checkedAt === undefined ? [] : [`Checked ${roughly(now - checkedAt)} ago.`];
  const more = [
    ...earlierCaLines(result),
    ...warnings.map((each) => `Warning: ${each}`),
    ...notes,
    ...checked,
  ];
  return [
    ...blocksOf([message, ...adviceOn(result)].join('\n')),
    ...(way.length > 0 ? [['title', 'The way of the call'] as const, ...way] : []),
    ...blocksOf(more.join('\n')),
  ];
}

/** Most blocks are the same in many clusters, and are sent once. */
export function dataOf(
  sorted: readonly Shown[],
  clusters: readonly string[],
  now: number,
): PageData {
  const blocks: Block[] = [];
  const places = new Map<string, number>();
  function place([kind, ...cells]: Block): number {
    const key = [kind, ...cells].join('\0');
    const index = places.get(key) ?? blocks.push([kind, ...cells.map(printable)]) - 1;
    places.set(key, index);
    return index;
  }
  const results = sorted.map((result) => {
    const { kind, state, reason, calls: { owner = '', aliases = [] } = {} } = result;
    return {
      row: digest(rowOf(result)).slice(0, 8),
      state,
      cluster: printable(result.cluster),
      name: printable(nameOf(result)),
      expiry: expiryOf(result),
      words: place(['words', kind, reason, owner, ...aliases]),
      summary: summaryOf(result, now).map(place),
      detail: detailOf(result, now).map(place),
    };
  });
  const names = new Set([...clusters.map(printable), ...results.map(({ cluster }) => cluster)]);
  return { clusters: [...names], blocks, inError: IN_ERROR.source, results };
}
