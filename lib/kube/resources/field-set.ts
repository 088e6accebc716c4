// A manager's set of fields, as the API server writes it: a tree whose leaves are empty objects.
import { z } from 'zod';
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
