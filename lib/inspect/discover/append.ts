// Adds to `certificates` by splicing the text. Printing the document anew would reformat it.

import { isDeepStrictEqual } from 'node:util';
import {
  isAlias,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  type Pair,
  parseDocument,
  type YAMLMap,
  type YAMLSeq,
} from 'yaml';
import { z } from 'zod';
import { messageOf, UsageError } from '../../util/errors.js';
import { decodeText, losslessly } from '../../util/text.js';
import { parseJson } from '../../util/values.js';
import { parseYaml } from '../../util/yaml.js';
import { parseConfig } from '../../config/load.js';
import type { Proposal } from './merge.js';
import { listItems } from './print.js';

const KEY = 'certificates';
const USUAL_INDENT = 2;
const contentSchema = z.looseObject({ [KEY]: z.array(z.unknown()).nullish() });

/** `text` takes the place of what lies between two offsets. */
interface Splice {
  readonly from: number;
  readonly to?: number;
  readonly text: string;
}

/** Throws a `UsageError` unless the outcome loads, and holds all that the file did and the new entries. */
export function withCertificates(
  bytes: Buffer,
  file: string,
  proposals: readonly Proposal[],
): Buffer {
  const { text, encode } = losslessly(bytes);
  const [lineEnd = '\n'] = /\r{0,2}\n|\r/.exec(text) ?? [];
  // Of the same length, so that offsets hold.
  const plain = text.replace(/\r(?!\n)/g, '\n');
  const root = parseDocument(plain, { uniqueKeys: false }).contents;
  const changed = encode(
    (isMap(root) ? splicesFor(plain, root, proposals) : []).reduceRight(
      (soFar, { from, to = from, text }) =>
        soFar.slice(0, from) + text.replaceAll('\n', lineEnd) + soFar.slice(to),
      text,
    ),
  );

  const before = contentSchema.parse(parseYaml(decodeText(bytes), file).value);
  const added = proposals.map(({ entry }) => parseJson(JSON.stringify(entry)));
  const wanted = { ...before, [KEY]: [...(before[KEY] ?? []), ...added] };
  if (!says(decodeText(changed), wanted)) {
    throw new UsageError(
      `cannot add to ${KEY} in ${file} and leave the rest as it is; write that list out in full, with no alias of it or for it`,
    );
  }
  try {
    parseConfig(decodeText(changed), file);
  } catch (error) {
    const faults = messageOf(error);
    throw new UsageError(`nothing was added, since ${file} would then not load:\n${faults}`);
  }
  return changed;
}

function says(text: string, wanted: object): boolean {
  try {
    return isDeepStrictEqual(parseYaml(text, '').value, wanted);
  } catch {
    return false;
  }
}

/** In the order of the text. None if the list is written somewhere else. */
function splicesFor(text: string, root: YAMLMap, proposals: readonly Proposal[]): Splice[] {
  const pair = root.items.find(({ key }) => isScalar(key) && key.value === KEY);
  const list = pair?.value;
  if (isAlias(list)) return [];
  const [from, to] = spanOf(list);
  // JSON is YAML too, and keeps a JSON file valid. It has no place for the comments.
  const json = proposals.map(({ entry }) => JSON.stringify(entry));
  if (isSeq(list) && list.flow && (root.flow || !/^\[ *]$/.test(text.slice(from, to))))
    return intoFlow(text, list, json);
  if (root.flow) {
    const whole = `[${json.join(', ')}]`;
    return pair ? [{ from, to, text: whole }] : intoFlow(text, root, [`"${KEY}": ${whole}`]);
  }

  const margin = columnAt(text, spanOf(root)[0]);
  const indent = dashColumn(text, [list, ...root.items.map(({ value }) => value)], margin);
  const items = listItems(proposals).map((line) => line && ' '.repeat(indent) + line);
  const lines = pair ? items : [`${' '.repeat(margin)}${KEY}:`, ...items];
  const end = blockEnd(text, pair ?? root.items.at(-1), margin, pair ? indent : margin);
  const addition = { from: end, text: lines.map((line) => `\n${line}`).join('') };
  if (!pair || from === to || (isSeq(list) && !list.flow)) return [addition];
  // It is `[]`, `~` or `null`.
  return [{ from: text.slice(0, from).replace(/ +$/, '').length, to, text: '' }, addition];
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
function intoFlow(text: string, within: YAMLMap | YAMLSeq, items: readonly string[]): Splice[] {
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
