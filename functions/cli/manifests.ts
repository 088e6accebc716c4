import { withKubectlFlags } from '../../lib/clusters/sources/current-context.js';
import type { Config } from '../../lib/config/config.js';
import { memberPermissions } from '../../lib/credentials/permissions.js';
import type { Subject } from '../../lib/job/permission.js';
import { certManagerCrds } from '../../lib/manifests/cert-manager-crds.js';
import { sourceManifests } from '../../lib/manifests/knative-sources.js';
import { type Manifest, toJsonList, toYaml } from '../../lib/manifests/manifest.js';
import { rbacManifests } from '../../lib/manifests/rbac.js';
import { readSecret, sinkAddress } from '../../lib/service/cloudevents/tokens.js';
import { everyItem } from '../../lib/sweep/job-config.js';
import { cleanupPermissionsFor, hubPermissions, permissionsFor } from '../../lib/sweep/jobs.js';
import { UsageError } from '../../lib/util/errors.js';
import type { Labels } from '../../lib/util/selector.js';
import { listOf, printable } from '../../lib/util/words.js';
import { findConfig } from '../find-config.js';
import type { CommonFlags, Host } from './command.js';
import { fittedTo } from './manifests-namespaces.js';
import { scopeOf } from './manifests-scope.js';

export interface ManifestFlags {
  readonly name: string;
  readonly namespace: string;
  readonly user?: readonly string[];
  readonly group?: readonly string[];
  readonly watch?: boolean;
  readonly live?: boolean;
  readonly cleanup?: boolean;
  readonly sink?: string;
  readonly secretEvents: boolean;
  readonly labels?: Labels;
  readonly createNamespaces?: boolean;
}

const REACH =
  'can read, create and change every Secret in the cluster, keys and tokens included, and change every webhook, CRD and APIService; guard this credential as you would a cluster-admin';

export async function printManifests(
  flags: CommonFlags & ManifestFlags,
  host: Host,
): Promise<void> {
  const { name, namespace, secretEvents, watch = true } = flags;
  const { globs = [], selector } = flags.selection;
  const cluster = oneCluster(globs);
  const config = await findConfig(host.env, flags.config);
  const { labels, selection } = flags;
  if (labels && (cluster === undefined || selector))
    throw new UsageError(
      '--labels are those of one cluster; give --cluster NAME, and no --selector',
    );
  const { jobConfig, sources } = await scopeOf(config, {
    selection,
    cluster,
    labels,
    env: host.env,
    note: (message) => note(host, message),
  });
  const subjects = subjectsOf(flags);
  const toRenew = sources.flatMap((source) =>
    subjects.flatMap((subject) => memberPermissions(source, subject)),
  );
  if (everyItem(jobConfig).length + toRenew.length === 0) {
    const asked = cluster ?? selector?.text;
    throw new UsageError(
      asked === undefined
        ? 'the configuration has no certificate or trust bundle, and approves and renews nothing'
        : `"${asked}" has no certificate or trust bundle, and nothing to approve or renew; check its labels and each clusterSelector`,
    );
  }
  const { discovery, certManager, trustBundles = [] } = jobConfig;
  if (certManager) note(host, `certManager ${REACH}`);
  if (discovery?.template.mode === 'manage') note(host, `discovery ${REACH}`);
  for (const { name } of trustBundles.filter(({ target }) => target.kind === 'Secret')) {
    note(
      host,
      `the trust bundle "${name}" needs to create Secrets in every namespace, which is enough to get any service account's token; a configMap target needs no such right`,
    );
  }

  const extra = [...toRenew, ...(flags.cleanup !== false ? cleanupPermissionsFor(jobConfig) : [])];
  const permissions = permissionsFor(
    { ...jobConfig, watch, live: flags.live ?? jobConfig.live },
    extra,
  );
  const forwarded = permissions.filter(({ resource }) => resource === 'pods/portforward');
  if (forwarded.length > 0) {
    const where = forwarded.map(({ namespace }) => namespace ?? 'the cluster');
    note(
      host,
      `this allows connecting to any port of any pod in ${listOf(where)}, to see what is served; live: false needs no such right`,
    );
  }
  const signers = permissions.flatMap(({ verb, name }) => (verb === 'approve' ? (name ?? []) : []));
  if (signers.length > 0)
    note(
      host,
      `this allows approving any request for ${signers.join(', ')}, whatever the configuration says`,
    );
  const manifests = rbacManifests(name, subjects, permissions);
  if (flags.sink !== undefined) {
    if (cluster === undefined)
      throw new UsageError('--sink needs --cluster NAME, since each event names its cluster');
    const sink = await sinkFor(flags.sink, cluster, config, host);
    manifests.push(...sourceManifests(jobConfig, { name, namespace, cluster, sink, secretEvents }));
  }
  await print(manifests, config, flags, host);
}

