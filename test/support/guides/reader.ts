import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { blocks, scriptsIn, sectionAt } from '../../unit/docs/manual.js';
import type { Json } from '../cluster/client.js';
import type { Terminal } from './terminal.js';

interface Steps {
  /** The exit codes of the commands that are meant to fail. */
  readonly failures?: readonly number[];
  /** What the prose tells the reader to set. */
  readonly variables?: Record<string, string>;
  /** What the prose tells the reader to do, or what is to be seen, after the first block. */
  readonly between?: () => Promise<unknown>;
}

function merged(present: Json, added: Json): Json {
  if (Array.isArray(present)) return [...present, ...added];
  if (typeof present !== 'object') return added;
  const entries = Object.entries(added).map(([key, value]) => [key, merged(present[key], value)]);
  return { ...present, ...Object.fromEntries(entries) };
}

/** Someone who does as a guide says. */
export function readerAt(terminal: Terminal) {
  async function edit(name: string, change: (content: Json) => Json): Promise<void> {
    const text = await readFile(join(terminal.folder, name), 'utf8').catch(() => '{}');
    await terminal.save(name, stringify(change(parse(text))));
  }

  /** Adds each YAML block to the file that its first line names, and runs each shell block. */
  async function follow(link: string, steps: Steps = {}): Promise<string> {
    const section = sectionAt(link);
    for (const text of blocks(section, 'yaml')) {
      const name = /^# (\w+\.yaml)\n/.exec(text)?.[1];
      if (name) await edit(name, (content) => merged(content, parse(text)));
    }
    const variables = Object.entries(steps.variables ?? {}).map(([name, to]) => `${name}='${to}'`);
    const run = (scripts: string[], failures?: readonly number[]) =>
      terminal.run([...variables, ...scripts].join('\n'), failures);
    const scripts = scriptsIn(section);
    if (!steps.between) return run(scripts, steps.failures);
    const first = await run(scripts.slice(0, 1));
    await steps.between();
    return first + (await run(scripts.slice(1), steps.failures));
  }

  return { edit, follow };
}
