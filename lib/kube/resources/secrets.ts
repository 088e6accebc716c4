import type { V1Secret } from '@kubernetes/client-node';
import { z } from 'zod';
import type { KubeApi, Location, Model, Resource } from '../api.js';
import { HELM, isAppliedByHelm } from './claims.js';
import { annotate, type Annotation, type FieldPath, metadata } from './metadata.js';

const secret = z.object({
  metadata,
  type: z.string().default('Opaque'),
  immutable: z.boolean().optional(),
  data: z.record(z.string(), z.string().nullable()).optional(),
});
export type Secret = z.infer<typeof secret>;

export const SECRETS: Resource<Secret> = {
  kind: 'Secret',
  apiVersion: 'v1',
  plural: 'secrets',
  schema: secret,
};

/** On every object that certrotor creates. */
export const MADE_BY_US = { 'app.kubernetes.io/managed-by': 'certrotor' } as const;

export function toBase64(text: string): string {
  return Buffer.from(text).toString('base64');
}

export function fromBase64(base64: string | null | undefined): string {
  return Buffer.from(base64 ?? '', 'base64').toString();
}

export function secretText({ data = {} }: Secret): Record<string, string> {
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, fromBase64(value)]));
}

export const dataField = (entry: string): FieldPath => ['f:data', `f:${entry}`];

export interface SecretWrite {
  readonly at: Required<Pick<Location, 'namespace' | 'name'>>;
  /** The Secret as it was read, or undefined if there was none. */
  readonly read: Secret | undefined;
  /** For a Secret that has to be created. */
  readonly type: string;
  readonly text: Readonly<Record<string, string>>;
  /** Keys to remove, unless `text` has them. */
  readonly remove?: readonly string[];
  readonly annotation?: Annotation | undefined;
}

/** Sets some keys and leaves all else as it is. Fails with `Stale` if `read` is out of date. */
export function writeSecret(
  api: KubeApi,
  { at, read, type, text, remove = [], annotation }: SecretWrite,
): Promise<Secret> {
  const written = Object.fromEntries(
    Object.entries(text).map(([key, value]) => [key, toBase64(value)]),
  );
  if (!read) {
    const annotations = annotation && { [annotation.key]: annotation.value };
    const created = {
      metadata: { ...at, labels: MADE_BY_US, annotations },
      type,
      data: written,
    } satisfies Model<V1Secret>;
    return api.create(SECRETS, { namespace: at.namespace }, created);
  }
  const kept = Object.entries(read.data ?? {}).filter(([key]) => !remove.includes(key));
  const data = { ...Object.fromEntries(kept), ...written };
  const fields = Object.keys({ ...read.data, ...data })
    .filter((key) => data[key] !== read.data?.[key])
    .map(dataField);
  const isHelms = fields.length > 0 && fields.every((each) => isAppliedByHelm(read.metadata, each));
  return api.patch(
    SECRETS,
    { ...at, resourceVersion: read.metadata.resourceVersion },
    [
      { op: 'add', path: '/data', value: data },
      ...(annotation ? [annotate(read.metadata.annotations !== undefined, annotation)] : []),
    ],
    isHelms ? { manager: HELM, fields } : undefined,
  );
}

export function isMadeByUs(labels: Readonly<Record<string, string>> | undefined): boolean {
  return Object.entries(MADE_BY_US).every(([key, value]) => labels?.[key] === value);
}
