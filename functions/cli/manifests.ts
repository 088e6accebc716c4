import { everywhere } from '../../lib/certificates/found/rights.js';
import { cleanupPermissions, livePermissions } from '../../lib/certificates/permissions.js';
import type { CertificateSpec } from '../../lib/certificates/plan/spec.js';
import { loadClusters } from '../../lib/clusters/load.js';
import { selectClusters, type Selection } from '../../lib/clusters/selection.js';
import type { ClusterSource } from '../../lib/clusters/settings.js';
import type { Config } from '../../lib/config/config.js';
import { memberPermissions } from '../../lib/credentials/permissions.js';
import type { Permission, Subject } from '../../lib/job/permission.js';
import { certManagerCrds } from '../../lib/manifests/cert-manager-crds.js';
import { toJsonList, toYaml } from '../../lib/manifests/manifest.js';
import { rbacManifests } from '../../lib/manifests/rbac.js';
import { sourceManifests } from '../../lib/manifests/sources.js';
import { readSecret, sinkAddress } from '../../lib/service/cloudevents/tokens.js';
import {
  findersOf,
  everyItem,
  type JobConfig,
  jobConfigFor,
  jobConfigIn,
} from '../../lib/sweep/job-config.js';
import { hubPermissions, permissionsFor } from '../../lib/sweep/permissions.js';
import { UsageError } from '../../lib/util/errors.js';
import { globMatcher } from '../../lib/util/glob.js';
import type { Labels } from '../../lib/util/selector.js';
import { printable } from '../../lib/util/words.js';
import { findConfig } from '../find-config.js';
import type { CommonFlags, Host } from './command.js';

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
}

const REACH = {
  monitor:
    'can read every Secret in the cluster, keys and tokens included, since RBAC cannot name what has yet to be found; it can write nothing',
  manage:
    'can read, create and change every Secret in the cluster, keys and tokens included, and change every webhook, CRD and APIService; guard this credential as you would a cluster-admin',
};

export async function printManifests(
  flags: CommonFlags & ManifestFlags,
  host: Host,
): Promise<void> {
  const { name, namespace, secretEvents, watch = false } = flags;
  const { globs = [], selector } = flags.selection;
  const cluster = oneCluster(globs);
  const config = await findConfig(host.env, flags.config);
  const { jobConfig, sources } = selector
    ? await jobConfigOfAll(config, flags.selection, host)
    : await chooseJobConfig(config, cluster, host);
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
  const { certificates, discovery, certManager, trustBundles = [] } = jobConfig;
  if (certManager) note(host, `certManager ${REACH.manage}`);
  if (discovery) note(host, `discovery ${REACH[discovery.template.mode]}`);
  for (const { name } of trustBundles.filter(({ target }) => target.kind === 'Secret')) {
    note(
      host,
      `the trust bundle "${name}" needs to create Secrets in every namespace, which is enough to get any service account's token; a configMap target needs no such right`,
    );
  }

  const askedFor = (spec: CertificateSpec): Permission[] => [
    ...(flags.live ? livePermissions(spec) : []),
    ...(flags.cleanup ? cleanupPermissions(spec) : []),
  ];
  const extra = [
    ...toRenew,
    ...certificates.flatMap(askedFor),
    ...findersOf(jobConfig).flatMap(({ template }) => askedFor(template).map(everywhere)),
  ];
  const permissions = permissionsFor({ ...jobConfig, watch }, extra);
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
  host.stdout.write(flags.output === 'json' ? toJsonList(manifests) : toYaml(manifests));
}

export function printCertManagerCrds({ output }: CommonFlags, { stdout }: Host): void {
  stdout.write((output === 'json' ? toJsonList : toYaml)(certManagerCrds()));
}

/** The roles have a name of their own, since the hub may be a member too. */
export async function printHubManifests(
  flags: CommonFlags & ManifestFlags,
  host: Host,
): Promise<void> {
  if (flags.selection.globs ?? flags.selection.selector)
    throw new UsageError('--hub is for the hub alone; remove --cluster and --selector');
  const permissions = hubPermissions(await findConfig(host.env, flags.config));
  if (permissions.length === 0)
    throw new UsageError(
      "no source reads the hub; only secrets, argocd and clusterApi do, an issuer's caSecret, and sources of CAs from the hub",
    );
  const namespaces = new Set(permissions.flatMap(({ namespace, name }) => (name ? [] : namespace)));
  if (namespaces.size > 0)
    note(host, `this allows reading every Secret in ${[...namespaces].join(', ')}`);
  const written = permissions.flatMap(({ verb, namespace }) =>
    verb === 'patch' ? (namespace ?? []) : [],
  );
  if (written.length > 0)
    note(host, `renewal allows changing every Secret in ${written.join(', ')}`);
  const manifests = rbacManifests(`${flags.name}-hub`, subjectsOf(flags), permissions);
  host.stdout.write(flags.output === 'json' ? toJsonList(manifests) : toYaml(manifests));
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

interface Scope {
  readonly jobConfig: JobConfig;
  readonly sources: readonly ClusterSource[];
}

/** One set of roles that will do for each of the selected clusters. */
async function jobConfigOfAll(config: Config, selection: Selection, host: Host): Promise<Scope> {
  const chosen = selectClusters(await loadClusters(config, host.env), selection);
  // The roles might lack what a cluster of that source needs.
  for (const { unreadable } of chosen) if (unreadable) throw unreadable;
  return {
    jobConfig: jobConfigFor(config, ...chosen.map(({ labels }) => labels)),
    sources: config.clusters?.filter((_, at) => chosen.some(({ origin }) => origin === at)) ?? [],
  };
}

async function chooseJobConfig(
  config: Config,
  cluster: string | undefined,
  host: Host,
): Promise<Scope> {
  if (cluster !== undefined) {
    const places = await possiblePlaces(config, cluster, host);
    const labels = places.map((place) => place.labels);
    return {
      jobConfig: jobConfigIn(config, cluster, labels),
      sources: places.flatMap(({ source }) => source ?? []),
    };
  }
  if (everyItem(config).some(({ clusterSelector }) => clusterSelector))
    note(
      host,
      'this covers every certificate and trust bundle; add --cluster NAME to apply clusterSelector',
    );
  return { jobConfig: config, sources: config.clusters ?? [] };
}

/** A cluster's kubeconfig is usually made from these very manifests, so it may not exist yet. */
async function possiblePlaces(
  { clusters, hub, requestTimeout }: Config,
  cluster: string,
  host: Host,
): Promise<{ labels: Labels; source?: ClusterSource }[]> {
  if (!clusters) return [{ labels: {} }];
  const bySource = await Promise.all(
    clusters.map((source) =>
      loadClusters({ clusters: [source], hub, requestTimeout }, host.env).catch(
        (error: unknown) => {
          if (error instanceof UsageError) return [];
          throw error;
        },
      ),
    ),
  );
  const known = bySource.flatMap((found, index) =>
    found.flatMap(({ name, labels }) =>
      name === cluster ? { labels, source: clusters[index] } : [],
    ),
  );
  if (known.length > 0) return known;
  for (const { unreadable } of bySource.flat()) if (unreadable) note(host, unreadable.message);
  note(host, `no kubeconfig has a context "${cluster}" yet; going by the sources' labels`);
  return clusters
    .filter(
      (source) =>
        source.type !== 'kubeconfig' ||
        source.contexts.length === 0 ||
        globMatcher(source.contexts)(cluster),
    )
    .map((source) => ({ labels: source.labels, source }));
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
