import {
  type Alias,
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  type Pair,
  type Scalar,
} from 'yaml';
import { UsageError } from './errors.js';
import { type Fault, onlyDocument, MAX_DEPTH, TOO_DEEP, type YamlReading } from './yaml-syntax.js';

export const MAX_ALIASES = 5000;
export const MAX_VALUES = 500_000;
/** Long text counts as many values, or aliases could repeat it into gigabytes. */
const CHARACTERS_PER_VALUE = 64;
const MAX_FAULTS = 20;

export interface Position {
  readonly line: number;
  readonly column: number;
}

export interface YamlFile {
  readonly value: unknown;
  /** Where the key or list item is written, through aliases and merges; else its nearest parent. */
  locate(path: KeyPath): Position;
  /** The node that gives this path its value. */
  nodeAt(path: KeyPath): unknown;
}

export interface YamlOptions {
  /**
   * Read as kubectl's parser does: the last of a repeated key or merge wins, and any tag is
   * allowed. Scalars get their types from this function. No message quotes the text.
   */
  readonly asKubectl?: ScalarReader;
  /** Once aliases are expanded. */
  readonly maxValues?: number;
  /** Makes the error for the first fault, in place of a `UsageError` for all. */
  readonly errorAt?: (position: Position, message: string) => Error;
}

/** Parses one YAML or JSON document. Throws a `UsageError` with a `file:line:column` for each fault. */
export function parseYaml(text: string, file: string, options: YamlOptions = {}): YamlFile {
  const { asKubectl, maxValues = MAX_VALUES, errorAt } = options;
  const lines = new LineCounter();
  const position = (offset: number): Position => {
    const { line, col } = lines.linePos(offset);
    return { line: Math.max(line, 1), column: Math.max(col, 1) };
  };
  const refuse = (faults: readonly Fault[]): never => {
    const [first] = faults;
    if (errorAt && first) throw errorAt(position(first.offset), first.message);
    const messages = faults.map(({ offset, message }) => {
      const { line, column } = position(offset);
      return `${file}:${line}:${column}: ${message}`;
    });
    throw new UsageError(messages.join('\n'));
  };

  const reading = { lines, asKubectl: asKubectl !== undefined, refuse };
  const document = onlyDocument(text, reading);
  if (!document) return { value: undefined, locate: () => position(0), nodeAt: () => undefined };
  const tree = treeOf(document.contents, resolveAliases(document, reading, maxValues), asKubectl);
  return {
    value: tree.value(),
    locate: (path) => position(tree.find(path).offset),
    nodeAt: (path) => tree.find(path).node,
  };
}

/** Resolves aliases and measures what they expand to, without expanding them. */
function resolveAliases(
  document: Document,
  { asKubectl, refuse }: YamlReading,
  maxValues: number,
): Anchors {
  const anchors = new Map<Alias, Node>();
  const named = new Map<string, Node>();
  const extents = new Map<Node, { values: number; height: number }>();
  const faults: Fault[] = [];
  let values = 0;

  const stop = (node: unknown, message: string): never =>
    refuse([...faults, { offset: offsetOf(node), message }]);
  const fault = (node: unknown, message: string): number => {
    if (faults.push({ offset: offsetOf(node), message }) === MAX_FAULTS) refuse(faults);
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
    if (anchors.size > MAX_ALIASES) stop(alias, `more than ${MAX_ALIASES} aliases`);
    const extent = extents.get(source);
    if (!extent) return fault(alias, 'this alias is inside the value that it refers to');
    values += extent.values;
    return extent.height;
  }

  function measurePair(pair: Pair, seen: Set<string>, depth: number): number {
    measure(pair.key, depth);
    const name = resolve(pair.key);
    if (!isScalar(name))
      return fault(
        pair.key,
        'a key must be plain text; is this a template that was not filled in?',
      );
    const height = measure(pair.value, depth);
    const key = String(name.value);
    if (isMerge(pair)) {
      const source = resolve(pair.value);
      const sources = isSeq(source) ? source.items.map(resolve) : [source];
      if (!sources.every(isMap)) fault(pair.key, '<< merges mappings only');
    } else if (seen.has(key) && !asKubectl) {
      fault(pair.key, `the key ${JSON.stringify(key)} is given twice; keep one`);
    }
    seen.add(key);
    return height;
  }

  function measureWritten(node: Node, depth: number): number {
    if (node.anchor) named.set(node.anchor, node);
    const before = values++;
    if (isScalar(node)) values += Math.floor((node.source?.length ?? 0) / CHARACTERS_PER_VALUE);
    const seen = new Set<string>();
    let heights: number[] = [];
    if (isMap(node)) heights = node.items.map((pair) => measurePair(pair, seen, depth + 1));
    if (isSeq(node)) heights = node.items.map((item) => measure(item, depth + 1));
    const height = heights.reduce((most, each) => Math.max(most, each + 1), 0);
    if (node.anchor) extents.set(node, { values: values - before, height });
    // The library searches all the anchors for each alias.
    if (extents.size > MAX_ALIASES) stop(node, `more than ${MAX_ALIASES} anchors`);
    return height;
  }

  /** Counts the node's values, and returns how many levels lie below it. */
  function measure(node: unknown, depth: number): number {
    if (!isNode(node)) return 0;
    const height = isAlias(node) ? measureAlias(node) : measureWritten(node, depth);
    if (depth + height > MAX_DEPTH) stop(node, TOO_DEEP);
    if (values > maxValues) stop(node, `this expands to more than ${maxValues} values`);
    return height;
  }

  measure(document.contents, 0);
  return faults.length > 0 ? refuse(faults) : anchors;
}

