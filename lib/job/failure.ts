import { KubeError } from '../kube/errors.js';
import { redact } from '../kube/redact.js';
import { BUG, messageOf } from '../util/errors.js';
import { REASONS, type ResultReason, type State } from './reasons.js';
import type { Status } from './result.js';

/** Ends the work on one item, with its result. The message is shown as it is, so it quotes no input. */
export class ReconcileError extends Error {
  override readonly name = 'ReconcileError';

  constructor(
    readonly reason: ResultReason,
    message: string,
    readonly state: State = REASONS[reason].state,
  ) {
    super(message);
  }
}

/**
 * What any error comes to in a result. `confidential` is for work on credentials: a parser's error
 * may quote a token, which has no shape that redaction could recognise.
 */
export function statusOf(error: unknown, { confidential = false } = {}): Status {
  if (error instanceof ReconcileError)
    return { state: error.state, reason: error.reason, message: error.message };
  if (error instanceof KubeError)
    return { state: 'Unreachable', reason: error.code, message: error.message };
  const message = confidential
    ? `an unexpected ${error instanceof Error ? error.name : 'fault'}`
    : `${BUG}: ${redact(messageOf(error))}`;
  return { state: 'Broken', reason: 'InternalError', message };
}

export function namespaceMissing(namespace: string): ReconcileError {
  const message = `The namespace ${namespace} does not exist or is being deleted.`;
  return new ReconcileError('NamespaceMissing', message);
}
