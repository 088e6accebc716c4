import { type Command, Help } from 'commander';
import { createProgram } from '../../functions/cli/program.js';
import { systemClock } from '../../lib/util/time.js';
import { code, plain, table } from './markdown.js';

const { env, stdout, stderr } = process;
const { signal } = new AbortController();
const program = createProgram({ env, stdout, stderr, clock: systemClock, signal }, () => undefined);
const help = new Help();

function flagsOf(command: Command): string[] {
  const rows = command.options.map((option) => [
    code(option.flags),
    plain(help.optionDescription(option).replaceAll('"', '')),
  ]);
  return rows.length > 0 ? [table(['Flag', 'Meaning'], rows)] : [];
}

export const commonFlags = (): string => flagsOf(program).join('');

export function command(name: string): string {
  const found = program.commands.find((each) => each.name() === name);
  if (!found) throw new Error(`There is no command "${name}"`);
  const usage = code(`certrotor ${name} ${found.usage().replace('[options]', '').trim()}`.trim());
  return [`${usage}: ${plain(found.description())}`, ...flagsOf(found)].join('\n\n');
}
