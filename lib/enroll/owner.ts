// Whose enrollment a cluster holds. Two fleets may share a cluster, and neither may take the other's.

import type { Subject } from '../job/permission.js';
import type { KubeApi } from '../kube/api.js';
import { NAMESPACES } from '../kube/resources/core.js';
import { digest } from '../util/values.js';
import type { Member, Request } from './members.js';
import type { RbacObject } from './rbac.js';
import { isWritable, type StoreAccess, type WritableSource } from './store.js';

/** On an account. A run that ended before it stored the credential is known by it. */
export const STORED_IN = 'certrotor/store';

export async function clusterId(api: KubeApi): Promise<string | undefined> {
  return (await api.get(NAMESPACES, { name: 'kube-system' }))?.metadata.uid;
}

/** Tells one place for credentials from any other, and fits in a label. */
export async function storeId({ useHub }: StoreAccess, source: WritableSource): Promise<string> {
  const place =
    source.type === 'secrets' ? [await useHub(clusterId), source.namespace] : [source.path];
  return digest(JSON.stringify(place)).slice(0, 32);
}

export function accountIn(objects: readonly RbacObject[]): RbacObject | undefined {
  return objects.find(({ kind }) => kind === 'ServiceAccount');
}

export interface Claim extends Pick<Request, 'config'>, Pick<Member, 'listed'> {
  /** Whom this fleet's roles would be bound to. */
  readonly subject: Partial<Subject> | undefined;
}

/** Whether these objects, all of one enrollment, are this fleet's. So they are if there are none. */
export async function areOurs(
  access: StoreAccess,
  objects: readonly RbacObject[],
  { config, listed, subject }: Claim,
): Promise<boolean> {
  const account = accountIn(objects)?.metadata;
  if (!account) {
    const isUs = (bound: Readonly<Record<string, string>>): boolean =>
      subject !== undefined && Object.entries(subject).every(([key, is]) => bound[key] === is);
    return objects.every(({ subjects = [] }) => subjects.every(isUs));
  }
  if (listed?.enrollment?.account.uid === account.uid) return true;
  const stores = (config.clusters ?? []).filter(isWritable).map((each) => storeId(access, each));
  return (await Promise.all(stores)).some((id) => id === account.labels?.[STORED_IN]);
}
