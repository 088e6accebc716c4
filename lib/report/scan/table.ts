import type { ScanResult } from '../../inspect/scan.js';
import type { State } from '../../job/result.js';
import { policyOf } from '../../servers/impact.js';
import { plural, printable } from '../../util/words.js';
import { columns, type Row } from '../columns.js';
import { type Group, groupEqual, whereabouts } from '../group.js';
import { inStates, relativeTime, stateCounts, stateNote } from '../summary.js';
import type { Paint } from '../terminal.js';
import { labelled, wayLines } from '../way.js';
import { byUrgency, overview, ROLES, type ScanReport, statements, untold } from './words.js';

const HEADINGS = ['CLUSTER', 'NAME', 'STATE', 'REASON', 'FIRST EXPIRY', 'IMPACT'];

export interface ScanTableOptions extends ScanReport {
  readonly paint: Paint;
  /** A row for every result, and the details of those that are healthy. */
  readonly verbose?: boolean | undefined;
  /** One server was asked for, and gets the way of its calls. */
  readonly isNamed?: boolean;
  /** Only these get rows. The summary still counts all. */
  readonly states?: readonly State[] | undefined;
}

export function formatScanTable(results: readonly ScanResult[], options: ScanTableOptions): string {
  const { verbose = false, isNamed = false, states, paint } = options;
  const shown = byUrgency(inStates(results, states));
  const described = shown.map((result) => ({ result, details: detailsOf(result) }));
  const groups = verbose ? described.map((each): Group => [each]) : groupEqual(described);
  const isBrief = ({ state }: ScanResult): boolean => !verbose && !isNamed && state === 'Healthy';
  const rows = groups.map((group) => rowOf(group, isBrief(group[0].result), verbose || isNamed));
  const table = rows.length > 0 ? [columns(HEADINGS, rows, paint).join('\n').trimEnd(), ''] : [];
  const omissions = [
    ...(groups.length < shown.length ? ['Equal results share a row.'] : []),
    ...(shown.some(isBrief) ? ['A healthy server takes one line.'] : []),
  ];
  const counts = stateCounts(results);
  const lines = [
    ...table,
    ...stateNote(results, states),
    ...(omissions.length > 0 ? [`${omissions.join(' ')} Add -o wide to see everything.`] : []),
    ...(counts.length > 0 ? [`${counts.join(', ')}.`] : []),
    ...overview(results, options),
  ];
  return `${lines.join('\n')}\n`;
}

/** What only `scan` finds out. */
export function notesOf(result: ScanResult): string[] {
  const { server } = result;
  return [
    ...(server?.hazards ?? []).map((hazard) => labelled('Hazard', hazard)),
    ...(server ? statements(server) : []).map(({ label, value, inferred, evidence }) =>
      labelled(label, `${value} (${inferred ? 'inferred: ' : ''}${evidence})`),
    ),
    ...untold(result).map((what) => labelled('Not seen', `${what}.`)),
  ];
}

function detailsOf(result: ScanResult): string[] {
  const { message, calls, warnings = [] } = result;
  return [
    ...printable(message).split('\n'),
    ...(calls?.impact ?? []).map((sentence) => labelled('Impact', sentence)),
    ...notesOf(result),
    ...warnings.flatMap((warning) =>
      printable(warning)
        .split('\n')
        .map((line, index) => (index === 0 ? labelled('Warning', line) : line)),
    ),
  ];
}

/** A group is told through its first member, which is the first to expire. */
function rowOf(group: Group, isBrief: boolean, hasWay: boolean): Row {
  const [{ details }] = group;
  const result: ScanResult = group[0].result;
  const { cluster, kind, name, state, reason, server, calls } = result;
  const expiry =
    server?.first &&
    `${ROLES[server.first.role]} ${relativeTime(server.first.notAfter, server.now)}`;
  const cells = [
    kind === 'Cluster' ? '-' : name,
    state,
    reason,
    expiry ?? '-',
    [calls ? policyOf(calls.failsClosed) : '-', ...(isBrief ? cautionsOf(result) : [])].join(', '),
  ];
  const isShared = group.length > 1;
  return {
    state,
    cells: [isShared ? plural(group.length, 'cluster') : cluster, ...cells],
    details: isBrief
      ? []
      : [
          ...(isShared ? [whereabouts(group, group[0])] : []),
          ...details,
          ...(hasWay ? wayLines(result) : []),
          '',
        ],
  };
}

/** What a single line must not hide. */
function cautionsOf({ server, warnings = [] }: ScanResult): string[] {
  return Object.entries({ hazard: server?.hazards ?? [], warning: warnings }).flatMap(
    ([noun, { length }]) => (length > 0 ? plural(length, noun) : []),
  );
}
