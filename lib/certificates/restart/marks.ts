// A restart is one write: two annotations on the pod template. They say which leaf it was for and
// when it began, so whichever run comes next neither loses it nor repeats it.
import { MAX_LABEL } from '../../kube/names.js';
import { RESTARTED_AT } from '../../servers/pods.js';
import type { Workload } from '../../servers/workloads.js';
import { digest } from '../../util/values.js';
import type { CertificateSpec } from '../spec.js';
import type { Goal } from './lag.js';

/** One for each certificate, since a pod may mount several. A found one's name has a slash. */
function leafKey({ name }: CertificateSpec): string {
  const plain = name.replaceAll('/', '_');
  return `restart.certrotor/${plain.length > MAX_LABEL ? digest(name).slice(0, MAX_LABEL) : plain}`;
}

/** NaN if certrotor has not restarted it. */
export function lastRestartOf({ spec }: Workload): number {
  return Date.parse(spec.template.metadata.annotations?.[RESTARTED_AT] ?? '');
}

export function isMarkedFor(workload: Workload, spec: CertificateSpec, { leaf }: Goal): boolean {
  return workload.spec.template.metadata.annotations?.[leafKey(spec)] === leaf.fingerprint;
}

/** When it was restarted for this leaf, if it was. One for another certificate will do, if it came later. */
export function restartFor(
  workload: Workload,
  spec: CertificateSpec,
  goal: Goal,
  now: number,
): number | undefined {
  const { since, record } = goal;
  const at = lastRestartOf(workload);
  const replacedAt = record.pastLeaves?.at(-1)?.replacedAt;
  if (!isMarkedFor(workload, spec, goal))
    return at > (replacedAt ?? Infinity) && at <= now ? at : undefined;
  // The Secret may have gone back to a leaf that it had before.
  if (at < since && replacedAt !== undefined) return undefined;
  // Release 0.1.0 wrote no time.
  return at || since;
}

/** The annotations that its pod template gets. */
export function markedFor(
  workload: Workload,
  spec: CertificateSpec,
  { leaf, record }: Goal,
  now: number,
): Record<string, string> {
  const at = Math.max(now, record.pastLeaves?.at(-1)?.replacedAt ?? 0);
  return {
    ...workload.spec.template.metadata.annotations,
    [leafKey(spec)]: leaf.fingerprint,
    [RESTARTED_AT]: new Date(at).toISOString(),
  };
}
