import { approvalsJob } from '../approvals/job.js';
import { bundleCleanupJob } from '../bundles/cleanup.js';
import { bundlesJob } from '../bundles/job.js';
import { propagator } from '../bundles/propagation.js';
import { certManagerFinder } from '../certificates/sources/cert-manager/source.js';
import { discoveryFinder } from '../certificates/sources/discovered/source.js';
import { foundJob } from '../certificates/sources/source.js';
import { certificatesJob } from '../certificates/job.js';
import { credentialsJob } from '../credentials/job.js';
import type { Interest, Job } from '../job/job.js';
import { absenceJob } from '../inspect/verify.js';
import type { JobConfig } from './job-config.js';

/** In the order in which a cluster gets them. */
export function jobsFor(config: JobConfig): Job[] {
  const { certificates, discovery, certManager, trustBundles = [], csrApprovals = [] } = config;
  const syncBundles = propagator(trustBundles, certificates);
  const bundleSecrets = trustBundles.flatMap(({ target }) =>
    target.kind === 'Secret' ? target.name : [],
  );
  const finders = [
    ...(discovery ? [discoveryFinder(discovery)] : []),
    ...(certManager ? [certManagerFinder(certManager)] : []),
  ];
  return [
    certificatesJob(certificates, syncBundles),
    foundJob(finders, { certificates, bundleSecrets, syncBundles }),
    // A rule may approve the very request that a certificate is waiting on.
    approvalsJob(csrApprovals),
    bundlesJob(trustBundles, certificates),
    credentialsJob,
    absenceJob(trustBundles),
    bundleCleanupJob(trustBundles),
  ];
}

export function interestsOf(config: JobConfig): Interest[] {
  return jobsFor(config).flatMap((job) => job.configured.flatMap((item) => job.watches(item)));
}
