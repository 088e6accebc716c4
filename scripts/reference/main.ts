// Fills the parts of docs/reference that come from the code. Each stands between two comments:
// <!-- generated: keys rollout --> and <!-- end -->.
import { readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { format, resolveConfig } from 'prettier';
import { command, commonFlags } from './commands.js';
import { keys } from './keys.js';
import { reasons } from './reasons.js';
import { rights } from './rights.js';

const GENERATORS = new Map<string, (subject: string) => string>(
  Object.entries({ command, commonFlags, keys, reasons, rights }),
);
const PART = /(<!-- generated: (\w+) ?(\S*) -->).*?(<!-- end -->)/gs;

/** The page as it should be. */
export async function regenerated(filepath: string, page: string): Promise<string> {
  const filled = page.replace(PART, (_, start: string, name: string, subject: string, end) => {
    const generate = GENERATORS.get(name);
    if (!generate) throw new Error(`${filepath}: nothing generates "${name}"`);
    return [start, generate(subject), end].join('\n\n');
  });
  return format(filled, { ...(await resolveConfig(filepath)), filepath });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const folder = fileURLToPath(new URL('../../docs/reference', import.meta.url));
  for (const path of (await readdir(folder)).map((name) => join(folder, name)))
    await writeFile(path, await regenerated(path, await readFile(path, 'utf8')));
}
