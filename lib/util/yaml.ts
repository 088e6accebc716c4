import { isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseAllDocuments } from 'yaml';
import type { Alias, Document, Node, Pair, YAMLError } from 'yaml';
import { UsageError } from './errors.js';

const MAX_ALIASES = 5000;
const MAX_VALUES = 500_000;
const MAX_DEPTH = 64;

export type Path = readonly PropertyKey[];

export interface Position {
  readonly line: number;
  readonly column: number;
}

export interface YamlFile {
  readonly value: unknown;
  /** Where the key or list item is written, through aliases and merges; else its nearest parent. */
  locate(path: Path): Position;
}

type Anchors = ReadonlyMap<Alias, Node>;

interface Fault {
  readonly offset: number;
  readonly message: string;
}

/** Parses one YAML or JSON document. Throws a `UsageError` with a `file:line:column` for each fault. */
export function parseYaml(text: string, file: string): YamlFile {
  const lineCounter = new LineCounter();
  const position = (offset: number): Position => {
    const { line, col } = lineCounter.linePos(offset);
    return { line: Math.max(line, 1), column: Math.max(col, 1) };
  };
  const refuse = (faults: readonly Fault[]): never => {
    const lines = faults.map(({ offset, message }) => {
      const { line, column } = position(offset);
      return `${file}:${line}:${column}: ${message}`;
    });
    throw new UsageError(lines.join('\n'));
  };

  // The library's own check for repeated keys takes quadratic time, and its pretty errors quote the file.
  const options = { lineCounter, merge: true, uniqueKeys: false, prettyErrors: false };
  const documents = parseAllDocuments(text, options);
  // What follows a syntax error is mostly its echo.
  const [error] = documents.flatMap(({ errors, warnings }) => [...errors, ...warnings]);
  if (error)
    refuse([pastingSlip(text, error) ?? { offset: error.pos[0], message: explain(error) }]);

  const [document, second] = documents.filter((each) => !isBlank(each));
  if (second)
    refuse([
      { offset: second.range[0], message: 'a second document starts here; put everything in one' },
    ]);
  if (!document) return { value: undefined, locate: () => position(0) };

  const { anchors, faults } = survey(document);
  if (faults.length > 0) refuse(faults);
  return {
    value: document.toJS({ maxAliasCount: -1 }),
    locate: (path) => position(offsetAt(document.contents, path, anchors)),
  };
}

/** What comes along from a web page or a chat, where the parser's own words would mislead. */
function pastingSlip(text: string, { pos: [start, end] }: YAMLError): Fault | undefined {
  const lineStart = text.slice(0, start).lastIndexOf('\n') + 1;
  const suspect = text.slice(lineStart, Math.max(end, start + 3));
  const slips = [
    { pattern: /^```/m, message: 'a Markdown fence; remove the ``` lines' },
    { pattern: /^ *\/\//m, message: 'a comment starts with #, not //' },
    { pattern: /\u00a0/, message: 'a no-break space (U+00A0); replace it with an ordinary space' },
  ];
  return slips
    .map(({ pattern, message }) => ({ offset: lineStart + suspect.search(pattern), message }))
    .find(({ offset }) => offset >= lineStart);
}

function explain({ code, message }: YAMLError): string {
  if (code === 'TAB_AS_INDENT') return 'a tab is used to indent; YAML needs spaces';
  if (code === 'TAG_RESOLVE_FAILED')
    return 'a value that starts with ! is a YAML tag; put it in quotes';
  if (code === 'BAD_ALIAS') return 'a value that starts with * or & must be in quotes';
  return `not valid YAML or JSON: ${message.slice(0, 120)}`;
}

function isBlank({ contents }: Document): boolean {
  return contents === null || (isScalar(contents) && contents.value === null);
}

function isMerge({ key }: Pair): boolean {
  return isScalar(key) && typeof key.value === 'symbol';
}

function offsetOf(node: unknown): number {
  return isNode(node) ? (node.range?.[0] ?? 0) : 0;
}

/** Resolves aliases and measures what they expand to, without expanding them. */
function survey(document: Document): { anchors: Anchors; faults: Fault[] } {
  const anchors = new Map<Alias, Node>();
  const named = new Map<string, Node>();
  const sizes = new Map<Node, number>();
  const faults: Fault[] = [];
  const fault = (node: unknown, message: string): number => {
    faults.push({ offset: offsetOf(node), message });
    return 0;
  };
  const resolve = (node: unknown): unknown => (isAlias(node) ? anchors.get(node) : node);

  function measureAlias(alias: Alias): number {
    const source = named.get(alias.source);
    if (!source)
      return fault(
        alias,
        'this alias has no anchor above it; if it is text that starts with *, put it in quotes',
      );
    anchors.set(alias, source);
    if (anchors.size === MAX_ALIASES + 1) fault(alias, `more than ${MAX_ALIASES} aliases`);
    return sizes.get(source) ?? fault(alias, 'this alias is inside the value that it refers to');
  }

  function measurePair(pair: Pair, seen: Set<string>, depth: number): number {
    if (!isScalar(pair.key))
      return fault(
        pair.key,
        'a key must be plain text; is this a template that was not filled in?',
      );
    const size = measure(pair.key, depth) + measure(pair.value, depth);
    const key = String(pair.key.value);
    if (isMerge(pair)) {
      const source = resolve(pair.value);
      const sources = isSeq(source) ? source.items.map(resolve) : [source];
      if (!sources.every(isMap)) fault(pair.key, '<< merges mappings only');
    } else if (seen.has(key))
      fault(pair.key, `the key ${JSON.stringify(key)} is given twice; keep one`);
    seen.add(key);
    return size;
  }

  function measure(node: unknown, depth: number): number {
    if (!isNode(node)) return 1;
    if (isAlias(node)) return measureAlias(node);
    if (depth > MAX_DEPTH) return fault(node, `nested more than ${MAX_DEPTH} levels deep`);
    if (node.anchor) named.set(node.anchor, node);
    let size = 1;
    const seen = new Set<string>();
    if (isMap(node)) for (const pair of node.items) size += measurePair(pair, seen, depth + 1);
    if (isSeq(node)) for (const item of node.items) size += measure(item, depth + 1);
    if (size > MAX_VALUES) size = fault(node, `this expands to more than ${MAX_VALUES} values`);
    if (node.anchor) sizes.set(node, size);
    return size;
  }

  measure(document.contents, 0);
  return { anchors, faults };
}

function offsetAt(root: unknown, path: Path, anchors: Anchors): number {
  let node = root;
  let offset = offsetOf(root);
  for (const step of path) {
    if (isAlias(node)) node = anchors.get(node);
    if (isSeq(node) && typeof step === 'number') {
      node = node.items[step];
      offset = offsetOf(node);
    } else {
      const pair = findPair(node, String(step), anchors);
      if (!pair) break;
      node = pair.value;
      offset = offsetOf(pair.key);
    }
  }
  return offset;
}

/** A mapping's own key comes before those that it merges, and an earlier merge before a later one. */
function findPair(node: unknown, key: string, anchors: Anchors): Pair | undefined {
  if (isAlias(node)) return findPair(anchors.get(node), key, anchors);
  const firstIn = (nodes: readonly unknown[]): Pair | undefined =>
    nodes.map((each) => findPair(each, key, anchors)).find((pair) => pair !== undefined);
  if (isSeq(node)) return firstIn(node.items);
  if (!isMap(node)) return undefined;
  return (
    node.items.find((pair) => isScalar(pair.key) && String(pair.key.value) === key) ??
    firstIn(node.items.filter(isMerge).map(({ value }) => value))
  );
}
