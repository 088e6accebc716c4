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

/** Why a write is held back. */
export type Hold =
  | 'CallerWouldFail'
  | 'TargetUnwritable'
  | 'DiscoveryIncomplete'
  | 'UnlistedTarget'
  | 'BundleNotSynced'
  | 'WrongKeys'
  | 'Conflict';

/** How the configuration and the cluster disagree. */
export type Misconfiguration = 'WrongService' | 'WrongSecret' | 'WrongKeys' | 'SecretHoldsCA';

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
  | Misconfiguration
  | Obstacle
  | 'Valid'
  | 'NoTargets'
  | 'NotInstalled'
  | 'ServiceMissing'
  | 'HostNotCovered'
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
