import type { Run } from '../../job/run.js';
import type { BundlePropagation, Snapshot } from '../plan/snapshot.js';
import type { CertificateSpec } from '../plan/spec.js';

/** Brings a staged CA to the trust bundles, once in a run. */
export function propagationFor(
  { syncBundles: carry }: Run,
  policy: CertificateSpec,
): (snapshot: Snapshot) => Promise<BundlePropagation | undefined> {
  const asked = new Map<string, { since: number | undefined; carriers: BundlePropagation }>();
  return async ({ record, secret }) => {
    const staged = record?.staged;
    if (!carry || !staged || secret?.paused || policy.mode === 'monitor') return undefined;
    const { fingerprint } = staged.certificate;
    const since = staged.held?.since;
    const first = asked.get(fingerprint) ?? {
      since,
      carriers: await carry(policy.name, staged.certificate),
    };
    asked.set(fingerprint, first);
    // Drift counts until the wait has been started again.
    return { ...first.carriers, drifted: first.carriers.drifted && since === first.since };
  };
}
