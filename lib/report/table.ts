import { columns, explanation } from './columns.js';
import { worstFirst } from './order.js';
import type { Result } from './result.js';
import { relativeTime, summarise, verbOf } from './summary.js';
import type { ReportMode } from './summary.js';
import { oneLine } from './terminal.js';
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
    return 'Nothing to do: no certificate applies to the selected clusters.\n';

  const sorted = worstFirst(results);
  const rows = sorted.map((result) => ({
    state: result.state,
    cells: cellsOf(result, now),
    details: details(result, mode),
  }));
  const lines = [...columns(HEADINGS, rows, paint), '', ...summarise(sorted, mode, now)];
  return `${lines.join('\n')}\n`;
}

function cellsOf({ cluster, kind, name, state, reason, notAfter }: Result, now: number): string[] {
  const expires = notAfter === undefined ? '-' : relativeTime(notAfter, now);
  return [cluster, kind === 'Cluster' ? '-' : name, state, reason, expires];
}

function details(result: Result, mode: ReportMode): string[] {
  const writes = result.actions.map((action) =>
    oneLine(`- ${verbOf(action, mode)} ${action.object}: ${action.message}`),
  );
  return mode === 'status' ? explanation(result) : [...explanation(result), ...writes];
}
