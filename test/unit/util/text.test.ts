import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, expect, it } from 'vitest';
import { decodeText, readTextFile } from '../../../lib/util/text.js';

const folder = mkdtempSync(join(tmpdir(), 'certrotor-text-'));
afterAll(() => rmSync(folder, { recursive: true }));

it('reads the same text from every encoding, mark and line ending', () => {
  const line = fc.string({ unit: 'grapheme', minLength: 1 }).map((text) => `# ${text}`);
  fc.assert(
    fc.property(
      fc.array(line, { minLength: 1 }),
      fc.constantFrom('\n', '\r\n', '\r'),
      (lines, ending) => {
        const saved = `\ufeff${lines.join(ending)}`;
        for (const bytes of [
          Buffer.from(saved.slice(1)),
          Buffer.from(saved),
          Buffer.from(saved, 'utf16le'),
          Buffer.from(saved, 'utf16le').swap16(),
        ]) {
          expect(decodeText(bytes)).toBe(lines.join('\n'));
        }
      },
    ),
    { seed: 1 },
  );
});

it('reads a file of exactly the limit and refuses one byte more', async () => {
  const file = join(folder, 'ten');
  writeFileSync(file, '0123456789');
  expect(await readTextFile(file, 10)).toBe('0123456789');
  await expect(readTextFile(file, 9)).rejects.toThrow('larger than the limit of 9 bytes');
});

it('names the path and the cause when it cannot read', async () => {
  await expect(readTextFile(join(folder, 'gone'))).rejects.toThrow(/gone: no such file/);
  await expect(readTextFile(folder)).rejects.toThrow('it is a folder');
});
