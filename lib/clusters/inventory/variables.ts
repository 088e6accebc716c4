// `$(name)` and the like, by which one plugin entry serves every cluster of an inventory.

import { badEntry } from '../allow.js';
import type { ExecConfig } from '../settings.js';

const REFERENCE = /\$\(([\w./-]+)\)/g;
/** Such a word is no flag, path or `file://` address, and means nothing to a shell. */
const PLAIN_WORD = /^[A-Za-z\d][\w.-]{0,252}$/;

export function variablesIn(text: string): string[] {
  return Array.from(text.matchAll(REFERENCE), ([, name = '']) => name);
}

/** In the arguments and the values of `env`. The command is never an inventory's choice. */
export function expanded(exec: ExecConfig, valueOf: (variable: string) => string): ExecConfig {
  const expand = (text: string): string =>
    text.replace(REFERENCE, (_, variable: string) => valueOf(variable));
  return {
    ...exec,
    args: exec.args?.map(expand),
    env: exec.env?.map(({ name, value }) => ({ name, value: expand(value) })),
  };
}

/** The value is not shown, since nobody knows what an entry's writer put there. */
export function plainWord(value: string | undefined, variable: string, where: string): string {
  if (!value) throw badEntry(where, `has no value for $(${variable}), which its provider uses`);
  if (PLAIN_WORD.test(value)) return value;
  throw badEntry(
    where,
    `is refused: its $(${variable}) goes to a plugin, so it must start with a letter or digit, and hold only those and . _ -`,
  );
}
