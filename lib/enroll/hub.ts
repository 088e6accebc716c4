// The hub's own part in an enrollment: a namespace for the credentials, and the right to read them.

import { isDeepStrictEqual } from 'node:util';
import { DEFAULT_RENEW, type SecretsSource } from '../clusters/settings.js';
import { loadHub } from '../clusters/sources/current-context.js';
import type { Config } from '../config/config.js';
import type { Permission } from '../job/permission.js';
import type { Result } from '../job/result.js';
import { idOf, type KubeApi } from '../kube/api.js';
import { dryRun } from '../kube/dry-run.js';
import { KubeError } from '../kube/errors.js';
import { NAMESPACES } from '../kube/resources/core.js';
import { SECRETS } from '../kube/resources/secrets.js';
import { FLEET } from '../sweep/coverage.js';
import { hubPermissions, permissionsFor } from '../sweep/jobs.js';
import { UsageError } from '../util/errors.js';
import { memoize } from '../util/memo.js';
import { digest } from '../util/values.js';
import { type Installation, installationsIn, withRunningConfig } from './installation.js';
import { enrolled, failureOf, type Outcome, type Request } from './members.js';
import { ACCOUNTS, enrolledObjects, grant, objectName, remove, type Writer } from './rbac.js';

export interface Hub {
  readonly name: string;
  readonly writer: Writer;
  /** What reads the hub. Undefined for a certrotor that runs elsewhere, or is yet to be installed. */
  readonly installation: Installation | undefined;
}

const CHOOSE_HUB = "name an administrator's context for the hub with --context";

/** Enrolled credentials renew themselves, whether or not their source has `renew`. */
function rightsOfHub(config: Config): Permission[] {
  const clusters = config.clusters?.map((source) =>
    source.type === 'secrets' ? { renew: DEFAULT_RENEW, ...source } : source,
  );
  return hubPermissions({ ...config, clusters });
}

/** There is none to lend unless the configuration lists clusters, and reads something in a hub. */
export async function withHub<T>(request: Request, work: (hub?: Hub) => Promise<T>): Promise<T> {
  const { config, env, signal, isDryRun } = request;
  if (!config.clusters || rightsOfHub(config).length === 0) return work();
  const cluster = await loadHub(config, env);
  const api = cluster.connect({ requestTimeout: config.requestTimeout, signal });
  try {
    const installation = await recognise(api, request).catch((error: unknown) => {
      if (!(error instanceof KubeError || error instanceof UsageError)) throw error;
      const advice = error instanceof KubeError ? `; ${CHOOSE_HUB}` : '';
      throw new UsageError(`cannot use "${cluster.name}" as the hub: ${error.message}${advice}`);
    });
    const writer = { api: isDryRun ? dryRun()(api) : api, actions: [], isDryRun };
    return await work({ name: cluster.name, writer, installation });
  } finally {
    api.close();
  }
}

const secretsSources = ({ clusters = [] }: Config): SecretsSource[] =>
  clusters.filter((each) => each.type === 'secrets');

/**
 * Throws a `UsageError` where this does not look like the hub. kubectl's current context may be any
 * cluster, which would seem to have an empty fleet, and would get the credentials of all.
 */
async function recognise(api: KubeApi, request: Request): Promise<Installation | undefined> {
  const installation = await installationOf(api, request);
  const running = installation?.running;
  for (const { namespace, selector } of secretsSources(request.config)) {
    if (running && !secretsSources(running).some((each) => each.namespace === namespace))
      throw new UsageError(
        `its chart reads no clusters in the namespace ${namespace}; use the file that it runs, or run helm upgrade with this one first`,
      );
    if (installation) continue;
    const options = { namespace, labelSelector: selector, metadataOnly: true, firstOnly: true };
    if ((await api.list(SECRETS, options)).length > 0) continue;
    const isMeant = request.isHubNamed && (await installationsIn(api, 'standalone')).length === 0;
    if (!isMeant)
      throw new UsageError(
        `it has no enrolled cluster, and no chart of certrotor that lists clusters; install that first, or ${CHOOSE_HUB}`,
      );
    if (!(await api.get(NAMESPACES, { name: namespace })))
      throw new UsageError(`it has neither certrotor's chart nor the namespace ${namespace}`);
  }
  return installation;
}

async function installationOf(
  api: KubeApi,
  { hubAccount }: Request,
): Promise<Installation | undefined> {
  const [found, another] = (await installationsIn(api, 'hub')).filter(
    ({ subject }) => !hubAccount || idOf(subject) === idOf(hubAccount),
  );
  if (another)
    throw new UsageError('it has several releases of certrotor; choose with --hub-account');
  if (found) return withRunningConfig(api, found);
  if (!hubAccount) return undefined;
  if (await api.get(ACCOUNTS, hubAccount))
    return { subject: { kind: 'ServiceAccount', ...hubAccount } };
  throw new UsageError(`it has no service account ${idOf(hubAccount)}; check --hub-account`);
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

/** By the account, since one cluster may be the hub of several fleets. */
function roleName({ subject }: Installation): string {
  return `certrotor-hub-${digest(idOf(subject)).slice(0, 8)}`;
}

export function grantHub(hub: Hub, config: Config): Promise<Result> {
  const { writer, installation } = hub;
  return resultOf(hub, async () => {
    if (!installation) {
      const message = `No chart of certrotor is installed in the hub "${hub.name}", so no rights were granted there. Run this again once it is, or give --hub-account NAMESPACE/NAME.`;
      return { state: 'Unknown', reason: 'NotFound', message };
    }
    const { running = config } = installation;
    const name = roleName(installation);
    const warnings = await grant(
      writer,
      { name, ...installation, permissions: rightsOfHub(config), inUse: rightsOfHub(running) },
      await enrolledObjects(writer.api, name),
    );
    const [has, needs] = [running, config].map((each) => permissionsFor({ ...each, watch: true }));
    if (!isDeepStrictEqual(has, needs))
      warnings.push('Its chart runs another configuration. Run helm upgrade with this one.');
    const message = `The hub "${hub.name}" may read its sources.`;
    return enrolled(writer, message, warnings);
  });
}

export function revokeHub(hub: Hub): Promise<Result> {
  const { writer, installation } = hub;
  return resultOf(hub, async () => {
    if (installation)
      await remove(writer, await enrolledObjects(writer.api, roleName(installation)));
    const advice =
      ' If enroll was given --hub-account, run this again with it to remove its roles.';
    const message = `The fleet has no cluster left.${installation ? '' : advice}`;
    return { state: 'Skipped', reason: 'Unenrolled', message };
  });
}

async function resultOf({ writer }: Hub, work: () => Promise<Outcome>): Promise<Result> {
  const outcome = await work().catch(failureOf);
  return { cluster: FLEET, kind: 'Cluster', name: 'hub', ...outcome, actions: writer.actions };
}
