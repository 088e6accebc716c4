// The account, roles and bindings of one enrollment. A label says which they are, so that no other
// is ever changed or deleted.

import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { z } from 'zod';
import { ReconcileError } from '../job/failure.js';
import {
  coveredBy,
  type Permission,
  type Right,
  type Subject,
  withoutCovered,
} from '../job/permission.js';
import type { Action } from '../job/result.js';
import type { KubeApi, Location, Resource } from '../kube/api.js';
import { KubeError } from '../kube/errors.js';
import { namespaceIsGone } from '../kube/resources/core.js';
import { metadata } from '../kube/resources/metadata.js';
import { type Manifest, metadataFor } from '../manifests/manifest.js';
import { rbacManifests } from '../manifests/rbac.js';
import { groupBy } from '../util/values.js';
import { listOf, plural } from '../util/words.js';

export const ENROLLED_BY = 'certrotor/enrollment';

const WRITES_AT_ONCE = 16;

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
  /** What the running certrotor needs. None of it is granted for that, and none is taken away. */
  readonly inUse: readonly Permission[];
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
  { name, subject, permissions, inUse, owner }: Grant,
  existing: readonly RbacObject[],
): Promise<string[]> {
  const namespaces = [...new Set(permissions.flatMap(({ namespace }) => namespace ?? []))];
  const gone = await Promise.all(namespaces.map((each) => namespaceIsGone(writer.api, each)));
  const missing = namespaces.filter((_, at) => gone[at]);
  const grantable = permissions.filter(({ namespace = '' }) => !missing.includes(namespace));
  const [isHeld, isGranted] = [coveredBy(existing.flatMap(rightsIn)), coveredBy(grantable)];
  const spared = inUse.filter((each) => isHeld(each) && !isGranted(each));
  const wanted = rbacManifests(name, [subject], withoutCovered([...grantable, ...spared]));

  const roles = wanted.filter(({ kind }) => kind !== 'ServiceAccount');
  const ownerReferences = owner && [owner];
  const present = new Map(existing.map((each) => [idOf(each), each]));
  await kindByKind(writer, roles, async (own, manifest) => {
    const found = present.get(idOf(manifest));
    if (found) await update(own, found, manifest, ownerReferences);
    else await create(own, name, manifest, ownerReferences);
  });
  const kept = new Set(wanted.map(idOf));
  await remove(
    writer,
    existing.filter((each) => !kept.has(idOf(each))),
  );
  const warnings: string[] = [];
  if (missing.length > 0)
    warnings.push(
      `No rights were granted in ${listOf(missing, Infinity)}: no such namespace. Run this again once there is.`,
    );
  if (spared.length > 0)
    warnings.push(
      `Kept ${plural(spared.length, 'right')} that this file does not need, and the installed chart does. Run this again after helm upgrade.`,
    );
  return warnings;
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

export function remove(writer: Writer, objects: readonly RbacObject[]): Promise<void> {
  return kindByKind(writer, objects, async ({ api, actions }, each) => {
    await api.delete(resourceFor(each.kind), each.metadata);
    const message = 'no longer needed';
    actions.push({ verb: 'delete', object: idOf(each), reason: 'Removed', message });
  });
}

/** Several of one kind at once. The actions keep the objects' order, and no write outlasts a failure. */
async function kindByKind<T extends { readonly kind: string }>(
  writer: Writer,
  objects: readonly T[],
  write: (writer: Writer, object: T) => Promise<void>,
): Promise<void> {
  const limit = pLimit(WRITES_AT_ONCE);
  for (const alike of groupBy(objects, ({ kind }) => kind)) {
    const writes = alike.map((object) => ({ object, own: { ...writer, actions: [] } }));
    const outcomes = await Promise.allSettled(
      writes.map(({ own, object }) => limit(write, own, object)),
    );
    writer.actions.push(...writes.flatMap(({ own }) => own.actions));
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
  }
}

/** Makes those of these bindings again that are gone, as they were read. */
export async function restore(
  writer: Writer,
  enrollment: string,
  bindings: readonly RbacObject[],
): Promise<void> {
  for (const { metadata, ...binding } of bindings) {
    if (await writer.api.get(resourceFor(binding.kind), metadata)) continue;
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
  const [had, has] = [before ? rightsIn(before) : [], rightsIn(after)];
  const [wasHeld, isHeld] = [coveredBy(had), coveredBy(has)];
  const changes = {
    grant: has.filter((right) => !wasHeld(right)),
    revoke: had.filter((right) => !isHeld(right)),
  };
  const lines = Object.entries(changes).flatMap(([verb, rights]) => {
    if (isDryRun) return inWords(rights).map((each) => `${verb} ${each}`);
    return rights.length > 0 ? `${verb} ${plural(rights.length, 'right')}` : [];
  });
  return lines.join(isDryRun ? '\n' : '; ') || 'the same rights';
}

function inWords(rights: readonly Right[]): string[] {
  const objectOf = ({ resource, group, name }: Right): string =>
    `${[resource, group].filter(Boolean).join('.')}${name ? ` named ${name}` : ''}`;
  return groupBy(rights, objectOf).map(
    (same) => `${same.map(({ verb }) => verb).join(', ')} on ${objectOf(same[0])}`,
  );
}

function rightsIn({ metadata: { namespace }, rules: given }: Manifest | RbacObject): Right[] {
  return (rules.parse(given) ?? []).flatMap(({ apiGroups, resources, resourceNames, verbs }) =>
    apiGroups.flatMap((group) =>
      resources.flatMap((resource) =>
        (resourceNames.length > 0 ? resourceNames : [undefined]).flatMap((name) =>
          verbs.map((verb) => ({ verb, group, resource, namespace, name })),
        ),
      ),
    ),
  );
}
