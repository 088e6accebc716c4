import type { ScanResult } from '../../inspect/scan.js';
import { oneLine, plural, printable } from '../../util/words.js';
import { columns, type Row } from '../columns.js';
import { type Group, groupEqual, whereabouts } from '../group.js';
import { relativeTime, stateCounts } from '../summary.js';
import type { Paint } from '../terminal.js';
import {
  byUrgency,
  impactOf,
  overview,
  policyOf,
  ROLES,
  type ScanReport,
  statements,
  untold,
} from './words.js';

const HEADINGS = ['CLUSTER', 'NAME', 'STATE', 'REASON', 'FIRST EXPIRY', 'IMPACT'];
const LABEL_WIDTH = 'Not seen: '.length;

export interface ScanTableOptions extends ScanReport {
  readonly paint: Paint;
  /** A row for every result. */
  readonly verbose?: boolean | undefined;
}

export function formatScanTable(results: readonly ScanResult[], options: ScanTableOptions): string {
  const described = byUrgency(results).map((result) => ({ result, details: detailsOf(result) }));
  const groups = options.verbose ? described.map((each): Group => [each]) : groupEqual(described);
  const counts = stateCounts(results);
  const lines = [
    ...(groups.length > 0 ? columns(HEADINGS, groups.map(rowOf), options.paint) : []),
    ...(groups.length < results.length
      ? ['Equal results share a row. Add --verbose to see each.']
      : []),
    ...(counts.length > 0 ? [`${counts.join(', ')}.`] : []),
    ...overview(results, options),
  ];
  return `${lines.join('\n')}\n`;
}

function detailsOf(result: ScanResult): string[] {
  const { message, server, warnings = [] } = result;
  const labelled = (label: string, text: string): string =>
    oneLine(`${label}:`.padEnd(LABEL_WIDTH) + text);
  return [
    ...printable(message).split('\n'),
    ...(server ? impactOf(server).map((sentence) => labelled('Impact', sentence)) : []),
    ...(server?.hazards ?? []).map((hazard) => labelled('Hazard', hazard)),
    ...(server ? statements(server) : []).map(({ label, value, inferred, evidence }) =>
      labelled(label, `${value} (${inferred ? 'inferred: ' : ''}${evidence})`),
    ),
    ...untold(result).map((what) => labelled('Not seen', `${what}.`)),
    ...warnings.flatMap((warning) =>
      printable(warning)
        .split('\n')
        .map((line, index) => (index === 0 ? labelled('Warning', line) : line)),
    ),
    '',
  ];
}

/** A group is told through its first member, which is the first to expire. */
function rowOf(group: Group): Row {
  const [{ details }] = group;
  const result: ScanResult = group[0].result;
  const { cluster, kind, name, state, reason, server } = result;
  const expiry =
    server?.first &&
    `${ROLES[server.first.role]} ${relativeTime(server.first.notAfter, server.now)}`;
  const cells = [
    kind === 'Cluster' ? '-' : name,
    state,
    reason,
    expiry ?? '-',
    server ? policyOf(server) : '-',
  ];
  if (group.length === 1) return { state, cells: [cluster, ...cells], details };
  return {
    state,
    cells: [plural(group.length, 'cluster'), ...cells],
    details: [whereabouts(group, group[0]), ...details],
  };
}
