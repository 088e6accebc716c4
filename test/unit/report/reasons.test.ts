import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { ADVICE } from '../../../lib/report/advice.js';
import { ROOT } from '../../support/programs/cache.js';

function filesIn(folder: string, ending: string) {
  return readdirSync(join(ROOT, folder), { recursive: true, encoding: 'utf8' })
    .filter((path) => path.endsWith(ending))
    .map((path) => ({ path, text: readFileSync(join(ROOT, folder, path), 'utf8') }));
}

/** The strings of each `reason:`, each type named …Reason or …ErrorCode, and each reasons.ts. */
function codesIn({ path, text }: { path: string; text: string }): string[] {
  const codes: string[] = [];
  function walk(node: ts.Node, within: boolean): void {
    if (within && ts.isStringLiteral(node) && /^[A-Z][A-Za-z\d]+$/.test(node.text))
      codes.push(node.text);
    const opens =
      (ts.isPropertyAssignment(node) && node.name.getText() === 'reason') ||
      (ts.isTypeAliasDeclaration(node) &&
        (path.endsWith('reasons.ts') || /(Reason|ErrorCode)$/.test(node.name.text)));
    // What a condition or a call is given is not the reason.
    if (within && ts.isConditionalExpression(node))
      for (const each of [node.whenTrue, node.whenFalse]) walk(each, true);
    else node.forEachChild((child) => walk(child, opens || (within && !ts.isCallExpression(node))));
  }
  walk(ts.createSourceFile(path, text, ts.ScriptTarget.Latest, true), false);
  return codes;
}

const codes = [...new Set(filesIn('lib', '.ts').flatMap(codesIn))];

test('every reason code is in a table of the docs', () => {
  expect(codes).toEqual(
    expect.arrayContaining(['CAExpired', 'RecordTooNew', 'TlsFailed', 'RolloutHalted']),
  );
  const rows = filesIn('docs', '.md')
    .flatMap(({ text }) => text.match(/^\|.*/gm) ?? [])
    .join('\n');
  expect(codes.filter((code) => !rows.includes(`\`${code}\``))).toEqual([]);
});

test('the page has advice only for codes that exist', () => {
  expect(codes).toEqual(expect.arrayContaining([...ADVICE.keys()]));
});
