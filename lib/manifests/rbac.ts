import type {
  V1ClusterRole,
  V1ClusterRoleBinding,
  V1PolicyRule,
  V1Role,
  V1RoleBinding,
  V1ServiceAccount,
} from '@kubernetes/client-node';
import type { Permission, Subject } from '../job/permission.js';
import type { Model } from '../kube/api.js';
import { groupBy } from '../util/values.js';
import { type Manifest, metadataFor } from './manifest.js';

const RBAC = 'rbac.authorization.k8s.io';

/** The subjects' service accounts, then a role and its binding for the cluster and each namespace. */
export function rbacManifests(
  name: string,
  subjects: readonly Subject[],
  permissions: readonly Permission[],
): Manifest[] {
  const accounts = subjects
    .filter((subject) => subject.kind === 'ServiceAccount')
    .map(
      ({ kind, name, namespace }) =>
        ({
          apiVersion: 'v1',
          kind,
          metadata: metadataFor(name, namespace),
        }) satisfies Model<V1ServiceAccount>,
    );
  const roles = groupBy(permissions, ({ namespace }) => namespace).flatMap((inScope) => {
    const { namespace } = inScope[0];
    const kind = namespace === undefined ? 'ClusterRole' : 'Role';
    const [apiVersion, metadata] = [`${RBAC}/v1`, metadataFor(name, namespace)];
    return [
      { apiVersion, kind, metadata, rules: toRules(inScope) } satisfies Model<
        V1Role | V1ClusterRole
      >,
      {
        apiVersion,
        kind: `${kind}Binding`,
        metadata,
        roleRef: { apiGroup: RBAC, kind, name },
        subjects: subjects.map((subject) =>
          subject.kind === 'ServiceAccount' ? subject : { apiGroup: RBAC, ...subject },
        ),
      } satisfies Model<V1RoleBinding | V1ClusterRoleBinding>,
    ];
  });
  return [...accounts, ...roles];
}

/** A rule grants each of its verbs on each of its names, so only names with equal verbs share one. */
function toRules(permissions: readonly Permission[]): Model<V1PolicyRule>[] {
  const objects = groupBy(permissions, ({ group, resource, name }) =>
    JSON.stringify([group, resource, name]),
  ).map((same) => ({ ...same[0], verbs: same.map(({ verb }) => verb).sort() }));
  return groupBy(objects, ({ group, resource, name, verbs }) =>
    JSON.stringify([group, resource, name === undefined, verbs]),
  ).map((alike): Model<V1PolicyRule> => {
    const { group, resource, verbs } = alike[0];
    const resourceNames = alike.flatMap(({ name }) => name ?? []).sort();
    return {
      apiGroups: [group],
      resources: [resource],
      ...(resourceNames.length > 0 && { resourceNames }),
      verbs,
    };
  });
}
