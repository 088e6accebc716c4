import type { State } from '../../job/result.js';

export type HaltReason =
  | 'NamespaceMissing'
  | 'RecordTooNew'
  | 'RecordUnreadable'
  | 'AdmissionDeadlock'
  | 'Forbidden'
  | 'WriteRejected'
  | 'BadCertificateIssued'
  | 'NotSettled';

/** Ends the work on one certificate, with its verdict. */
export class Halt extends Error {
  override readonly name = 'Halt';

  constructor(
    readonly state: State,
    readonly reason: HaltReason,
    message: string,
  ) {
    super(message);
  }
}

export function namespaceMissing(namespace: string): Halt {
  return new Halt(
    'Skipped',
    'NamespaceMissing',
    `The namespace ${namespace} does not exist or is being deleted.`,
  );
}
