// The rights of all the jobs together, with nothing that another entry already covers.

import { sourceProvider } from '../clusters/sources/index.js';
import type { Config } from '../config/config.js';
import { hubPermissions as toStoreRenewed } from '../credentials/permissions.js';
import type { Job, JobItem } from '../job/job.js';
import { allow, type Permission, withoutCovered } from '../job/permission.js';
import type { JobConfig } from './job-config.js';
import { jobsFor } from './jobs.js';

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
