import { readdirSync, readFileSync } from 'node:fs';

const pagesIn = (folder: string): string[] =>
  readdirSync(folder)
    .filter((name) => name.endsWith('.md'))
    .map((name) => `${folder}/${name}`);

export const GUIDES = ['README.md', ...pagesIn('docs')];
export const REFERENCE = pagesIn('docs/reference');
export const PAGES = [...GUIDES, ...REFERENCE, ...pagesIn('docs/development')];

const FENCE = /^ *```(\w*)\n(.*?)^ *```$/gms;

export const read = (page: string): string => readFileSync(page, 'utf8');

export const prose = (markdown: string): string => markdown.replace(FENCE, '');

export function blocks(markdown: string, language: string): string[] {
  return [...markdown.matchAll(FENCE)].flatMap(([, tag, text = '']) =>
    tag === language ? [text] : [],
  );
}

/** The text from each heading to the next, by its anchor as GitHub derives it. */
export function sectionsOf(markdown: string): Map<string, string> {
  const masked = markdown.replace(FENCE, (block) => ' '.repeat(block.length));
  const headings = [...masked.matchAll(/^#+ (.*)/gm)];
  return new Map(
    headings.map(({ 1: title = '', index }, place) => [
      title
        .toLowerCase()
        .replace(/[^\p{L}\p{N} _-]/gu, '')
        .replaceAll(' ', '-'),
      markdown.slice(index, headings[place + 1]?.index),
    ]),
  );
}

/** The section that a link such as `docs/hub.md#add-a-cluster` leads to. */
export function sectionAt(link: string): string {
  const [page = '', anchor = ''] = link.split('#');
  const section = sectionsOf(read(page)).get(anchor);
  if (section === undefined) throw new Error(`There is no section ${link}`);
  return section;
}

/** These need a Docker engine, a registry or AWS, or run the tests themselves. */
const NOT_RUN = /^(docker|npm|npx osls deploy) .*\n/gm;

/** A section's shell blocks, without the lines that no test can run. */
export const scriptsIn = (section: string): string[] =>
  blocks(section, 'sh')
    .map((script) => script.replace(NOT_RUN, ''))
    .filter(Boolean);

export function codeSpans(markdown: string): string[] {
  return [...prose(markdown).matchAll(/`([^`]+)`/g)].map(([, text = '']) => text);
}

export interface Invocation {
  readonly args: string[];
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
    return [{ args: words.slice(program + 1, redirect) }];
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
