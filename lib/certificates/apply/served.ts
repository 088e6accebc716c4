import { STATES } from '../../job/result.js';
import { readContents } from '../plan/facts/layout.js';
import type { Snapshot } from '../plan/snapshot.js';
import type { CertificateSpec } from '../spec.js';
import type { Verdict } from '../plan/checks/verdict.js';
import { type CertificateRun, type Served, timeIn } from '../run.js';

/** Looks at the pods once for each leaf, and only in a run that was given a probe. */
export function proberFor(
  run: CertificateRun,
  spec: CertificateSpec,
): (snapshot: Snapshot) => Promise<Served | undefined> {
  const probe = spec.services.length > 0 ? run.probe : undefined;
  const seen = new Map<string, Served>();
  return async ({ secret, record, targets }) => {
    const [leaf] = probe ? readContents(secret, spec, record?.layout).chain : [];
    if (!probe || !leaf) return undefined;
    const served =
      seen.get(leaf.fingerprint) ?? (await probe({ spec, leaf, targets, now: timeIn(run).now }));
    seen.set(leaf.fingerprint, served);
    return served;
  };
}

/** The worse of the two leads, and both have their say. */
export function withServed(
  verdict: Verdict,
  served: Served | undefined,
): Omit<Verdict, 'state' | 'reason'> & Pick<Served | Verdict, 'state' | 'reason'> {
  if (!served) return verdict;
  const worse =
    served.state !== 'Healthy' && STATES.indexOf(served.state) < STATES.indexOf(verdict.state);
  return worse
    ? { ...verdict, ...served, message: `${served.message}\n${verdict.message}` }
    : { ...verdict, message: `${verdict.message}\n${served.message}` };
}
