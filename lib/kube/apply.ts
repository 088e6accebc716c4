// A JSON patch as the server-side apply of another manager. An apply deletes whatever that manager
// owns and the body leaves out, so the body has all of it, as the object now has it.
import { applyPatch } from 'rfc6902';
import { z } from 'zod';
import type { Applier, PatchOperation, Resource, Revision } from './api.js';
import { KubeError } from './errors.js';
import { isItem, membersOf, withField } from './resources/field-set.js';
import { metadata } from './resources/metadata.js';

const fields = z.record(z.string(), z.unknown());
const live = z.looseObject({ metadata: metadata.loose() });

export const APPLY_PATCH = 'application/apply-patch+yaml';

/** Throws `Stale` unless the object is at that revision. */
export function bodyToApply(
  object: unknown,
  { apiVersion, kind }: Resource<unknown>,
  at: Revision,
  operations: readonly PatchOperation[],
  { manager, fields: changed }: Applier,
): object {
  const before = live.parse(object);
  const after = structuredClone(before);
  const owned = before.metadata.managedFields?.find(
    (each) => each.manager === manager && each.operation === 'Apply' && !each.subresource,
  );
  const { namespace, name, resourceVersion } = at;
  const isStale = before.metadata.resourceVersion !== resourceVersion;
  if (isStale || !owned || applyPatch(after, [...operations]).some(Boolean))
    throw new KubeError('Stale', `${kind} ${name} changed after it was read`);

  const body = fields.parse(extract(after, changed.reduce(withField, owned.fieldsV1)));
  const own = fields.parse(body.metadata ?? {});
  const added = Object.entries(after.metadata.annotations ?? {}).filter(
    ([key, value]) => before.metadata.annotations?.[key] !== value,
  );
  const annotations = { ...fields.parse(own.annotations ?? {}), ...Object.fromEntries(added) };
  return {
    ...body,
    apiVersion,
    kind,
    metadata: { ...own, namespace, name, resourceVersion, annotations },
  };
}

/** The part of `value` that a set of managed fields names. A set with no members stands for all of it. */
function extract(value: unknown, set: unknown): unknown {
  const members = membersOf(set);
  if (members.length === 0 || typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value))
    return value.flatMap((item: unknown) => {
      const member = members.find(([key]) => isItem(key, item));
      return member ? [extract(item, member[1])] : [];
    });
  const inner = new Map(members);
  return Object.fromEntries(
    Object.entries(value)
      .filter(([key]) => inner.has(`f:${key}`))
      .map(([key, each]) => [key, extract(each, inner.get(`f:${key}`))]),
  );
}
