// Edits YAML or JSON by splicing its text. Printing the document anew would reformat it.
// A layout that this does not know comes back wrong or unchanged, so read the result before saving it.

import {
  isAlias,
  isNode,
  isPair,
  isScalar,
  isSeq,
  type Pair,
  type YAMLMap,
  type YAMLSeq,
} from 'yaml';
import { losslessly } from './text.js';

const USUAL_INDENT = 2;
/** Long enough not to be a word that YAML gives a type, such as `null` or `on`. */
const NEEDS_NO_QUOTES = /^[A-Za-z][\w.+/=-]{16,}$/;

/** `text` takes the place of what lies between two offsets. */
export interface Splice {
  readonly from: number;
  readonly to?: number;
  readonly text: string;
}

/** Keeps the file's encoding, its line endings and every byte outside the splices, which must not overlap. */
export function editYaml(bytes: Buffer, splicesFor: (text: string) => readonly Splice[]): Buffer {
  const { text, encode } = losslessly(bytes);
  const [lineEnd = '\n'] = /\r{0,2}\n|\r/.exec(text) ?? [];
  // The parser takes no lone CR for a line break. The length stays, so that offsets hold.
  const splices = splicesFor(text.replace(/\r(?!\r?\n)/g, '\n'));
  return encode(
    splices
      .toSorted((a, b) => a.from - b.from)
      .reduceRight(
        (soFar, { from, to = from, text }) =>
          soFar.slice(0, from) + text.replaceAll('\n', lineEnd) + soFar.slice(to),
        text,
      ),
  );
}

/** Of a repeated key, the last. */
export function pairNamed(map: YAMLMap, name: string): Pair | undefined {
  return pairsNamed(map, name).at(-1);
}

function pairsNamed(map: YAMLMap, name: string): Pair[] {
  return map.items.filter(({ key }) => isScalar(key) && key.value === name);
}

/** Gives a key of a mapping that is not empty a new value. Undefined removes the key. */
export function setKey(text: string, map: YAMLMap, key: string, value: unknown): Splice[] {
  if (value === undefined) return pairsNamed(map, key).map((pair) => removePair(text, map, pair));
  const pair = pairNamed(map, key);
  const json = JSON.stringify(value);
  if (!pair) {
    const [from] = spanOf(map.items.at(-1)?.key);
    const indent = lineBefore(text, from);
    return [{ from, text: map.flow ? `"${key}": ${json}, ` : `${key}: ${json}\n${indent}` }];
  }
  const [from] = spanOf(pair.value);
  const to = endOf(text, pair);
  if (!isScalar(pair.value) || from >= to)
    return [{ from: spanOf(pair.key)[1], to, text: `: ${json}` }];
  const isPlain =
    typeof value === 'string' && NEEDS_NO_QUOTES.test(value) && /\w/.test(text.charAt(from));
  return [{ from, to, text: isPlain ? value : json }];
}

function removePair(text: string, map: YAMLMap, pair: Pair): Splice {
  const [start] = spanOf(pair.key);
  const end = endOf(text, pair);
  if (!map.flow) {
    const from = start - lineBefore(text, start).length;
    return { from, to: text.indexOf('\n', end) + 1 || text.length, text: '' };
  }
  // One comma goes with it: the one after it, or for the last pair the one before.
  const [previous, next] = [-1, 1].map((step) => map.items[map.items.indexOf(pair) + step]);
  if (next) return { from: start, to: spanOf(next.key)[0], text: '' };
  return { from: previous ? endOf(text, previous) : start, to: end, text: '' };
}

/** The same items in both styles. */
export interface ListItems {
  /** For a list in brackets. JSON is YAML too, and keeps a JSON file valid. */
  readonly json: readonly string[];
  /** For a list with dashes: unindented lines, which may hold comments. */
  readonly lines: readonly string[];
}