export type KeyPath = readonly PropertyKey[];
export type Anchors = ReadonlyMap<Alias, Node>;
export type ScalarReader = (scalar: Scalar, path: KeyPath) => unknown;

interface Tree {
  value(): unknown;
  /** Where a path is missing there is no node, and the offset is that of its nearest parent. */
  find(path: KeyPath): { readonly node: unknown; readonly offset: number };
}

function isMerge({ key }: Pair): boolean {
  return isScalar(key) && typeof key.value === 'symbol';
}

function offsetOf(node: unknown): number {
  return isNode(node) ? (node.range?.[0] ?? 0) : 0;
}

/** What a document means once its aliases and merges are followed. Its size has been checked. */
function treeOf(root: unknown, anchors: Anchors, asKubectl?: ScalarReader): Tree {
  const resolve = (node: unknown): unknown => (isAlias(node) ? anchors.get(node) : node);

  /** In YAML a mapping's own key beats a merged one. To kubectl, whichever is written last wins. */
  function pairsOf(written: unknown): Map<string, Pair> {
    const node = resolve(written);
    if (isSeq(node)) return new Map(node.items.toReversed().flatMap((each) => [...pairsOf(each)]));
    const pairs = new Map<string, Pair>();
    for (const pair of isMap(node) ? node.items : []) {
      const key = resolve(pair.key);
      if (isMerge(pair)) {
        for (const [name, merged] of pairsOf(pair.value))
          if (asKubectl || !pairs.has(name)) pairs.set(name, merged);
      } else if (isScalar(key)) {
        pairs.set(String(key.value), pair);
      }
    }
    return pairs;
  }

  function valueOf(written: unknown, path: KeyPath): unknown {
    const node = resolve(written);
    if (isScalar(node)) return asKubectl ? asKubectl(node, path) : node.value;
    if (isSeq(node)) return node.items.map((item, index) => valueOf(item, [...path, index]));
    if (!isMap(node)) return null;
    return Object.fromEntries(
      Array.from(pairsOf(node), ([key, { value }]) => [key, valueOf(value, [...path, key])]),
    );
  }

  return {
    value: () => valueOf(root, []),
    find(path) {
      let node = root;
      let offset = offsetOf(root);
      for (const step of path) {
        if (isSeq(node) && typeof step === 'number') {
          offset = offsetOf(node.items[step]);
          node = resolve(node.items[step]);
        } else {
          const pair = pairsOf(node).get(String(step));
          if (!pair) return { node: undefined, offset };
          offset = offsetOf(pair.key);
          node = resolve(pair.value);
        }
      }
      return { node, offset };
    },
  };
}
