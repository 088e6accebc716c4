// The account, roles and bindings of one enrollment. A label says which they are, so that no other
// is ever changed or deleted.

import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { ReconcileError } from '../job/failure.js';
import type { Permission, Subject } from '../job/permission.js';
import type { Action } from '../job/result.js';
import type { KubeApi, Location, Resource } from '../kube/api.js';
import { KubeError } from '../kube/errors.js';
import { namespaceIsGone } from '../kube/resources/core.js';
import { metadata } from '../kube/resources/metadata.js';
import { type Manifest, metadataFor } from '../manifests/manifest.js';
import { rbacManifests } from '../manifests/rbac.js';
import { listOf } from '../util/words.js';

export const ENROLLED_BY = 'certrotor/enrollment';

const names = z.array(z.string()).default([]);
const rules = z
  .array(z.object({ apiGroups: names, resources: names, resourceNames: names, verbs: names }))
  .nullish();
const schema = z.object({
  metadata: metadata.extend({ ownerReferences: z.array(z.unknown()).optional() }),
  rules: z.unknown().optional(),
  roleRef: z.unknown().optional(),
  subjects: z.array(z.record(z.string(), z.string())).optional(),
});
export type RbacObject = z.infer<typeof schema> & { readonly kind: string };

export function resourceFor(kind: string): Resource<z.infer<typeof schema>> {
  const apiVersion = kind === 'ServiceAccount' ? 'v1' : 'rbac.authorization.k8s.io/v1';
  return { kind, apiVersion, plural: `${kind.toLowerCase()}s`, schema };
}

export const ACCOUNTS = resourceFor('ServiceAccount');

/** In the order of removal. */
const KINDS = ['ClusterRoleBinding', 'RoleBinding', 'ClusterRole', 'Role', 'ServiceAccount'];

/** A cluster, and the list of what was written to it. */
export interface Writer {
  readonly api: KubeApi;
  readonly actions: Action[];
  /** The API is a dry run, and each action tells all that it would grant. */
  readonly isDryRun: boolean;
}

export interface Grant {
  readonly name: string;
  readonly subject: Subject;
  readonly permissions: readonly Permission[];
  /** An owner reference, with which the roles go when their account does. */
  readonly owner?: object | undefined;
}

export function refusal(message: string): ReconcileError {
  return new ReconcileError('EnrollmentRefused', message);
}

export function objectName(kind: string, { namespace, name }: Location): string {
  return [kind, namespace, name].filter(Boolean).join('/');
}

const idOf = ({ kind, metadata }: Manifest | RbacObject): string => objectName(kind, metadata);

export async function enrolledObjects(api: KubeApi, name: string): Promise<RbacObject[]> {
  const labelSelector = `${ENROLLED_BY}=${name}`;
  const ofKind = async (kind: string): Promise<RbacObject[]> =>
    (await api.list(resourceFor(kind), { labelSelector })).map((each) => ({ ...each, kind }));
  return (await Promise.all(KINDS.map(ofKind))).flat();
}

/**
 * Grants these rights, and then takes away whatever else the enrollment had. It makes no account,
 * and no namespace: it gives a warning for those that are missing.
 */
export async function grant(
  writer: Writer,
  { name, subject, permissions, owner }: Grant,
  existing: readonly RbacObject[],
): Promise<string[]> {
  const namespaces = [...new Set(permissions.flatMap(({ namespace }) => namespace ?? []))];
  const gone = await Promise.all(namespaces.map((each) => namespaceIsGone(writer.api, each)));
  const missing = namespaces.filter((_, at) => gone[at]);
  const grantable = permissions.filter(({ namespace = '' }) => !missing.includes(namespace));
  const wanted = rbacManifests(name, [subject], grantable);

  for (const manifest of wanted.filter(({ kind }) => kind !== 'ServiceAccount')) {
    const present = existing.find((each) => idOf(each) === idOf(manifest));
    const ownerReferences = owner && [owner];
    if (present) await update(writer, present, manifest, ownerReferences);
    else await create(writer, name, manifest, ownerReferences);
  }
  const kept = new Set(wanted.map(idOf));
  await remove(
    writer,
    existing.filter((each) => !kept.has(idOf(each))),
  );
  if (missing.length === 0) return [];
  return [
    `No rights were granted in ${listOf(missing, Infinity)}, as there is no such namespace. Run this again once there is.`,
  ];
}

