import { namespaceMissing, ReconcileError } from '../../../job/failure.js';
import { RECONCILE } from '../../../job/remedy.js';
import { KubeError } from '../../../kube/errors.js';
import type { Verdict } from '../../plan/checks/verdict.js';
import type { CertificateSpec } from '../../spec.js';
import type { Observation } from '../observe.js';
import { setFailurePolicy, wayOut } from './advice.js';
import { blockersIn, guardsIn } from './breaker.js';

interface Attempt {
  readonly spec: CertificateSpec;
  readonly observation: Observation;
  readonly verdict: Verdict;
}

/** Explains why a write to the Secret or the record was refused. */
export function explainRefusal(error: KubeError, attempt: Attempt): ReconcileError {
  const { spec, verdict } = attempt;
  if (error.code === 'NotFound' || error.detail === 'NamespaceGone')
    return namespaceMissing(spec.secret.namespace);
  const standing = `As it stands: ${verdict.state} (${verdict.reason}).`;
  return (
    deadlock(error, attempt) ??
    new ReconcileError(
      error.code === 'Forbidden' ? 'Forbidden' : 'WriteRejected',
      `${error.message.replace(/\.$/, '')}. ${standing}`,
      'Broken',
    )
  );
}

/** The webhook guards Secrets and fails closed, so it blocks the write that would mend it. */
function deadlock(
  error: KubeError,
  { spec, observation, verdict }: Attempt,
): ReconcileError | undefined {
  const guards = guardsIn(observation);
  const [blocker] = blockersIn(observation, error);
  // With a sound certificate and some other failure, the webhook is simply down.
  const ourFault =
    verdict.state === 'Broken' || verdict.notAfter === undefined || error.message.includes('x509');
  if (!blocker || !ourFault) return undefined;

  return new ReconcileError(
    'AdmissionDeadlock',
    [
      `The webhook ${blocker.webhook ?? ''} guards Secrets and fails closed, so its own certificate cannot be replaced (${verdict.reason}). ${wayOut(spec)}`,
      ...setFailurePolicy(guards, 'Ignore'),
      RECONCILE,
      'and, once its pods serve the new certificate:',
      ...setFailurePolicy(guards, 'Fail'),
    ].join('\n'),
  );
}
