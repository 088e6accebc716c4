import { printable } from '../util/words.js';

/** A spreadsheet skips leading space, and in some locales takes the full-width signs too. */
const FORMULA = /^\s*[=+\-@＝＋－＠]/;

/** RFC 4180, made safe for a spreadsheet and a terminal: cells may hold what a cluster said. */
export function toCsv(headings: readonly string[], rows: readonly (readonly string[])[]): string {
  return [headings, ...rows].map((cells) => `${cells.map(field).join(',')}\r\n`).join('');
}

function field(cell: string): string {
  const text = printable(cell);
  const inert = FORMULA.test(text) ? `'${text}` : text;
  // Some spreadsheets also split at a semicolon or a tab.
  return /[",;\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}
