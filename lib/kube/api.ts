import type { ZodType } from 'zod';
import type { ClockOffset } from './transport/server-time.js';

/** A kind of API object, with the schema that reads the fields we use. */
export interface Resource<T> {
  readonly kind: string;
  /** `v1`, `apps/v1`. */
  readonly apiVersion: string;
  readonly plural: string;
  readonly schema: ZodType<T>;
  /** To create one only asks a question, so a dry run does it for real. */
  readonly isReview?: boolean;
}

/**
 * One of client-node's models as plain, read-only data, for `satisfies` on what is written or printed.
 * The models are classes, and to make an instance would load every generated API with them.
 */
export type Model<T> = T extends Date
  ? T
  : T extends object
    ? { readonly [K in keyof T]: Model<T[K]> }
    : T;

export interface Location {
  readonly namespace?: string;
  readonly name: string;
  readonly subresource?: string;
}

export interface ListOptions {
  /** The bytes of memory that the list may hold. Less than the default, if it is kept beside others. */
  readonly maxWeight?: number;
  readonly namespace?: string;
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
  /** Ask for metadata alone. The resource's schema must need nothing else. */
  readonly metadataOnly?: boolean;
  /** For whoever only asks whether there is any. */
  readonly firstOnly?: boolean;
}

export type PatchOperation =
  | { readonly op: 'add' | 'replace'; readonly path: string; readonly value: unknown }
  | { readonly op: 'remove'; readonly path: string };

/** An object as it was read. No change can be asked for without the version it rests on. */
export type Revision = Location & { readonly resourceVersion: string };

/** The field manager of every write. */
export const FIELD_MANAGER = 'certrotor';

/** One cluster's API. Every method rejects with a `KubeError`. */
export interface Applier {
  readonly manager: string;
  /** All that the patch changes but annotations, in the notation of managed fields. */
  readonly fields: readonly (readonly string[])[];
}

export interface KubeApi {
  /** Undefined when there is no such object. */
  get<T>(resource: Resource<T>, at: Location): Promise<T | undefined>;
  /** Every page. */
  list<T>(resource: Resource<T>, options?: ListOptions): Promise<T[]>;
  /** Adds `apiVersion` and `kind` to the body. `at.name` is for subresources only. */
  create<T>(
    resource: Resource<T>,
    at: Partial<Location>,
    body: object,
    options?: { readonly retry: boolean },
  ): Promise<T>;
  /**
   * A JSON patch, refused with `Stale` if the object has changed since that revision. With `applier`,
   * it is made as that manager's apply.
   */
  patch<T>(
    resource: Resource<T>,
    at: Revision,
    operations: readonly PatchOperation[],
    applier?: Applier,
  ): Promise<T>;
  /** A PUT of the whole object, for what takes no patch. A stand-in need not have it. */
  replace?<T>(resource: Resource<T>, at: Revision, body: { metadata: object }): Promise<T>;
  /** Refused with `Stale` if the object has changed since that revision. One that is gone is fine. */
  delete(resource: Resource<unknown>, at: Revision): Promise<void>;
  /** By the replies so far. */
  clockOffset(): ClockOffset;
}

export interface NamespacedName {
  readonly namespace: string;
  readonly name: string;
}

export function serviceHost({ name, namespace }: NamespacedName): string {
  return `${name}.${namespace}.svc`;
}

export function idOf({ namespace, name }: NamespacedName): string {
  return `${namespace}/${name}`;
}

/** Empty for the core group. */
export function groupOf({ apiVersion }: { readonly apiVersion: string }): string {
  return apiVersion.slice(0, Math.max(apiVersion.indexOf('/'), 0));
}
