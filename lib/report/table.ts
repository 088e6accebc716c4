import { worstFirst } from './order.js';
import type { Result, State } from './result.js';
import { relativeTime, summarise, verbOf } from './summary.js';
import type { ReportMode } from './summary.js';
import { oneLine, printable } from './terminal.js';
import type { Colour, Paint } from './terminal.js';

const HEADINGS = ['CLUSTER', 'NAME', 'STATE', 'REASON', 'EXPIRES'];
const STATE_COLUMN = HEADINGS.indexOf('STATE');
const INDENT = '    ';

const STATE_COLOURS: Readonly<Record<State, Colour>> = {
  Broken: 'red',
  Unreachable: 'red',
  Due: 'yellow',
  Rotating: 'cyan',
  Skipped: 'dim',
  Healthy: 'green',
};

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
  const rows = sorted.map((result) => ({ result, cells: cellsOf(result, now) }));
  const widths = HEADINGS.map((heading, column) =>
    rows.reduce((width, { cells }) => Math.max(width, cells[column]?.length ?? 0), heading.length),
  );
  const pad = (cells: readonly string[]): string[] =>
    cells.map((cell, column) => cell.padEnd(widths[column] ?? 0));

  const lines = [
    paint('bold', pad(HEADINGS).join('  ').trimEnd()),
    ...rows.flatMap(({ result, cells }) => [
      pad(cells)
        .map((cell, column) =>
          column === STATE_COLUMN ? paint(STATE_COLOURS[result.state], cell) : cell,
        )
        .join('  ')
        .trimEnd(),
      ...details(result, mode).map((line) => `${INDENT}${line}`.trimEnd()),
    ]),
    '',
    ...summarise(sorted, mode, now),
  ];
  return `${lines.join('\n')}\n`;
}

function cellsOf({ cluster, kind, name, state, reason, notAfter }: Result, now: number): string[] {
  const expires = notAfter === undefined ? '-' : relativeTime(notAfter, now);
  return [cluster, kind === 'Cluster' ? '-' : name, state, reason, expires].map(oneLine);
}

/** Never wrapped or cut, since a message may hold commands to paste. */
function details({ state, message, actions }: Result, mode: ReportMode): string[] {
  const explanation =
    state === 'Healthy' || message === '' ? [] : printable(message).trimEnd().split('\n');
  const writes = actions.map((action) =>
    oneLine(`- ${verbOf(action, mode)} ${action.object}: ${action.message}`),
  );
  return mode === 'status' ? explanation : [...explanation, ...writes];
}
