// The jobs of one cluster: which there are, what they need, and how they are run.
import { approvalsJob } from '../approvals/job.js';
import { bundleCleanupJob } from '../bundles/cleanup.js';
import { bundlesJob } from '../bundles/job.js';
import { propagator } from '../bundles/propagation.js';
import { certificatesJob } from '../certificates/job.js';
import { cleanupPermissions } from '../certificates/permissions.js';
import { certManagerSource } from '../certificates/sources/cert-manager/source.js';
import { discoverySource } from '../certificates/sources/discovered/source.js';
import { configuredSource, everywhere } from '../certificates/sources/source.js';
import { sourceProvider } from '../clusters/sources/index.js';
import type { Config } from '../config/config.js';
import { hubPermissions as toStoreRenewed } from '../credentials/permissions.js';
import { credentialsJob } from '../credentials/job.js';
import { statusOf } from '../job/failure.js';
import type { Interest, Job, JobItem } from '../job/job.js';
import { allow, type Permission, withoutCovered } from '../job/permission.js';
import { forCluster, GRANT_RIGHTS } from '../job/remedy.js';
import type { Result } from '../job/result.js';
import type { Run } from '../job/run.js';
import { type JobConfig, searchesOf } from './job-config.js';

/** Takes each certificate of a cluster through the planner, and judges each server. */
export function certificatesJobFor(config: JobConfig): Job {
  const { certificates, discovery, certManager, trustBundles = [], live = true } = config;
  return certificatesJob({
    sources: [
      ...certificates.map(configuredSource),
      ...(certManager ? [certManagerSource(certManager)] : []),
      ...(discovery ? [discoverySource(discovery)] : []),
    ],
    bundleSecrets: trustBundles.flatMap(({ target }) =>
      target.kind === 'Secret' ? target.name : [],
    ),
    syncBundles: propagator(trustBundles, certificates),
    live,
  });
}

/** In the order in which a cluster gets them. */
export function jobsFor(config: JobConfig): Job[] {
  const { certificates, trustBundles = [], csrApprovals = [] } = config;
  return [
    certificatesJobFor(config),
    // A rule may approve the very request that a certificate is waiting on.
    approvalsJob(csrApprovals),
    bundlesJob(trustBundles, certificates),
    credentialsJob,
    bundleCleanupJob(trustBundles),
  ];
}

export function interestsOf(config: JobConfig): Interest[] {
  return jobsFor(config).flatMap((job) => job.configured.flatMap((item) => job.watches(item)));
}

/** RBAC takes the name of a list or a watch from its metadata.name field selector. */
export function neededBy(job: Job, items: readonly JobItem[], watch: boolean): Permission[] {
  const watched = watch ? items.flatMap((item) => job.watches(item)) : [];
  return [
    ...items.flatMap((item) => job.permissions(item)),
    ...watched.flatMap(({ resource, namespace, name, unwatched }) =>
      unwatched ? [] : allow(['list', 'watch'], resource, { namespace, name }),
    ),
  ];
}

export function permissionsFor(
  config: JobConfig & { readonly watch: boolean },
  extra: readonly Permission[] = [],
): Permission[] {
  const needed = jobsFor(config).flatMap((job) => neededBy(job, job.configured, config.watch));
  return withoutCovered([...needed, ...extra]);
}

/** All that `cleanup` and `release` need. */
export function cleanupPermissionsFor(config: JobConfig): Permission[] {
  return [
    ...config.certificates.flatMap(cleanupPermissions),
    ...searchesOf(config).flatMap(({ template }) => cleanupPermissions(template).map(everywhere)),
  ];
}

/** For the clusters' credentials, the bundles' sources and the issuers. */
export function hubPermissions(config: JobConfig & Pick<Config, 'clusters'>): Permission[] {
  const { clusters = [] } = config;
  return withoutCovered([
    ...clusters
      .flatMap((source) => sourceProvider(source.type).hubRights(source))
      .flatMap(({ verbs, resource, namespace }) => allow(verbs, resource, { namespace })),
    ...clusters.flatMap(toStoreRenewed),
    ...jobsFor(config).flatMap((job) =>
      job.configured.flatMap((item) => job.hubPermissions?.(item) ?? []),
    ),
  ]);
}

/** A job that must wait for other clusters, and the items that read from them. */
export interface Postponed {
  readonly job: Job;
  readonly readers: readonly JobItem[];
}

export interface Round {
  readonly results: Result[];
  readonly postponed: Postponed[];
}

/** The jobs of one cluster, one after another. It never rejects, and no job's failure stops the next. */
export async function runJobs(
  run: Run,
  jobs: readonly Job[],
  { mayPostpone = false } = {},
): Promise<Round> {
  const { name: cluster, unreadable } = run.cluster;
  if (unreadable) {
    const about = { cluster, kind: 'Cluster', name: cluster } as const;
    return { results: [{ ...about, ...statusOf(unreadable), actions: [] }], postponed: [] };
  }

  const results: Result[] = [];
  const postponed: Postponed[] = [];
  for (const job of jobs) {
    let items: readonly JobItem[] = [job.about];
    try {
      await run.withNewDeadline(async (own) => {
        items = await job.items(own);
        const readers = mayPostpone ? items.filter((item) => job.readsFrom?.(item)) : [];
        if (readers.length > 0) postponed.push({ job, readers });
        else if (items.length > 0) results.push(...(await job.reconcile(own, items)));
      });
    } catch (error) {
      const failure = { cluster, kind: job.about.kind, ...statusOf(error), actions: [] };
      results.push(...items.map(({ name }) => ({ ...failure, name })));
    }
  }
  // A status is a dry run too, but it is not asked what would be written.
  const shown = run.mode === 'status' ? results.map((each) => ({ ...each, actions: [] })) : results;
  const told = withRefusedCredential(shown, run).map(withMissingRight);
  return {
    results: told.map((each) => forCluster(each, run.cluster, run.sweep.fleet.env)),
    postponed,
  };
}

/** A credential is judged by its dates, which say nothing of an account that was deleted. */
function withRefusedCredential(results: readonly Result[], { cluster }: Run): readonly Result[] {
  const refusal = results.find(({ reason }) => reason === 'Unauthorized');
  if (!refusal) return results;
  const { state, reason } = refusal;
  const message = cluster.enrollment ? `${refusal.message}\n${GRANT_RIGHTS}` : refusal.message;
  return results.map((each) =>
    each.reason === 'CredentialValid' ? { ...each, state, reason, message } : each,
  );
}

/** A cluster that refuses us one thing has answered. That thing fails, and not the cluster. */
function withMissingRight(result: Result): Result {
  if (result.state !== 'Unreachable' || result.reason !== 'Forbidden') return result;
  const message = `${result.message}\n${GRANT_RIGHTS}`;
  // What a search could not list is unknown, and what it found before must not be forgotten.
  return { ...result, message, state: result.discovered ? result.state : 'Broken' };
}
