import { join } from 'node:path';
import { loadConfig } from '../../../lib/config/load.js';
import { memberPermissions } from '../../../lib/credentials/permissions.js';
import type { Permission, Subject } from '../../../lib/job/permission.js';
import { rbacManifests } from '../../../lib/manifests/rbac.js';
import { permissionsFor } from '../../../lib/sweep/jobs.js';
import { UsageError } from '../../../lib/util/errors.js';
import { eventually } from '../eventually.js';
import type { Access, Client, Json, Reply } from './client.js';
import type { ControlPlane } from './control-plane.js';

/** In seconds. A credential that ends within 14 days of a test's clock has a result of its own. */
export const LASTING = 20 * 365 * 86_400;

/** Server-side apply with strict field validation, as `kubectl apply --server-side` sends it. */
export function applyManifest(admin: Client, manifest: Json): Promise<Reply> {
  const { apiVersion, kind, metadata } = manifest;
  const path = [
    apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`,
    ...(metadata.namespace ? ['namespaces', metadata.namespace] : []),
    `${kind.toLowerCase().replace(/y$/, 'ie')}s`,
    `${metadata.name}?fieldManager=test&force=true&fieldValidation=Strict`,
  ].join('/');
  return admin.send('PATCH', path, manifest, 'application/apply-patch+yaml');
}

export async function isAllowed(
  admin: Client,
  user: string,
  resourceAttributes: Omit<Permission, 'verb'> & { verb: string },
): Promise<boolean> {
  const reviews = '/apis/authorization.k8s.io/v1/subjectaccessreviews';
  return (await admin.create(reviews, { spec: { user, resourceAttributes } })).status.allowed;
}

/** A service account's token, which unlike a client certificate passes through a proxy. */
export async function accountAccess(
  { admin, product }: ControlPlane,
  namespace: string,
  name: string,
): Promise<Access> {
  const tokens = `/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`;
  const { status } = await admin.create(tokens, { spec: { expirationSeconds: LASTING } });
  return { ...product, credentials: { token: status.token } };
}

/** Someone who has no rights until `grant` gives those that `certrotor manifests` would print. */
export async function confinedUser(
  plane: ControlPlane,
  name: string,
  { token = false, watch = false } = {},
) {
  const { admin } = plane;
  const user = token ? `system:serviceaccount:default:${name}` : name;
  const subject: Subject = token
    ? { kind: 'ServiceAccount', namespace: 'default', name }
    : { kind: 'User', name };
  for (const account of rbacManifests(name, [subject], [])) await applyManifest(admin, account);

  /** For the certrotor.yaml in this folder. One that does not load grants nothing. */
  async function grant(folder: string, file = 'certrotor.yaml'): Promise<void> {
    const config = await loadConfig(join(folder, file)).catch((error) => {
      if (!(error instanceof UsageError)) throw error;
    });
    if (!config) return;
    const toRenew = (config.clusters ?? []).flatMap((source) => memberPermissions(source, subject));
    const permissions = permissionsFor({ ...config, watch }, toRenew);
    const absent = new Set<string>();
    for (const manifest of rbacManifests(name, [subject], permissions)) {
      const { status, body } = await applyManifest(admin, manifest);
      if (status === 404 && manifest.metadata.namespace) absent.add(manifest.metadata.namespace);
      else if (status >= 300) throw new Error(`${manifest.kind}: ${body.message}`);
    }
    // The authorizer learns of roles through a watch.
    for (const permission of permissions.filter(({ namespace = '' }) => !absent.has(namespace)))
      await eventually('the roles are in force', () => isAllowed(admin, user, permission));
  }

  const access = token
    ? await accountAccess(plane, 'default', name)
    : await plane.certificateUser(name, 'confined');
  return { user, access, grant };
}

/** A line for each verb that the roles grant on each object. */
export function granted(objects: readonly Json[]): string[] {
  const lines = objects.flatMap(({ metadata, rules = [] }) =>
    rules.flatMap(({ apiGroups, resources, verbs, resourceNames = ['*'] }: Json) =>
      verbs.flatMap((verb: string) =>
        resourceNames.map((name: string) =>
          [metadata.namespace, apiGroups, resources, name, verb].join(' '),
        ),
      ),
    ),
  );
  return lines.sort();
}
