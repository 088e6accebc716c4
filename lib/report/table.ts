import type { Action, Result } from '../job/result.js';
import { oneLine, plural } from '../util/words.js';
import { columns, explanation } from './columns.js';
import {
  expiryOf,
  relativeTime,
  type ReportMode,
  summarise,
  verbOf,
  worstFirst,
} from './summary.js';
import type { Paint } from './terminal.js';

const HEADINGS = ['CLUSTER', 'NAME', 'STATE', 'REASON', 'EXPIRES'];

export interface TableOptions {
  readonly mode: ReportMode;
  readonly now: number;
  readonly paint: Paint;
}

/** One aligned row for each result, with its message and actions beneath it, then a summary. */
export function formatTable(
  results: readonly Result[],
  { mode, now, paint }: TableOptions,
): string {
  if (results.length === 0)
    return 'Nothing to do: no certificate or trust bundle applies to the selected clusters.\n';

  const sorted = worstFirst(results);
  const rows = sorted.map((result) => ({
    state: result.state,
    cells: cellsOf(result, now),
    details: details(result, mode),
  }));
  const lines = [...columns(HEADINGS, rows, paint), '', ...summarise(sorted, mode, now)];
  return `${lines.join('\n')}\n`;
}

function cellsOf(result: Result, now: number): string[] {
  const { cluster, kind, name, state, reason } = result;
  const notAfter = expiryOf(result);
  const expires = notAfter === undefined ? '-' : relativeTime(notAfter, now);
  const shown = {
    Cluster: '-',
    Certificate: name,
    TrustBundle: `bundle/${name}`,
    CertificateSigningRequest: name.startsWith('csr/') ? name : `csr/${name}`,
    Credential: 'credential',
  }[kind];
  return [cluster, shown, state, reason, expires];
}

function details(result: Result, mode: ReportMode): string[] {
  const warnings = (result.warnings ?? []).map((warning) => `Warning: ${oneLine(warning)}`);
  return [
    ...explanation(result),
    ...warnings,
    ...(mode === 'status' ? [] : actionLines(result, mode)),
  ];
}

const MAX_ALIKE = 5;

/** A line for each write, but one for a bundle's same write in many namespaces. */
function actionLines({ kind, actions }: Result, mode: ReportMode): string[] {
  const groups = new Map<unknown, [Action, ...Action[]]>();
  for (const [index, action] of actions.entries()) {
    const key =
      kind === 'TrustBundle' ? `${action.verb} ${action.reason} ${nameOf(action)}` : index;
    const group = groups.get(key);
    if (group) group.push(action);
    else groups.set(key, [action]);
  }

  return [...groups.values()].flatMap((alike) => {
    const [first] = alike;
    const line = (what: string, why: string): string =>
      oneLine(`- ${verbOf(first, mode)} ${what}: ${why}`);
    if (alike.length <= MAX_ALIKE) return alike.map(({ object, message }) => line(object, message));
    const namespaces = [...new Set(alike.map(({ object }) => object.split('/')[1]))];
    const some = namespaces.slice(0, MAX_ALIKE).join(', ');
    const more = namespaces.length > MAX_ALIKE ? ', ...' : '';
    return line(
      `${nameOf(first)} in ${plural(namespaces.length, 'namespace')} (${some}${more})`,
      alike.every(({ message }) => message === first.message) ? first.message : first.reason,
    );
  });
}

/** Without its namespace. */
function nameOf({ object }: Action): string {
  return object.replace(/\/.*\//, ' ');
}
