import type { TrustBundle } from '../bundles/spec.js';
import type { Cluster } from '../clusters/cluster.js';
import type { Visit } from '../clusters/session.js';
import type { IssuerReader } from '../issuers/index.js';
import { statusOf } from '../job/failure.js';
import type { Result } from '../job/result.js';
import type { SweepOptions } from '../sweep/sweep.js';
import { createLocks, type Locks } from '../util/async.js';
import { matchesSelector, type Selector } from '../util/selector.js';
import { cleanUp } from './apply/cleanup.js';
import { reconcileCertificates } from './apply/reconcile.js';
import type { CertificateSpec } from './plan/spec.js';
import type { SyncBundles } from './run.js';

/** A cluster stays the same object while it is listed as before, so every trigger finds the same locks. */
const locks = new WeakMap<Cluster, Locks>();

function locksOf(cluster: Cluster): Locks {
  const own = locks.get(cluster) ?? createLocks();
  locks.set(cluster, own);
  return own;
}

export function certificatesFor(
  { labels }: Cluster,
  { config, focus, starting }: SweepOptions,
): CertificateSpec[] {
  const inFocus = ({ name }: CertificateSpec): boolean =>
    !focus || focus.kind === 'target' || (focus.kind === 'certificate' && focus.name === name);
  return config.certificates.filter(
    (policy) =>
      inFocus(policy) &&
      (starting?.has(policy.name) ?? true) &&
      matchesSelector(policy.clusterSelector, labels),
  );
}

/** One visit to a cluster for its certificates. It never rejects. */
export function certificatesJob(
  cluster: Cluster,
  policies: readonly CertificateSpec[],
  options: SweepOptions & {
    readonly visit: Visit;
    readonly carry: SyncBundles;
    readonly readIssuer: IssuerReader;
  },
): () => Promise<Result[]> {
  const { config, clock, mode, intent, focus, live, cleanup, starting, visit, carry, readIssuer } =
    options;
  const deferring = config.rollout !== undefined && mode !== 'status' && !starting;
  const probing = live ?? (intent?.kind === 'retire' && !intent.force);

  return async () => {
    try {
      const results = await visit(cluster, async (api) => {
        const probe = probing ? (await import('./live/probe.js')).probeThrough(api) : undefined;
        const run = {
          cluster: cluster.name,
          api,
          clock,
          mode,
          intent,
          focus,
          deferring,
          probe,
          neighbours: config.certificates.filter(({ clusterSelector }) =>
            matchesSelector(clusterSelector, cluster.labels),
          ),
          locks: locksOf(cluster),
          syncBundles: carry,
          issuerOf: (policy: CertificateSpec) => readIssuer(policy, cluster.name, api),
        };
        return (cleanup ? cleanUp : reconcileCertificates)(run, policies);
      });
      // A sweep with no focus comes to the bundles anyway. Here they must not keep a retired CA.
      const changed =
        (focus ?? starting) && mode === 'apply' && !cleanup
          ? results.filter(({ actions }) => actions.length > 0)
          : [];
      await Promise.all(changed.map(({ name }) => carry(name)));
      return results;
    } catch (error) {
      return policies.map(({ name }) => ({
        cluster: cluster.name,
        kind: 'Certificate',
        name,
        ...statusOf(error),
        actions: [],
      }));
    }
  };
}

export type CertificateConfig = CertificateSpec & {
  readonly clusterSelector?: Selector;
  /** `issuer.caBundle`, which is read as a trust bundle is but written nowhere. */
  readonly issuerBundle?: TrustBundle;
};
