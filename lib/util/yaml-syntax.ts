// The library builds a whole syntax tree before it judges anything, at hundreds of bytes for each
// token. Feeding its parser by hand lets a file be refused before it has used up the memory.

import {
  Composer,
  CST,
  type Document,
  isScalar,
  Lexer,
  type LineCounter,
  Parser,
  type YAMLError,
} from 'yaml';

export const MAX_DEPTH = 64;
export const MAX_TOKENS = 500_000;

/** The library takes some 30 bytes for each character between double quotes. */
const QUOTED_PER_TOKEN = 4;

export const TOO_DEEP = `nested more than ${MAX_DEPTH} levels deep`;
const TOO_MANY = `more than ${MAX_TOKENS} YAML tokens; split the file, or shorten its long values`;
const NO_BREAK_SPACE = 'a no-break space (U+00A0); replace it with an ordinary space';

/** A key and its value that YAML takes for one piece of text, with no error. */
const SWALLOWED_KEY = /^[A-Za-z][\w-]*:\u00a0/;

export interface Fault {
  readonly offset: number;
  readonly message: string;
}

export interface YamlReading {
  readonly lines: LineCounter;
  readonly asKubectl: boolean;
  readonly refuse: (faults: readonly Fault[]) => never;
}

// The library's own check for repeated keys takes quadratic time, and its log quotes the text.
const STRICT = { merge: true, uniqueKeys: false, logLevel: 'error' } as const;
const KUBECTL = { ...STRICT, schema: 'failsafe', resolveKnownTags: false, strict: false } as const;

/** The one document that is not empty, if there is one. */
export function onlyDocument(text: string, reading: YamlReading): Document.Parsed | undefined {
  const { asKubectl, refuse } = reading;
  const composer = new Composer(asKubectl ? KUBECTL : STRICT);
  let first: Document.Parsed | undefined;
  for (const document of withoutStackTraces(
    composer.compose(tokensOf(text, reading), true, text.length),
  )) {
    const error = document.errors[0] ?? (asKubectl ? undefined : document.warnings[0]);
    if (error) refuse([copyPasteFault(text, error) ?? explain(error, reading)]);
    if (isBlank(document)) continue;
    const message = 'a second document starts here; put everything in one';
    if (first) refuse([{ offset: document.range[0], message }]);
    first = document;
  }
  return first;
}

/**
 * The library makes an `Error` of every echo of a syntax error, and cannot be told to stop.
 * `MAX_TOKENS` bounds their number, and without stack traces that many fit in a small heap.
 */
function* withoutStackTraces<T>(items: Iterable<T>): Generator<T> {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    yield* items;
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

function* tokensOf(text: string, { lines, refuse }: YamlReading): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  const stop = (message: string): never => refuse([{ offset: parser.offset, message }]);
  lines.addNewLine(0);
  let count = 0;
  let previous = '';
  for (const written of new Lexer().lex(text)) {
    const isPlain = previous === CST.SCALAR;
    const lexeme = isPlain ? written : cheaplyQuoted(written);
    if (isPlain && SWALLOWED_KEY.test(lexeme))
      refuse([{ offset: parser.offset + lexeme.indexOf('\u00a0'), message: NO_BREAK_SPACE }]);
    count += piecesOf(lexeme, isPlain);
    if (count > MAX_TOKENS) stop(TOO_MANY);
    // Beside the collections, the stack holds the document and a scalar.
    if (parser.stack.length > MAX_DEPTH + 2) stop(TOO_DEEP);
    for (const token of parser.next(lexeme)) {
      yield token;
      if (token.type === 'error') return;
    }
    previous = lexeme;
  }
  yield* parser.end();
}

/** Each line and each escape within a scalar can be a syntax error of its own, so each counts. */
function piecesOf(lexeme: string, isPlain: boolean): number {
  const quote = isPlain ? '' : lexeme.charAt(0);
  const marks = quote === '"' ? /\\.|\n(?!$)/gs : quote === "'" ? /''|\n(?!$)/g : /\n(?!$)/g;
  let count = 1;
  while (count <= MAX_TOKENS && marks.test(lexeme)) count++;
  return quote === '"' ? Math.max(count, Math.floor(lexeme.length / QUOTED_PER_TOKEN)) : count;
}

/** JSON has certificates between double quotes, and single ones cost nothing. */
function cheaplyQuoted(lexeme: string): string {
  return /^"[^"'\\\r\n]*"$/.test(lexeme) ? `'${lexeme.slice(1, -1)}'` : lexeme;
}

function isBlank({ contents }: Document): boolean {
  return contents === null || (isScalar(contents) && (contents.value ?? '') === '');
}

/** What comes along from a web page or a chat, where the parser's own words would mislead. */
function copyPasteFault(text: string, { pos: [start, end] }: YAMLError): Fault | undefined {
  const lineStart = text.slice(0, start).lastIndexOf('\n') + 1;
  const suspect = text.slice(lineStart, Math.max(end, start + 3));
  const slips = [
    { pattern: /^```/m, message: 'a Markdown fence; remove the ``` lines' },
    { pattern: /^ *\/\//m, message: 'a comment starts with #, not //' },
    { pattern: /\u00a0/, message: NO_BREAK_SPACE },
  ];
  return slips
    .map(({ pattern, message }) => ({ offset: lineStart + suspect.search(pattern), message }))
    .find(({ offset }) => offset >= lineStart);
}

const PLAIN_WORDS: Partial<Record<YAMLError['code'], string>> = {
  TAB_AS_INDENT: 'a tab is used to indent; YAML needs spaces',
  TAG_RESOLVE_FAILED: 'a value that starts with ! is a YAML tag; put it in quotes',
  BAD_ALIAS: 'a value that starts with * or & must be in quotes',
};

function explain({ code, message, pos: [offset] }: YAMLError, { asKubectl }: YamlReading): Fault {
  // The library's words quote the text, and a kubeconfig holds secrets.
  const cause = asKubectl ? code : message.slice(0, 120);
  return { offset, message: PLAIN_WORDS[code] ?? `not valid YAML or JSON: ${cause}` };
}