/** Gives its UID, which a dry run does not know. */
export async function create(
  writer: Writer,
  enrollment: string,
  manifest: Manifest,
  ownerReferences?: readonly unknown[],
): Promise<string | undefined> {
  const { kind, metadata } = manifest;
  const labels = { ...metadata.labels, [ENROLLED_BY]: enrollment };
  const body = { ...manifest, metadata: { ...metadata, labels, ownerReferences } };
  const object = idOf(manifest);
  try {
    const made = await writer.api.create(
      resourceFor(kind),
      { namespace: metadata.namespace },
      body,
    );
    const message = describe(writer, undefined, manifest);
    writer.actions.push({ verb: 'create', object, reason: 'Granted', message });
    return made.metadata.uid;
  } catch (error) {
    if (!(error instanceof KubeError && error.code === 'Stale')) throw error;
    throw refusal(
      `${object} exists, and is not this run's. Unless another enroll was at work, remove it or choose another --name.`,
    );
  }
}

async function update(
  writer: Writer,
  present: RbacObject,
  manifest: Manifest,
  ownerReferences: readonly object[] | undefined,
): Promise<void> {
  const fields: [string, unknown, unknown][] = [
    ['/rules', present.rules, manifest.rules],
    ['/subjects', present.subjects, manifest.subjects],
    ['/metadata/ownerReferences', present.metadata.ownerReferences, ownerReferences],
  ];
  const changes = fields
    .filter(([, is, wanted]) => !isDeepStrictEqual(is, wanted))
    .map(([path, , value = []]) => ({ op: 'add', path, value }) as const);
  if (changes.length === 0) return;
  await writer.api.patch(resourceFor(present.kind), present.metadata, changes);
  const message = describe(writer, present, manifest);
  writer.actions.push({ verb: 'update', object: idOf(present), reason: 'Granted', message });
}

export async function remove(writer: Writer, objects: readonly RbacObject[]): Promise<void> {
  for (const each of objects) {
    await writer.api.delete(resourceFor(each.kind), each.metadata);
    const message = 'no longer needed';
    writer.actions.push({ verb: 'delete', object: idOf(each), reason: 'Removed', message });
  }
}

/** Makes these bindings again, as they were read. */
export async function restore(
  writer: Writer,
  enrollment: string,
  bindings: readonly RbacObject[],
): Promise<void> {
  for (const { metadata, ...binding } of bindings) {
    const { apiVersion } = resourceFor(binding.kind);
    const manifest = {
      ...binding,
      apiVersion,
      metadata: metadataFor(metadata.name, metadata.namespace),
    };
    await create(writer, enrollment, manifest, metadata.ownerReferences);
  }
}

function describe({ isDryRun }: Writer, before: RbacObject | undefined, after: Manifest): string {
  if (after.kind === 'ServiceAccount') return 'the account that certrotor signs in as';
  const [subject] = schema.shape.subjects.parse(after.subjects) ?? [];
  if (subject) return `for ${[subject.namespace, subject.name].filter(Boolean).join('/')}`;
  const [had, has] = [rightsIn(before?.rules), rightsIn(after.rules)];
  const changes = {
    grant: has.filter((right) => !had.includes(right)),
    revoke: had.filter((right) => !has.includes(right)),
  };
  return (
    Object.entries(changes)
      .filter(([, rights]) => rights.length > 0)
      .map(
        ([verb, rights]) => `${verb} ${isDryRun ? rights.join(', ') : `${rights.length} rights`}`,
      )
      .join('; ') || 'the same rights'
  );
}

function rightsIn(given: unknown): string[] {
  return (rules.parse(given) ?? []).flatMap(({ apiGroups, resources, resourceNames, verbs }) => {
    const types = resources.map((resource) => [resource, ...apiGroups].filter(Boolean).join('.'));
    const objects = types.flatMap((type) =>
      resourceNames.length > 0 ? resourceNames.map((name) => `${type}/${name}`) : type,
    );
    return objects.flatMap((object) => verbs.map((verb) => `${verb} ${object}`));
  });
}
