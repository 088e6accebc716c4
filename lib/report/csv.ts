import { printable } from '../util/words.js';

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
