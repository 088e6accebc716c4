import type { ActionReason, ResultReason } from '../job/reasons.js';
import type { Result, State } from '../job/result.js';
import { timestamp } from '../util/time.js';
import { oneLine, plural } from '../util/words.js';
import { columns, type Row } from './columns.js';
import { details } from './details.js';
import { type Described, type Group, groupEqual, whereabouts } from './group.js';
import {
  expiryOf,
  inStates,
  relativeTime,
  type ReportMode,
  stateNote,
  summarise,
  worstFirst,
} from './summary.js';
import type { Paint } from './terminal.js';
import { callLines } from './way.js';

const HEADINGS = ['CLUSTER', 'NAME', 'STATE', 'REASON', 'EXPIRES'];

const WIDE_COLUMNS: Readonly<Record<string, (result: Result) => string | undefined>> = {
  'NOT AFTER': ({ notAfter }) => (notAfter === undefined ? undefined : timestamp(notAfter)),
  ISSUER: ({ holdings }) => holdings?.leaf?.issuer,
  SERIAL: ({ holdings }) => holdings?.leaf?.serial,
  NAMES: ({ holdings }) => holdings?.leaf?.names.join(','),
};

export interface TableOptions {
  readonly mode: ReportMode;
  readonly now: number;
  readonly paint: Paint;
  /** A row for every result and a line for every write. */
  readonly verbose?: boolean | undefined;
  /** As `verbose`, with more columns and the message of what is healthy. */
  readonly wide?: boolean | undefined;
  /** For someone who asked about a thing by name, or for that state. */
  readonly keepSkipped?: boolean | undefined;
  /** One thing was asked for, and gets the way of its calls. */
  readonly isNamed?: boolean;
  /** Only these get rows. The summary still counts all. */
  readonly states?: readonly State[] | undefined;
}

/** Aligned rows, each with its message and writes beneath it, then a summary. */
export function formatTable(results: readonly Result[], options: TableOptions): string {
  const { mode, now, paint, wide = false, keepSkipped = false, states } = options;
  const verbose = wide || options.verbose;
  if (results.length === 0)
    return 'Nothing to do: no certificate or trust bundle applies to the selected clusters.\n';

  const sorted = worstFirst(results);
  const wanted = inStates(sorted, states);
  const { shown, note }: Folded = verbose ? { shown: wanted } : fold(wanted, { keepSkipped });
  const described = shown.map((result) => ({ result, details: details(result, mode) }));
  const groups = verbose ? described.map((each): Group => [each]) : groupEqual(described);
  const rows = groups.map((group) =>
    wide ? widened(rowOf(group, now, true), group[0].result) : rowOf(group, now, options.isNamed),
  );
  const headings = [...HEADINGS, ...(wide ? Object.keys(WIDE_COLUMNS) : [])];

  const omissions = [
    ...(note ? [note] : []),
    ...(rows.length < shown.length ? ['Equal results share a row.'] : []),
  ];
  const lines = [
    ...(rows.length > 0 ? [...columns(headings, rows, paint), ''] : []),
    ...stateNote(results, states),
    ...(omissions.length > 0 ? [`${omissions.join(' ')} Add --verbose to see each.`] : []),
    ...summarise(sorted, mode, now),
  ];
  return `${lines.join('\n')}\n`;
}

/** A group is told through the member that expires first, so that its times agree with the row. */
function rowOf(group: Group, now: number, hasWay = false): Row {
  const end = ({ result }: Described): number => expiryOf(result) ?? Infinity;
  const example = group.reduce((soonest, each) => (end(each) < end(soonest) ? each : soonest));
  const { result } = example;
  const isShared = group.length > 1;
  return {
    state: result.state,
    cells: [isShared ? plural(group.length, 'cluster') : result.cluster, ...cellsOf(result, now)],
    details: [
      ...(isShared ? [whereabouts(group, example)] : []),
      ...example.details,
      ...(hasWay ? callLines(result) : []),
    ],
  };
}

function widened({ state, cells, details }: Row, result: Result): Row {
  const more = Object.values(WIDE_COLUMNS).map((cellOf) => cellOf(result) || '-');
  const message = state === 'Healthy' && result.message ? [oneLine(result.message)] : [];
  return { state, cells: [...cells, ...more], details: [...message, ...details] };
}

function cellsOf(result: Result, now: number): string[] {
  const { kind, name, state, reason } = result;
  const notAfter = expiryOf(result);
  const expires = notAfter === undefined ? '-' : relativeTime(notAfter, now);
  const shown = {
    Cluster: '-',
    Certificate: name,
    Issuer: name,
    ClusterIssuer: name,
    TrustBundle: `bundle/${name}`,
    CertificateSigningRequest: name.startsWith('csr/') ? name : `csr/${name}`,
    Credential: 'credential',
  }[kind];
  return [shown, state, reason, expires];
}

// What a table leaves out unless asked, because nobody has to act on it.

/** Writes that change no certificate and no trust. */
const BOOKKEEPING: readonly ActionReason[] = [
  'RecordUpdated',
  'OwnershipReleased',
  'OwnershipShared',
  'Adopted',
  'StatusUpdated',
  'SecretAnnotated',
];

/** In every cluster at once, these are more likely a slip in the configuration. */
const ABSENT: readonly ResultReason[] = ['NamespaceMissing', 'NotInstalled', 'NothingMatches'];

const subjectOf = ({ discovered, name }: Result): string => (discovered ? '*' : name);

export interface Folded {
  readonly shown: readonly Result[];
  /** Says what is left out, if anything is. */
  readonly note?: string;
}

export function fold(
  results: readonly Result[],
  { keepSkipped }: { keepSkipped: boolean },
): Folded {
  const trimmed = results.map((result) => ({
    ...result,
    actions: result.actions.filter(({ reason }) => !BOOKKEEPING.includes(reason)),
  }));
  const found = new Set(results.filter(({ reason }) => !ABSENT.includes(reason)).map(subjectOf));
  const isNowhere = (result: Result): boolean =>
    ABSENT.includes(result.reason) && !found.has(subjectOf(result));
  // A denial is a write too, and so keeps its row.
  const isIdle = (result: Result): boolean =>
    !keepSkipped &&
    result.state === 'Skipped' &&
    result.actions.length + (result.warnings?.length ?? 0) === 0 &&
    !isNowhere(result);

  const idle = trimmed.filter(isIdle);
  const writes = writesIn(results) - writesIn(trimmed);
  const parts = [
    ...(idle.length > 0 ? [`${plural(idle.length, 'Skipped result')} (${byReason(idle)})`] : []),
    ...(writes > 0 ? [plural(writes, 'bookkeeping write')] : []),
  ];
  return {
    shown: trimmed.filter((result) => !isIdle(result)),
    note: parts.length > 0 ? `Not shown: ${parts.join(' and ')}.` : undefined,
  };
}

function writesIn(results: readonly Result[]): number {
  return results.reduce((sum, { actions }) => sum + actions.length, 0);
}

/** So that one forgotten pause shows among a thousand products that are not installed. */
function byReason(results: readonly Result[]): string {
  const counts = new Map<string, number>();
  for (const { reason } of results) counts.set(reason, (counts.get(reason) ?? 0) + 1);
  return [...counts]
    .sort(([, a], [, b]) => b - a)
    .map(([reason, count]) => oneLine(`${count} ${reason}`))
    .join(', ');
}
