// The account under which the Helm chart runs certrotor in a cluster.

import type { Config } from '../config/config.js';
import { parseConfig } from '../config/load.js';
import type { Subject } from '../job/permission.js';
import { idOf, type KubeApi } from '../kube/api.js';
import { CONFIG_MAPS } from '../kube/resources/core.js';
import { resourceFor } from './rbac.js';

/**
 * On the chart's ClusterRoleBinding. Not on its account: any tenant could make one with this label,
 * and be given the credentials of the whole fleet.
 */
const ROLE = 'certrotor/role';

export interface Installation {
  readonly subject: Subject & { readonly kind: 'ServiceAccount' };
  /** A reference to what an uninstall deletes. */
  readonly owner?: object;
  /** The chart's configuration, which may be older or newer than the administrator's file. */
  readonly running?: Config;
}

/** A `hub` has `clusters` in its configuration. A `standalone` one looks after its own cluster. */
export async function installationsIn(
  api: KubeApi,
  role: 'hub' | 'standalone',
): Promise<Installation[]> {
  const bindings = resourceFor('ClusterRoleBinding');
  const { apiVersion, kind } = bindings;
  const found = await api.list(bindings, { labelSelector: `${ROLE}=${role}` });
  return found.flatMap(({ metadata, subjects: [{ namespace, name } = {}] = [] }) => {
    if (!namespace || !name) return [];
    const owner = { apiVersion, kind, name: metadata.name, uid: metadata.uid };
    return { subject: { kind: 'ServiceAccount', namespace, name }, owner };
  });
}

/** Throws a `UsageError` if that configuration is not valid, as what it needs cannot be told then. */
export async function withRunningConfig(api: KubeApi, found: Installation): Promise<Installation> {
  const text = (await api.get(CONFIG_MAPS, found.subject))?.data?.['certrotor.yaml'];
  if (text === undefined) return found;
  return { ...found, running: parseConfig(text, `the chart's ConfigMap ${idOf(found.subject)}`) };
}
