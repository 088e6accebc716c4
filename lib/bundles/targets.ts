// The ConfigMaps and Secrets that bundles go into, and the mark that says what we put there.

import { z } from 'zod';
import { FIELD_MANAGER, type Resource } from '../kube/api.js';
import { CONFIG_MAPS } from '../kube/resources/core.js';
import { type Metadata, metadata, owners } from '../kube/resources/metadata.js';
import { SECRETS, toBase64 } from '../kube/resources/secrets.js';
import { digest, parseJson } from '../util/values.js';
import type { BundleTarget } from './spec.js';

export const MARK = 'certrotor/bundle-keys';
export const SECTIONS = ['data', 'binaryData'] as const;
export type Section = (typeof SECTIONS)[number];

const values = z.record(z.string(), z.string().nullable()).optional();
const targetObject = z.object({
  metadata,
  immutable: z.boolean().optional(),
  data: values,
  binaryData: values,
});
export type BundleObject = z.infer<typeof targetObject>;

export function resourceOf({ kind }: Pick<BundleTarget, 'kind'>): Resource<BundleObject> {
  return { ...(kind === 'Secret' ? SECRETS : CONFIG_MAPS), schema: targetObject };
}

/** One key of an object, with its value as the API spells it. */
export interface Field {
  readonly section: Section;
  readonly key: string;
  readonly value: string;
  readonly sha256: string;
}

export function fieldsOf(
  { kind, key, pkcs12 }: BundleTarget,
  content: { readonly pem: string; readonly pkcs12?: Buffer | undefined },
): Field[] {
  const isSecret = kind === 'Secret';
  const fields: Omit<Field, 'sha256'>[] = [
    { section: 'data', key, value: isSecret ? toBase64(content.pem) : content.pem },
  ];
  if (pkcs12 && content.pkcs12) {
    const value = content.pkcs12.toString('base64');
    fields.push({ section: isSecret ? 'data' : 'binaryData', key: pkcs12.key, value });
  }
  return fields.map((field) => ({ ...field, sha256: digest(field.value) }));
}

const markSchema = z.record(z.string(), z.object({ bundle: z.string(), sha256: z.string() }));

/** For each key that we wrote: the bundle that it belongs to, and the digest of its value. */
export type Marks = ReadonlyMap<string, { readonly bundle: string; readonly sha256: string }>;

/** A damaged mark claims nothing, so nothing is removed on its word. */
export function marksOf({ annotations }: Metadata): Marks {
  return new Map(
    Object.entries(markSchema.safeParse(parseJson(annotations?.[MARK] ?? '')).data ?? {}),
  );
}

export function encodeMarks(marks: Marks): string {
  return JSON.stringify(Object.fromEntries([...marks].sort(([a], [b]) => (a < b ? -1 : 1))));
}

export function keysOf(marks: Marks, bundle: string): string[] {
  return [...marks].flatMap(([key, mark]) => (mark.bundle === bundle ? key : []));
}

export function sectionOf(object: BundleObject, key: string): Section | undefined {
  return SECTIONS.find((section) => Object.hasOwn(object[section] ?? {}, key));
}

export function isAsWritten(object: BundleObject, marks: Marks, key: string): boolean {
  const section = sectionOf(object, key);
  return section !== undefined && digest(object[section]?.[key] ?? '') === marks.get(key)?.sha256;
}

function isOurs(about: Metadata, path: readonly string[]): boolean {
  return owners(
    about,
    path.map((step) => `f:${step}`),
  ).some((manager) => manager.split('/')[0] === FIELD_MANAGER);
}

export function ownsField(about: Metadata, { section, key }: Field): boolean {
  return isOurs(about, [section, key]);
}

/**
 * Whether metadata alone shows that the object holds these fields for the bundle, and no others.
 * The mark says what we wrote, and the API server vouches that it is still there: it takes a field
 * from its manager whenever another changes or removes it.
 */
export function isSettled(about: Metadata, bundle: string, fields: readonly Field[]): boolean {
  const marks = marksOf(about);
  const keys = keysOf(marks, bundle);
  return (
    keys.length === fields.length &&
    (keys.length === 0 || isOurs(about, ['metadata', 'annotations', MARK])) &&
    fields.every(
      (field) =>
        keys.includes(field.key) &&
        marks.get(field.key)?.sha256 === field.sha256 &&
        ownsField(about, field),
    )
  );
}
