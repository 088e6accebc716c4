// The results as the page's script gets them: in order of urgency, and in words.
import { INDENT } from '../../job/remedy.js';
import type { ResultReason } from '../../job/reasons.js';
import { type Result, type State, STATES } from '../../job/result.js';
import { firstFault } from '../../servers/calls.js';
import { policyOf } from '../../servers/impact.js';
import { roughly, timestamp } from '../../util/time.js';
import { digest } from '../../util/values.js';
import { printable } from '../../util/words.js';
import { earlierCaLines } from '../holdings.js';
import { expiryOf, relativeTime, worstFirst } from '../summary.js';
import { FIRST_FAULT, marked } from '../way.js';
import type { Block, PageData } from './script.js';

export interface Shown extends Result {
  /** For a result that is older than the page. */
  readonly checkedAt?: number;
  /** More lines for its detail. */
  readonly notes?: readonly string[];
}

/** For the reasons whose message gives only the cause. */
const ADVICE: Partial<Record<ResultReason, string>> = {
  ConnectionFailed: "Check the API server's address, and the network between it and certrotor.",
  Timeout: 'Check the network, HTTPS_PROXY and the API server, or raise requestTimeout.',
  TlsFailed: "Check the CA and the server name in the cluster's kubeconfig.",
  BadCredentials: "Mend the cluster's kubeconfig, or its entry in the source.",
  Unauthorized: "Replace the cluster's credential.",
  ServerError: "Check the API server's health.",
  BadResponse: 'Check that the address is an API server, and any proxy in front of it.',
};

/** When it fails if nobody acts. */
export function endOf(result: Result): number | undefined {
  if (result.state === 'Skipped' && result.reason !== 'Paused') return undefined;
  return result.calls
    ? result.calls.endsAt
    : result.state === 'Healthy'
      ? undefined
      : expiryOf(result);
}

/** What will fail comes before what could not be asked, which the heading counts. */
const ORDER: readonly State[] = [...new Set<State>(['Broken', 'Due', ...STATES])];

export function byUrgency<T extends Result>(results: readonly T[]): T[] {
  const harm = ({ calls }: T): number =>
    calls?.areFailing ? (calls.failsClosed === false ? 1 : 2) : 0;
  const end = (result: T): number => endOf(result) ?? Number.MAX_SAFE_INTEGER;
  return worstFirst(results).sort(
    (a, b) =>
      ORDER.indexOf(a.state) - ORDER.indexOf(b.state) || harm(b) - harm(a) || end(a) - end(b),
  );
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
  return [
    ['says', reason, state === 'Healthy' ? '' : why],
    calls?.impact.length
      ? ['stops', policyOf(calls.failsClosed), calls.impact.join(' ')]
      : ['stops'],
    calls ? ['owner', calls.owner] : ['owner'],
    at === undefined
      ? ['ends']
      : [
          'ends',
          relativeTime(at, now),
          end === undefined && calls ? 'is renewed' : timestamp(at).slice(0, 10),
        ],
  ];
}

function detailOf(result: Shown, now: number): Block[] {
  const { reason, message, calls, warnings = [], notes = [], checkedAt } = result;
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
    ...blocksOf([message, ADVICE[reason] ?? ''].join('\n')),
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
  const results = sorted.map((result) => ({
    row: digest(rowOf(result)).slice(0, 8),
    state: result.state,
    cluster: printable(result.cluster),
    name: printable(result.name),
    expiry: expiryOf(result),
    words: place([
      'words',
      result.kind,
      result.reason,
      result.calls?.owner ?? '',
      ...(result.calls?.aliases ?? []),
    ]),
    summary: summaryOf(result, now).map(place),
    detail: detailOf(result, now).map(place),
  }));
  const names = new Set([...clusters.map(printable), ...results.map(({ cluster }) => cluster)]);
  return { clusters: [...names], blocks, results };
}
