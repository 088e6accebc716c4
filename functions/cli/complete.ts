// What a shell may offer for the word at the cursor, read off the program itself.

import type { Command, Option } from 'commander';

/** The first argument with which a completion script calls. */
export const COMPLETE = '__complete';
/** The answer for a word that is a path, which the shell knows best how to complete. */
export const PATHS = ':paths';

const TAKES_PATH = /<(file|folder|path)\b/;

interface Candidate {
  readonly word: string;
  readonly description?: string;
}

/** A line for each candidate, with its description after a tab. The last word is being typed. */
export function complete(program: Command, words: readonly string[]): string {
  const current = words.at(-1) ?? '';
  const found = candidates(program, words.slice(0, -1), current);
  if (found === PATHS) return `${PATHS}\n`;
  return found
    .filter(({ word }) => word.startsWith(current))
    .map(({ word, description }) => `${word}${description ? `\t${description}` : ''}\n`)
    .join('');
}

function candidates(
  program: Command,
  before: readonly string[],
  current: string,
): Candidate[] | typeof PATHS {
  const help = program.createHelp();
  let command = program;
  const options = (): Option[] => [
    ...help.visibleOptions(command),
    ...help.visibleGlobalOptions(command).filter(({ long }) => long !== '--help'),
  ];
  const takingValue = (flag: string): Option | undefined =>
    options().find(({ long, short, required }) => required && [long, short].includes(flag));

  const operands: string[] = [];
  let awaited: Option | undefined;
  for (const word of before) {
    if (awaited) awaited = undefined;
    else if (word.startsWith('-')) awaited = takingValue(word);
    else {
      const named = command.commands.find((each) => each.name() === word);
      if (named) command = named;
      else operands.push(word);
    }
  }

  const [prefix = '', flag = ''] = (!awaited && /^(--[^=]+)=/.exec(current)) || [];
  const option = awaited ?? takingValue(flag);
  if (option) {
    if (TAKES_PATH.test(option.flags)) return PATHS;
    return (option.argChoices ?? []).map((choice) => ({ word: prefix + choice }));
  }
  if (current.startsWith('-'))
    return options().flatMap(({ long, description }) => (long ? { word: long, description } : []));
  if (command === program)
    return help
      .visibleCommands(program)
      .map((each) => ({ word: each.name(), description: help.subcommandDescription(each) }));
  return (command.registeredArguments[operands.length]?.argChoices ?? []).map((word) => ({ word }));
}
