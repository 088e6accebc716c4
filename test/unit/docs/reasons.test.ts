import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { type ReasonEntry, REASONS } from '../../../lib/job/reasons.js';
import { ROOT } from '../../support/programs/cache.js';

const SHOWN: Record<string, string> = { CertificateSigningRequest: 'CSR', Action: 'Write' };

function kindsOf({ of }: ReasonEntry): string {
  return of === REASONS.InternalError.of ? 'Any' : of.map((each) => SHOWN[each] ?? each).join(', ');
}

test('the reference lists every reason, with its kinds, state and meaning, and no other', () => {
  const [, , ...rows] = readFileSync(join(ROOT, 'docs/reasons.md'), 'utf8')
    .split('\n')
    .filter((line) => line.startsWith('|'))
    .map((line) =>
      line
        .split('|')
        .slice(1, 5)
        .map((cell) => cell.trim()),
    );
  expect(rows).toEqual(
    Object.entries<ReasonEntry>(REASONS).map(([code, entry]) => [
      `\`${code}\``,
      kindsOf(entry),
      entry.state ?? '',
      entry.meaning,
    ]),
  );
});
