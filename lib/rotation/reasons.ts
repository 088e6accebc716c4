/** What is wrong with the leaf in the Secret. */
export type LeafFault =
  | 'CertificateMissing'
  | 'CertificateUnreadable'
  | 'Expired'
  | 'RetiredCA'
  | 'Untrusted'
  | 'CAExpired'
  | 'NoSubjectAltName'
  | 'NotYetValid'
  | 'KeyMismatch'
  | 'WrongUsage'
  | 'NameMissing';

/** Why a valid leaf is to be replaced. */
export type RenewalCause =
  | 'RenewalDue'
  | 'CARenewalDue'
  | 'AlgorithmChanged'
  | 'ConstraintsChanged'
  | 'IssuerChanged'
  | 'UsageMissing'
  | 'RotationRequested';

/** Why the switch to a staged CA cannot be made. */
export type Hold =
  'TargetUnwritable' | 'DiscoveryIncomplete' | 'UnlistedTarget' | 'BundleNotSynced' | 'Conflict';

/** Why the Secret cannot be renewed at all. */
export type Obstacle = 'SecretImmutable' | 'IncompatibleSettings' | 'IssuerUnavailable';

/** What a write does. */
export type StepReason =
  | 'TrustRepaired'
  | 'TrustPublished'
  | 'TrustRemoved'
  | 'CAEntryUpdated'
  | 'Adopted'
  | 'CAStaged'
  | 'CASwitched'
  | 'CARetired'
  | 'LeafIssued'
  | 'CertificateOrdered'
  | 'SignatureRequested'
  | 'Restarted'
  | 'RotationRequested'
  | 'RecordUpdated';

export type VerdictReason =
  | LeafFault
  | RenewalCause
  | Hold
  | Obstacle
  | 'Valid'
  | 'NoTargets'
  | 'CABundleMismatch'
  | 'TrustOutOfSync'
  | 'AwaitingPropagation'
  | 'RolloutDeferred'
  | 'RestartPending'
  | 'RestartFailed'
  | 'ManagedElsewhere'
  | 'AwaitingSignature'
  | 'RequestDenied'
  | 'RequestFailed'
  | 'BadCertificateIssued'
  | 'IssuerExpiring'
  | 'RetireRefused'
  | 'Paused';

export interface Finding<Reason> {
  readonly reason: Reason;
  readonly message: string;
}
