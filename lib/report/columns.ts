import type { State } from '../job/result.js';
import { oneLine, printable } from '../util/words.js';
import type { Colour, Paint } from './terminal.js';

const INDENT = '    ';

const STATE_COLOURS: Readonly<Record<State, Colour>> = {
  Broken: 'red',
  Unreachable: 'red',
  Due: 'yellow',
  Rotating: 'cyan',
  Unknown: 'yellow',
  Skipped: 'dim',
  Healthy: 'green',
};

export interface Row {
  readonly state: State;
  readonly cells: readonly string[];
  /** Stand beneath the row. Never wrapped or cut, since they may hold commands to paste. */
  readonly details: readonly string[];
}

/** The lines of an aligned table, with the column headed STATE in the colour of its row. */
export function columns(
  headings: readonly string[],
  given: readonly Row[],
  paint: Paint,
): string[] {
  const rows = given.map((row) => ({ ...row, cells: row.cells.map(oneLine) }));
  const widths = headings.map((heading, column) =>
    rows.reduce((width, { cells }) => Math.max(width, cells[column]?.length ?? 0), heading.length),
  );
  const pad = (cells: readonly string[]): string[] =>
    cells.map((cell, column) => cell.padEnd(widths[column] ?? 0));

  return [
    paint('bold', pad(headings).join('  ').trimEnd()),
    ...rows.flatMap(({ state, cells, details }) => [
      pad(cells)
        .map((cell, column) =>
          headings[column] === 'STATE' ? paint(STATE_COLOURS[state], cell) : cell,
        )
        .join('  ')
        .trimEnd(),
      ...details.map((line) => `${INDENT}${line}`.trimEnd()),
    ]),
  ];
}

/** The lines of a message. What is healthy needs none. */
export function explanation({ state, message }: { state: State; message: string }): string[] {
  return state === 'Healthy' || message === '' ? [] : printable(message).trimEnd().split('\n');
}
