// A manager's set of fields, as the API server writes it: a tree whose leaves are empty objects.
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { parseJson } from '../../util/values.js';
import type { FieldPath } from './metadata.js';

const node = z.record(z.string(), z.unknown()).default({});

export function membersOf(set: unknown): [string, unknown][] {
  return Object.entries(node.parse(set)).filter(([key]) => key !== '.');
}

export function withField(set: unknown, [key, ...rest]: FieldPath): unknown {
  const own = node.parse(set);
  return key === undefined ? own : { ...own, [key]: withField(own[key], rest) };
}

/** A branch goes with its last leaf, since an empty one would stand for all that is in it. */
export function withoutField(set: unknown, [key, ...rest]: FieldPath): unknown {
  if (key === undefined) return {};
  const { [key]: branch, ...others } = node.parse(set);
  const left = withoutField(branch, rest);
  return membersOf(left).length > 0 ? { ...others, [key]: left } : others;
}

/** `v:` names an item of a list by its value, and `k:` by some of its fields. */
export function isItem(key: string, item: unknown): boolean {
  const named = parseJson(key.slice(2));
  const isKeyed = key.startsWith('k:');
  return isDeepStrictEqual(
    item,
    isKeyed ? { ...node.safeParse(item).data, ...node.parse(named) } : named,
  );
}

/** Whether a manifest has this field, with any value. */
export function hasField(manifest: unknown, [key, ...rest]: FieldPath): boolean {
  if (key === undefined) return manifest !== undefined;
  if (Array.isArray(manifest))
    return manifest.some((item) => isItem(key, item) && hasField(item, rest));
  return hasField(node.safeParse(manifest).data?.[key.slice(2)], rest);
}