export function printCertManagerCrds({ output }: CommonFlags, host: Host, apply: string): void {
  note(
    host,
    `pipe this to "${apply}", which stops at a conflict where cert-manager has its own CRDs; do not force that`,
  );
  host.stdout.write((output === 'json' ? toJsonList : toYaml)(certManagerCrds()));
}

/** The roles have a name of their own, since the hub may be a member too. */
export async function printHubManifests(
  flags: CommonFlags & ManifestFlags,
  host: Host,
): Promise<void> {
  if (flags.selection.globs ?? flags.selection.selector)
    throw new UsageError('--hub is for the hub alone; remove --cluster and --selector');
  const config = await findConfig(host.env, flags.config, { mayLackWork: true });
  const permissions = hubPermissions(config);
  if (permissions.length === 0)
    throw new UsageError(
      "no source reads the hub; only secrets, argocd, clusterProfiles and clusterApi do, an issuer's caSecret, and sources of CAs from the hub",
    );
  const namespaces = new Set(
    permissions.flatMap(({ resource, namespace, name }) =>
      name || resource !== 'secrets' ? [] : namespace,
    ),
  );
  if (namespaces.size > 0)
    note(host, `this allows reading every Secret in ${[...namespaces].join(', ')}`);
  const written = permissions.flatMap(({ verb, namespace }) =>
    verb === 'patch' ? (namespace ?? []) : [],
  );
  if (written.length > 0)
    note(host, `renewal allows changing every Secret in ${written.join(', ')}`);
  const manifests = rbacManifests(`${flags.name}-hub`, subjectsOf(flags), permissions);
  await print(manifests, config, flags, host);
}

async function print(
  all: readonly Manifest[],
  { requestTimeout }: Config,
  { kubeconfig, context, createNamespaces: create = false, output }: CommonFlags & ManifestFlags,
  host: Host,
): Promise<void> {
  const { signal, stdout } = host;
  const env = withKubectlFlags(host.env, { kubeconfig, context });
  const { manifests, missing } =
    (kubeconfig ?? context) === undefined
      ? { manifests: all, missing: [] }
      : await fittedTo({ create, env, requestTimeout, signal }, all);
  for (const name of missing)
    note(
      host,
      create
        ? `created the namespace ${name}, which is no part of this output`
        : `left out the namespace ${name}, which does not exist; run this again once it does, or add --create-namespaces`,
    );
  stdout.write((output === 'json' ? toJsonList : toYaml)(manifests));
}

function note({ stderr }: Host, message: string): void {
  stderr.write(`note: ${printable(message)}\n`);
}

function oneCluster(names: readonly string[]): string | undefined {
  if (names.length <= 1 && !names.some((name) => /[*?]/.test(name))) return names[0];
  throw new UsageError('manifests are for one cluster; give --cluster one name, with no * or ?');
}

function subjectsOf({ name, namespace, user = [], group = [] }: ManifestFlags): Subject[] {
  const named = [
    ...user.map((name): Subject => ({ kind: 'User', name })),
    ...group.map((name): Subject => ({ kind: 'Group', name })),
  ];
  return named.length > 0 ? named : [{ kind: 'ServiceAccount', name, namespace }];
}

/** The address is never quoted in a message, since it may hold a token already. */
async function sinkFor(base: string, cluster: string, config: Config, host: Host): Promise<string> {
  if (!URL.canParse(base) || !/^https?:$/.test(new URL(base).protocol))
    throw new UsageError('--sink must be a URL that starts with http:// or https://');
  const key = config.events?.auth.clusterTokenKey;
  if (!key) {
    note(host, 'events.auth.clusterTokenKey is not set, so the sink address has no token');
    return base;
  }
  const address = sinkAddress(base, cluster, await readSecret(key, host.env));
  note(host, `the sink address holds the token of "${cluster}"; keep this output out of Git`);
  if (address.startsWith('http:')) note(host, 'over http://, that token travels unencrypted');
  return address;
}