/** Adds to the list under a top-level key, or starts it. Nothing, if the list is an alias. */
export function appendToList(text: string, root: YAMLMap, key: string, items: ListItems): Splice[] {
  const pair = pairNamed(root, key);
  const list = pair?.value;
  if (isAlias(list)) return [];
  const [from, to] = spanOf(list);
  if (isSeq(list) && list.flow && (root.flow || !/^\[ *]$/.test(text.slice(from, to))))
    return appendInBrackets(text, list, items.json);
  if (root.flow) {
    const whole = `[${items.json.join(', ')}]`;
    return pair
      ? [{ from, to, text: whole }]
      : appendInBrackets(text, root, [`"${key}": ${whole}`]);
  }

  const margin = columnAt(text, spanOf(root)[0]);
  const indent = dashColumn(text, [list, ...root.items.map(({ value }) => value)], margin);
  const indented = items.lines.map((line) => line && ' '.repeat(indent) + line);
  const lines = pair ? indented : [`${' '.repeat(margin)}${key}:`, ...indented];
  const end = blockEnd(text, pair ?? root.items.at(-1), margin, pair ? indent : margin);
  const addition = { from: end, text: lines.map((line) => `\n${line}`).join('') };
  if (!pair || from === to || (isSeq(list) && !list.flow)) return [addition];
  // It is `[]`, `~` or `null`.
  return [{ from: text.slice(0, from).replace(/ +$/, '').length, to, text: '' }, addition];
}

/** Where a pair's value ends, without the space after it. */
function endOf(text: string, { key, value }: Pair): number {
  return text.slice(0, spanOf(value ?? key)[1]).trimEnd().length;
}

function spanOf(node: unknown): readonly [number, number] {
  const [start, end] = (isNode(node) ? node.range : undefined) ?? [0, 0];
  return [start, end];
}

function lineBefore(text: string, offset: number): string {
  return text.slice(text.slice(0, offset).lastIndexOf('\n') + 1, offset).replace('\uFEFF', '');
}

function columnAt(text: string, offset: number): number {
  return lineBefore(text, offset).length;
}

/** As in the first of these that is a list with dashes. */
function dashColumn(text: string, nodes: readonly unknown[], margin: number): number {
  const model = nodes.find((node) => isSeq(node) && !node.flow);
  return model ? columnAt(text, spanOf(model)[0]) : margin + USUAL_INDENT;
}

/** The end of a top-level key's last line. A comment deeper than `indent` belongs to what it follows. */
function blockEnd(text: string, pair: Pair | undefined, margin: number, indent: number): number {
  const [start] = spanOf(pair?.key);
  let end = start;
  for (const { 0: line, index } of text.slice(start).matchAll(/[^\r\n]+/g)) {
    const depth = line.search(/\S/);
    if (depth === -1 || (line[depth] === '#' && depth <= indent)) continue;
    if (index > 0 && depth <= margin && !/^ *(-\s|-$|[\]}])/.test(line)) break;
    end = start + index + line.length;
  }
  return end;
}

/** After the last item: on lines of their own if it has one, else beside it. */
function appendInBrackets(
  text: string,
  within: YAMLMap | YAMLSeq,
  items: readonly string[],
): Splice[] {
  const last = within.items.at(-1);
  if (!last) return [{ from: spanOf(within)[0] + 1, text: items.join(', ') }];
  const [start] = spanOf(isPair(last) ? last.key : last);
  const [, end] = spanOf(isPair(last) ? last.value : last);
  const lead = lineBefore(text, start);
  // A comment on its line stays with it.
  const [rest = '', comma = ''] = /^( *,)?[ \t]+#[^\r\n]*/.exec(text.slice(end)) ?? [];
  const gap = lead.trim() === '' || rest ? `\n${lead.replace(/\S/g, ' ')}` : ' ';
  return [
    { from: end, text: comma ? '' : ',' },
    { from: end + rest.length, text: gap + items.join(`,${gap}`) },
  ];
}
