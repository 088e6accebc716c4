import { describe, expect, it } from 'vitest';
import { toCsv } from '../../../lib/report/csv.js';

const written = (cell: string): string => toCsv(['h'], [[cell]]).slice('h\r\n'.length, -2);

describe('toCsv', () => {
  it('ends each record with CRLF, and keeps the headings when there is no row', () => {
    expect(toCsv(['a', 'b'], [['1', '']])).toBe('a,b\r\n1,\r\n');
    expect(toCsv(['a', 'b'], [])).toBe('a,b\r\n');
  });

  it.each([
    ['a,b', '"a,b"'],
    ['a;b', '"a;b"'],
    ['say "no"', '"say ""no"""'],
    ['two\nlines', '"two\nlines"'],
    ['prod-1 ü', 'prod-1 ü'],
  ])('writes %j as %j', (cell, expected) => {
    expect(written(cell)).toBe(expected);
  });

  it.each(['=1+1', '+1', '-1', '@SUM(A1)', '  =1', '\n=1', '＝1', '=A1&","'])(
    'makes text of the formula %j',
    (cell) => {
      expect(written(cell)).toMatch(/^"?'/);
    },
  );

  it.each(['\t=1', '\r=1', '\0=1'])('lets no control character hide the formula in %j', (cell) => {
    expect(written(cell)).not.toMatch(/^"?[\s\0]*=/);
  });

  it.each([
    ['a;=1', `"a;'=1"`],
    ['a\n@b', `"a\n'@b"`],
    ['a;"=1', `"a;'""=1"`],
  ])(
    'makes text of the formula in %j, for a spreadsheet that splits at semicolons',
    (cell, expected) => {
      expect(written(cell)).toBe(expected);
    },
  );

  it('passes no escape sequence on to a terminal', () => {
    expect(written('a\x1b[2Jb')).not.toContain('\x1b');
  });
});
