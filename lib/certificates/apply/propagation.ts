import type { BundlePropagation, Snapshot } from '../plan/snapshot.js';
import type { CertificateSpec } from '../spec.js';
import type { CertificateRun } from '../run.js';

/** Brings a staged CA to the trust bundles, once in a run. */
export function propagationFor(
  run: CertificateRun,
  spec: CertificateSpec,
): (snapshot: Snapshot) => Promise<BundlePropagation | undefined> {
  const asked = new Map<string, BundlePropagation & { since: number | undefined }>();
  return async ({ record, secret }) => {
    const staged = record?.staged;
    if (!staged || secret?.paused || spec.mode === 'monitor') return undefined;
    const { fingerprint } = staged.certificate;
    const since = staged.held?.since;
    const first = asked.get(fingerprint) ?? {
      since,
      ...(await run.syncBundles(run, spec.name, staged.certificate)),
    };
    asked.set(fingerprint, first);
    // Drift counts until the wait has been started again.
    return { ...first, drifted: first.drifted && since === first.since };
  };
}
