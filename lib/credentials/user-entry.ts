// Changes one user of a kubeconfig by splicing its text, so that every other byte stays as it was.

import { isDeepStrictEqual } from 'node:util';
import { isMap, isNode, isScalar, type YAMLMap } from 'yaml';
import { z } from 'zod';
import { ReconcileError } from '../job/failure.js';
import { entryName } from '../kube/auth/kubeconfig.js';
import { parseKubeconfigYaml } from '../kube/auth/kubeconfig-yaml.js';
import { decodeText, losslessly } from '../util/text.js';
import type { YamlFile } from '../util/yaml.js';

const fields = z.record(z.string(), z.unknown());
export type UserFields = z.infer<typeof fields>;

const outline = z.looseObject({
  users: z.array(z.looseObject({ name: entryName, user: fields.nullish() })).default([]),
});

/** New values by key. Undefined removes a key. */
export type Changes = Readonly<Record<string, unknown>>;

function parsed(text: string): YamlFile | undefined {
  try {
    return parseKubeconfigYaml(text);
  } catch {
    return undefined;
  }
}

function read(bytes: Buffer): z.infer<typeof outline> | undefined {
  return outline.safeParse(parsed(decodeText(bytes))?.value).data;
}

export function userIn(bytes: Buffer, name: string): UserFields | undefined {
  return read(bytes)?.users.find((each) => each.name === name)?.user ?? undefined;
}

/** Undefined if the user's fields are no longer `expected`. Throws if it cannot be changed alone. */
export function changeUser(
  bytes: Buffer,
  name: string,
  expected: UserFields,
  changes: Changes,
): Buffer | undefined {
  const before = read(bytes);
  const index = before?.users.findIndex((each) => each.name === name) ?? -1;
  const entry = before?.users[index];
  if (!entry || !isDeepStrictEqual(entry.user, expected)) return undefined;

  const { text, encode } = losslessly(bytes);
  const changed = encode(
    Object.entries(changes).reduce((soFar, [key, value]) => set(soFar, index, key, value), text),
  );
  const user = Object.fromEntries(
    Object.entries({ ...expected, ...changes }).filter(([, value]) => value !== undefined),
  );
  const wanted = { ...before, users: before.users.with(index, { ...entry, user }) };
  if (isDeepStrictEqual(read(changed), wanted)) return changed;
  throw new ReconcileError(
    'RenewalImpossible',
    `The user "${name}" cannot be changed alone. Write its entry out in full, without YAML anchors, aliases, tags or repeated keys.`,
  );
}

/** Where a key starts, and where its value starts and ends. */
interface Span {
  readonly name: unknown;
  readonly key: number;
  readonly value: number;
  readonly end: number;
}

function spansOf(map: YAMLMap, text: string): Span[] {
  return map.items.flatMap(({ key, value }) => {
    if (!isScalar(key) || !key.range || !isNode(value) || !value.range) return [];
    const end = text.slice(0, value.range[1]).trimEnd().length;
    return { name: key.value, key: key.range[0], value: value.range[0], end };
  });
}

/** A layout that it does not know comes back wrong or unchanged, which the caller detects. */
function set(text: string, index: number, key: string, value: unknown): string {
  const map = parsed(text)?.nodeAt(['users', index, 'user']);
  if (!isMap(map)) return text;
  const spans = spansOf(map, text);
  // Of a repeated key the last counts, and to remove it would uncover the one before.
  const [own, earlier] = spans.filter(({ name }) => name === key).reverse();
  const splice = (from: number, to: number, put = ''): string =>
    text.slice(0, from) + put + text.slice(to);
  const lineStart = (offset: number): number => text.lastIndexOf('\n', offset) + 1;
  const json = JSON.stringify(value);

  if (own && typeof value === 'string') {
    const plain = /^\w/.test(text.slice(own.value)) && /^[A-Za-z][\w.+/=-]{16,}$/.test(value);
    return splice(own.value, own.end, plain ? value : json);
  }
  if (earlier) return text;
  if (own) {
    const [previous, next] = [-1, 1].map((step) => spans[spans.indexOf(own) + step]);
    const lineEnd = text.indexOf('\n', own.end) + 1 || text.length;
    const without = !map.flow
      ? splice(lineStart(own.key), lineEnd)
      : splice(next ? own.key : (previous?.end ?? own.key), next?.key ?? own.end);
    return value === undefined ? without : set(without, index, key, value);
  }
  const last = spans.at(-1);
  if (!last || value === undefined) return text;
  if (map.flow) return splice(last.key, last.key, `"${key}": ${json}, `);
  const indent = text.slice(lineStart(last.key), last.key);
  const newline = text.includes('\r\n') ? '\r\n' : '\n';
  return splice(last.key, last.key, `${key}: ${json}${newline}${indent}`);
}
