// The hub's own part in an enrollment: a namespace for the credentials, and the right to read them.

import { loadHub } from '../clusters/sources/current-context.js';
import { DEFAULT_RENEW } from '../clusters/settings.js';
import type { Config } from '../config/config.js';
import type { Permission } from '../job/permission.js';
import type { Result } from '../job/result.js';
import { dryRun } from '../kube/dry-run.js';
import { KubeError } from '../kube/errors.js';
import { NAMESPACES } from '../kube/resources/core.js';
import { SECRETS } from '../kube/resources/secrets.js';
import { FLEET } from '../sweep/coverage.js';
import { hubPermissions } from '../sweep/jobs.js';
import { UsageError } from '../util/errors.js';
import { memoize } from '../util/memo.js';
import { type Installation, installationsIn } from './installation.js';
import { DEFAULT_NAME, failureOf, type Outcome, type Request } from './members.js';
import { enrolledObjects, grant, objectName, remove, type Writer } from './rbac.js';

export interface Hub {
  readonly name: string;
  readonly writer: Writer;
  /** Of its roles. */
  readonly roleName: string;
}

/** Enrolled credentials renew themselves, whether or not their source has `renew`. */
function rightsOfHub(config: Config): Permission[] {
  const clusters = config.clusters?.map((source) =>
    source.type === 'secrets' ? { renew: DEFAULT_RENEW, ...source } : source,
  );
  return hubPermissions({ ...config, clusters });
}

/** There is none to lend unless the configuration lists clusters, and reads something in a hub. */
export async function withHub<T>(request: Request, work: (hub?: Hub) => Promise<T>): Promise<T> {
  const { config, env, signal, isDryRun, name = DEFAULT_NAME } = request;
  if (!config.clusters || rightsOfHub(config).length === 0) return work();
  const cluster = await loadHub(config, env);
  const api = cluster.connect({ requestTimeout: config.requestTimeout, signal });
  const writer = { api: isDryRun ? dryRun()(api) : api, actions: [], isDryRun };
  try {
    // Its sources would be taken for empty ones, and every cluster for a new one.
    for (const source of config.clusters)
      if (source.type === 'secrets')
        await api
          .list(SECRETS, { namespace: source.namespace, metadataOnly: true, firstOnly: true })
          .catch(unusable(cluster.name));
    return await work({ name: cluster.name, writer, roleName: `${name}-hub` });
  } finally {
    api.close();
  }
}

function unusable(hub: string): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof KubeError)) throw error;
    throw new UsageError(`cannot use the hub "${hub}": ${error.message}; ${CHOOSE_HUB}`);
  };
}

const CHOOSE_HUB = "name an administrator's context for it with --context";

/**
 * The account that is to read the hub. Throws a `UsageError` where this does not look like the hub,
 * since kubectl's current context may be any cluster, and would get the credentials of all.
 */
export async function findHubAccount(
  { name, writer: { api } }: Hub,
  { clusters = [] }: Config,
): Promise<Installation | undefined> {
  const [found, another] = await installationsIn(api, 'hub').catch(unusable(name));
  if (another)
    throw new UsageError(`"${name}" has several releases of certrotor; choose with --hub-account`);
  if (found) return found;
  const namespaces = clusters.flatMap((each) => (each.type === 'secrets' ? each.namespace : []));
  const [standalone] = await installationsIn(api, 'standalone');
  for (const namespace of namespaces) {
    const why = standalone
      ? 'its certrotor lists no clusters'
      : !(await api.get(NAMESPACES, { name: namespace })) &&
        `it has neither certrotor's chart nor the namespace ${namespace}`;
    if (why)
      throw new UsageError(
        `"${name}" does not look like the hub, as ${why}; install the chart there first, or ${CHOOSE_HUB}`,
      );
  }
  return undefined;
}

/** Gives what makes a source's namespace, once, when its first credential is about to be stored. */
export function namespaceMaker({ writer: { api, actions } }: Hub): (name: string) => Promise<void> {
  return memoize(Infinity, async (name) => {
    if (await api.get(NAMESPACES, { name })) return;
    await api.create(NAMESPACES, {}, { metadata: { name } });
    const [object, message] = [objectName(NAMESPACES.kind, { name }), 'for the credentials'];
    actions.push({ verb: 'create', object, reason: 'Installed', message });
  });
}

export function grantHub(hub: Hub, config: Config, account?: Installation): Promise<Result> {
  const { writer, roleName: name } = hub;
  return resultOf(hub, async () => {
    if (!account) {
      const message = `No chart of certrotor is installed in the hub "${hub.name}", so no rights were granted there. Run this again once it is, or give --hub-account NAMESPACE/NAME.`;
      return { state: 'Unknown', reason: 'NotFound', message };
    }
    const existing = await enrolledObjects(writer.api, name);
    const warnings = await grant(
      writer,
      { name, ...account, permissions: rightsOfHub(config) },
      existing,
    );
    const message = `The hub "${hub.name}" may read its sources.`;
    return { state: 'Healthy', reason: 'Enrolled', message, warnings };
  });
}

export function revokeHub(hub: Hub): Promise<Result> {
  return resultOf(hub, async () => {
    await remove(hub.writer, await enrolledObjects(hub.writer.api, hub.roleName));
    return { state: 'Skipped', reason: 'Unenrolled', message: 'The fleet has no cluster left.' };
  });
}

async function resultOf({ writer }: Hub, work: () => Promise<Outcome>): Promise<Result> {
  const outcome = await work().catch(failureOf);
  return { cluster: FLEET, kind: 'Cluster', name: 'hub', ...outcome, actions: writer.actions };
}
