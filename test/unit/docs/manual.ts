import { readdirSync, readFileSync } from 'node:fs';

export const PAGES = [
  'README.md',
  ...readdirSync('docs')
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

const FENCE = /^ *```(\w*)\n(.*?)^ *```$/gms;

export const read = (page: string): string => readFileSync(page, 'utf8');

export const prose = (markdown: string): string => markdown.replace(FENCE, '');

export function blocks(markdown: string, language: string): string[] {
  return [...markdown.matchAll(FENCE)].flatMap(([, tag, text = '']) =>
    tag === language ? [text] : [],
  );
}

export function codeSpans(markdown: string): string[] {
  return [...prose(markdown).matchAll(/`([^`]+)`/g)].map(([, text = '']) => text);
}

export interface Invocation {
  readonly args: string[];
  /** The file that its output is redirected to. */
  readonly into?: string;
}

/** Each call of `certrotor` in a shell script. It knows quotes, comments, pipes, lists and `>`. */
export function invocations(script: string): Invocation[] {
  const tokens = script.replaceAll('\\\n', ' ').match(/#.*|[\n|&;]|('.*?'|".*?"|[^\s|&;])+/g);
  const commands: string[][] = [[]];
  for (const token of tokens ?? []) {
    if (/^[\n|&;#]/.test(token)) commands.push([]);
    else commands.at(-1)?.push(token.replace(/(['"])(.*?)\1/g, '$2'));
  }
  return commands.flatMap((words) => {
    const program = words.findIndex((word) => !/^(npx|\$|\w+=.*)$/.test(word));
    if (words[program] !== 'certrotor') return [];
    const redirect = words.includes('>') ? words.indexOf('>') : words.length;
    return [{ args: words.slice(program + 1, redirect), into: words[redirect + 1] }];
  });
}

/** The calls in a page's shell blocks. */
export const shellExamples = (markdown: string): Invocation[] =>
  blocks(markdown, 'sh').flatMap(invocations);

/** The calls at the end of a help page. */
export const helpExamples = (help: string): Invocation[] =>
  invocations(help.split('\nExamples:\n')[1] ?? '');

export function commandsIn(help: string): string[] {
  const list = /\nCommands:\n(.*?)\n\n/s.exec(help)?.[1] ?? '';
  return (list.match(/(?<=^ {2})\w[\w-]*/gm) ?? []).filter((name) => name !== 'help');
}
