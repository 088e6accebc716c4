import type { Result } from '../job/result.js';
import { timestamp } from '../util/time.js';
import { printable } from '../util/words.js';
import { HOLDINGS_COLUMNS } from './holdings.js';
import { worstFirst } from './summary.js';

/**
 * Where a formula could start. A spreadsheet skips leading space, and in some locales takes the
 * full-width signs too. One that splits at semicolons overlooks our quotes, and so starts a cell
 * after each semicolon and line break.
 */
const FORMULA = /(?<=^|[;\n])(?=[\s"]*[=+\-@＝＋－＠])/g;

/** RFC 4180, made safe for a spreadsheet and a terminal: cells may hold what a cluster said. */
export function toCsv(headings: readonly string[], rows: readonly (readonly string[])[]): string {
  return [headings, ...rows].map((cells) => `${cells.map(field).join(',')}\r\n`).join('');
}

function field(cell: string): string {
  const inert = printable(cell).replace(FORMULA, "'");
  return /[",;\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

const time = (at: number | undefined): string => (at === undefined ? '' : timestamp(at));

/** Named as in JSON, and as public. A new one goes last, since scripts count columns. */
const COLUMNS: Readonly<Record<string, (result: Result) => string>> = {
  cluster: ({ cluster }) => cluster,
  kind: ({ kind }) => kind,
  name: ({ name }) => name,
  state: ({ state }) => state,
  reason: ({ reason }) => reason,
  notAfter: ({ notAfter }) => time(notAfter),
  resumeAt: ({ resumeAt }) => time(resumeAt),
  message: ({ message }) => message,
  warnings: ({ warnings = [] }) => warnings.join('\n'),
  heldUntil: ({ heldUntil }) => time(heldUntil),
  ...HOLDINGS_COLUMNS,
};

export function formatCsv(results: readonly Result[]): string {
  const rows = worstFirst(results).map((result) =>
    Object.values(COLUMNS).map((cellOf) => cellOf(result)),
  );
  return toCsv(Object.keys(COLUMNS), rows);
}
