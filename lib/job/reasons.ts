/** Worst first. */
export const STATES = [
  'Broken',
  'Unreachable',
  'Due',
  'Rotating',
  'Unknown',
  'Skipped',
  'Healthy',
] as const;
export type State = (typeof STATES)[number];

const CSR = ['CertificateSigningRequest'] as const;
const ISSUERS = ['Issuer', 'ClusterIssuer'] as const;
const ANY = ['Certificate', ...ISSUERS, 'TrustBundle', ...CSR, 'Credential', 'Cluster'] as const;
export type Kind = (typeof ANY)[number];

type Group = 'renewal' | 'leaf' | 'misconfiguration' | 'hold' | 'obstacle' | 'refusal';

export interface ReasonEntry {
  /** The kinds of result that can have it, and whether an action can. */
  readonly of: readonly (Kind | 'Action')[];
  /** The usual state of such a result. */
  readonly state?: State;
  readonly group?: Group;
  readonly meaning: string;
}

/** Every reason code. Scripts and alerts match on them, so none is ever renamed. */
// prettier-ignore
export const REASONS = {
  // Certificates that need nothing.
  Valid: { of: ['Certificate', ...ISSUERS], state: 'Healthy', meaning: 'Calls arrive, and every ready pod serves a certificate that every caller accepts' },
  NoTargets: { of: ['Certificate'], state: 'Healthy', meaning: 'A Secret made ahead of its webhooks, under `awaitInstall: false`. Any other that nothing calls is `Skipped`, and kept valid' },
  ManagedElsewhere: { of: ['Certificate'], state: 'Healthy', meaning: 'Something else renews it. `Broken` if asked to rotate or retire' },
  Paused: { of: ['Certificate'], state: 'Skipped', meaning: 'The Secret has `certrotor/paused`. Any fault is still reported. `Broken` if asked to rotate or retire' },
  NotInstalled: { of: ['Certificate'], state: 'Skipped', meaning: 'The Service does not exist, or nothing calls it and its Secret is gone' },
  NamespaceMissing: { of: ['Certificate'], state: 'Skipped', meaning: 'The namespace does not exist, or is being deleted' },

  // Why a valid leaf is to be replaced.
  RenewalDue: { of: ['Certificate'], state: 'Due', group: 'renewal', meaning: 'The leaf has reached its time for renewal' },
  CARenewalDue: { of: ['Certificate'], state: 'Due', group: 'renewal', meaning: 'The CA has reached its time for renewal' },
  AlgorithmChanged: { of: ['Certificate'], state: 'Due', group: 'renewal', meaning: 'The key is not of the configured algorithm' },
  ConstraintsChanged: { of: ['Certificate'], state: 'Due', group: 'renewal', meaning: "The CA's name constraints are not as configured" },
  DurationChanged: { of: ['Certificate'], state: 'Due', group: 'renewal', meaning: 'The leaf lasts longer than `duration` now allows' },
  IssuerChanged: { of: ['Certificate'], state: 'Due', group: 'renewal', meaning: 'The leaf was not ordered from the present issuer' },
  SpecChanged: { of: ['Certificate'], state: 'Due', group: 'renewal', meaning: 'The leaf is not what its cert-manager Certificate asks for' },
  ChainUncertain: { of: ['Certificate'], state: 'Unknown', group: 'renewal', meaning: 'Its chain is one on which versions of Go differ. `Due` where certrotor manages it' },
  UsageMissing: { of: ['Certificate'], state: 'Due', group: 'renewal', meaning: 'The leaf lacks one of `usages`' },
  RotationRequested: { of: ['Certificate', 'Action'], state: 'Due', group: 'renewal', meaning: 'A new leaf or CA was asked for. The write notes that, so that any later run can finish it' },

  // Work that is under way, or waits.
  TrustOutOfSync: { of: ['Certificate'], state: 'Due', meaning: 'The certificate verifies, but the caBundles differ' },
  IssuerExpiring: { of: ['Certificate'], state: 'Due', meaning: "The leaf is due, and the issuer's CA ends when it does" },
  AppliedFromGit: { of: ['Certificate'], state: 'Due', group: 'hold', meaning: 'A sync from Git would undo the rotation, which waits until it is urgent. `Broken` if asked to rotate' },
  RolloutDeferred: { of: ['Certificate'], state: 'Due', meaning: 'The rotation waits for its turn, an earlier wave, a window or the end of a freeze' },
  RolloutHalted: { of: ['Certificate'], state: 'Due', meaning: 'It is broken in another cluster after its rotation, or an earlier wave is broken or unreachable. `Broken` under `rotate --waves`' },
  AwaitingPropagation: { of: ['Certificate'], state: 'Rotating', meaning: "A new CA is staged, or an installer has deleted its hook's Secret, and `propagationDelay` has not passed" },
  AwaitingSignature: { of: ['Certificate'], state: 'Rotating', meaning: 'The signing request is pending. `Broken` if the present leaf fails' },
  AwaitingReload: { of: ['Certificate'], state: 'Rotating', meaning: 'A pod serves an earlier leaf, and may yet load the new one by itself' },
  RestartPending: { of: ['Certificate'], state: 'Rotating', meaning: 'A workload is being restarted for the new leaf, or is next. `Due` if one under `restart` is held' },

  // What is wrong with the leaf in the Secret.
  CertificateMissing: { of: ['Certificate'], state: 'Broken', group: 'leaf', meaning: 'The Secret is missing, or holds no certificate' },
  CertificateUnreadable: { of: ['Certificate'], state: 'Broken', group: 'leaf', meaning: 'The entry is not a PEM certificate' },
  Expired: { of: ['Certificate'], state: 'Broken', group: 'leaf', meaning: 'The leaf has expired' },
  CAExpired: { of: ['Certificate'], state: 'Broken', group: 'leaf', meaning: 'Its CA has expired, or is not valid yet' },
  NotYetValid: { of: ['Certificate', ...ISSUERS], state: 'Broken', group: 'leaf', meaning: "Its validity has not begun, by the cluster's clock" },
  RetiredCA: { of: ['Certificate'], state: 'Broken', group: 'leaf', meaning: 'It is from a CA that was retired, as after a restore from backup' },
  Untrusted: { of: ['Certificate'], state: 'Broken', group: 'leaf', meaning: 'It is from no CA that the targets are known to trust' },
  NoSubjectAltName: { of: ['Certificate'], state: 'Broken', group: 'leaf', meaning: 'It has only a common name, which API servers refuse' },
  NameMissing: { of: ['Certificate'], state: 'Broken', group: 'leaf', meaning: 'It lacks a name that it needs' },
  KeyMismatch: { of: ['Certificate'], state: 'Broken', group: 'leaf', meaning: "The Secret's key is not the certificate's" },
  WrongUsage: { of: ['Certificate'], state: 'Broken', group: 'leaf', meaning: 'It may not be used as configured' },

  // How the configuration and the cluster disagree.
  WrongService: { of: ['Certificate'], state: 'Broken', group: 'misconfiguration', meaning: 'The Secret serves another Service. Nothing is written' },
  WrongSecret: { of: ['Certificate'], state: 'Broken', group: 'misconfiguration', meaning: 'Its certificate is for other names, or the server has its own from elsewhere. Nothing is written' },
  WrongKeys: { of: ['Certificate'], state: 'Broken', group: 'misconfiguration', meaning: 'The pair is in other entries than `keys` says, or a write would part a certificate from its key. Nothing is written' },
  SecretHoldsCA: { of: ['Certificate'], state: 'Broken', group: 'misconfiguration', meaning: 'The Secret holds a CA, and no serving certificate. Nothing is written' },

  // Why a write is held back.
  CallerWouldFail: { of: ['Certificate'], state: 'Broken', group: 'hold', meaning: 'A write is held back, since it would break a caller that works' },
  UnlistedTarget: { of: ['Certificate'], state: 'Broken', group: 'hold', meaning: 'A caller that the configuration leaves out fails, or would after the switch to a new CA' },
  TargetUnwritable: { of: ['Certificate'], state: 'Broken', group: 'hold', meaning: 'A write to a target was refused' },
  DiscoveryIncomplete: { of: ['Certificate', 'Cluster'], state: 'Broken', group: 'hold', meaning: 'Not every caller could be seen. `Unknown` until that holds back a write, or `Unreachable` if a list failed' },
  BundleNotSynced: { of: ['Certificate'], state: 'Broken', group: 'hold', meaning: 'A trust bundle that has its CAs as a source cannot be given the new one' },
  Conflict: { of: ['Certificate'], state: 'Broken', group: 'hold', meaning: 'Another writer, or another configuration of certrotor, keeps changing an object back' },

  // Why the Secret cannot be renewed at all.
  SecretImmutable: { of: ['Certificate'], state: 'Broken', group: 'obstacle', meaning: 'The Secret must change and is immutable' },
  IncompatibleSettings: { of: ['Certificate'], state: 'Broken', group: 'obstacle', meaning: "cert-controller's rotator would undo a renewal with these settings" },
  IssuerUnavailable: { of: ['Certificate', ...ISSUERS], state: 'Broken', group: 'obstacle', meaning: 'The issuer cannot be reached or will not sign, or its CA cannot be read or used' },

  // Other faults of a certificate.
  CABundleMismatch: { of: ['Certificate'], state: 'Broken', meaning: "A target's caBundle does not verify the leaf" },
  HostNotCovered: { of: ['Certificate'], state: 'Broken', meaning: 'A caller dials a host that no leaf will cover' },
  RequestDenied: { of: ['Certificate'], state: 'Broken', meaning: 'The approver denied the signing request' },
  RequestFailed: { of: ['Certificate'], state: 'Broken', meaning: 'The signer failed the signing request' },
  BadCertificateIssued: { of: ['Certificate'], state: 'Broken', group: 'obstacle', meaning: 'What the issuer returned failed a check' },
  RetireRefused: { of: ['Certificate'], state: 'Broken', meaning: '`retire` could not show that the old CA is unused, or it still signs' },
  RestartFailed: { of: ['Certificate'], state: 'Broken', meaning: 'The restart of a workload was refused, or is stuck' },
  AdmissionDeadlock: { of: ['Certificate'], state: 'Broken', meaning: 'A failing webhook blocks the write or the new pod that would repair it' },
  GapOpen: { of: ['Certificate'], state: 'Broken', meaning: 'A run under `breakDeadlock` ended before it had closed its gap' },
  RecordTooNew: { of: ['Certificate'], state: 'Broken', meaning: "A later release wrote certrotor's record" },
  RecordUnreadable: { of: ['Certificate'], state: 'Broken', meaning: 'The record is damaged' },
  WriteRejected: { of: ['Certificate', 'TrustBundle'], state: 'Broken', meaning: 'Validation or admission refused a write, or altered it' },
  NotSettled: { of: ['Certificate', 'TrustBundle'], state: 'Broken', meaning: 'The objects kept changing during the run' },

  // What the API server meets on its way to a server.
  ServiceMissing: { of: ['Certificate'], state: 'Broken', meaning: 'The Service does not exist, and a webhook, an APIService or a CRD that is in use calls it' },
  Unavailable: { of: ['Certificate'], state: 'Broken', meaning: 'The Service lacks the port or a ready endpoint, the APIService is not available, or Gatekeeper refuses the Provider' },
  PodUnreachable: { of: ['Certificate'], state: 'Broken', meaning: 'The API server gets no TLS connection to a ready pod: a firewall is in the way, or nothing serves that port' },
  CABundleMissing: { of: ['Certificate'], state: 'Broken', meaning: 'A caller has no CA that the API server can read, for a name that no public CA signs' },
  BadCertificateServed: { of: ['Certificate'], state: 'Broken', meaning: "A pod serves another leaf than the Secret's, and a caller refuses it" },
  StaleCertificateServed: { of: ['Certificate'], state: 'Due', meaning: "A pod serves another leaf than the Secret's, which works until the expiry that is shown, and certrotor does not restart it" },
  Starting: { of: ['Certificate'], state: 'Unknown', meaning: 'No pod takes calls yet, and one has been starting for under five minutes. After an event, also what an install of the last 30 seconds has yet to bring' },
  ProbeFailed: { of: ['Certificate'], state: 'Unknown', meaning: 'A pod or an address was asked, and gave no answer to go by. `Unreachable` under `--live`' },
  CertificateUnseen: { of: ['Certificate'], state: 'Unknown', meaning: 'There is no way to ask what it serves: it is behind a URL or an ExternalName, or no pod is to be contacted' },
  NotCalled: { of: ['Certificate'], state: 'Skipped', meaning: 'Its webhooks have no rules, and its CRDs one version' },
  NotVerified: { of: ['Certificate'], state: 'Skipped', meaning: 'Its APIServices have `insecureSkipTLSVerify`, so no certificate can fail them' },

  // What discovery refuses.
  BadAnnotation: { of: ['Certificate'], state: 'Broken', meaning: "A Service's `certrotor/secret` is not a name for a Secret, or that Secret is taken" },
  DiscoveryLimit: { of: ['Certificate'], state: 'Broken', meaning: 'Too many Services or Certificates of one namespace ask for a certificate' },
  NotDiscovered: { of: ['Certificate'], state: 'Skipped', meaning: 'A command named a server or Certificate that is not found in this cluster' },
  OnlyMonitored: { of: ['Certificate'], state: 'Broken', meaning: '`rotate`, `retire` or `release` named something found, which certrotor does not manage. `Skipped` under `--all`' },

  // cert-manager's objects.
  NotServed: { of: ['Certificate', ...ISSUERS], state: 'Broken', meaning: 'It asks for something of cert-manager that certrotor does not do, or may not. `Skipped` for an issuer' },
  InvalidRequest: { of: ['Certificate', ...ISSUERS], state: 'Broken', meaning: 'A field of the Certificate is wrong, or its Secret is taken' },
  InjectionSourceMissing: { of: ['Certificate'], state: 'Broken', meaning: 'The Certificate or Secret that an injection annotation names is missing, or does not allow it' },

  // wait and cleanup.
  NotMounted: { of: ['Certificate'], state: 'Broken', meaning: '`wait --cert-dir`: the Secret is ready, but the files are not its certificate' },
  CleanedUp: { of: ['Certificate', 'TrustBundle'], state: 'Healthy', meaning: '`cleanup` is done, or nothing was left. The message names each Secret that stays' },
  StillInService: { of: ['Certificate', 'TrustBundle'], state: 'Broken', meaning: '`cleanup`: a target remains and so does the Service, a listed target has a URL, a Certificate has the Secret, or the bundle is still configured' },
  Released: { of: ['Certificate'], state: 'Skipped', meaning: '`release` is done. The message says when it expires' },
  ReleaseRefused: { of: ['Certificate'], state: 'Broken', meaning: '`release`: it is rotating, failing or paused, or a write was refused' },

  // Trust bundles.
  Synced: { of: ['TrustBundle'], state: 'Healthy', meaning: 'Every matching namespace holds the bundle' },
  NamespaceSynced: { of: ['TrustBundle'], state: 'Healthy', meaning: 'The namespace that an event named holds it. No other was looked at' },
  OutOfSync: { of: ['TrustBundle'], state: 'Due', meaning: 'A namespace lacks it, has other content, or no longer matches' },
  TargetImmutable: { of: ['TrustBundle'], state: 'Broken', meaning: 'Its ConfigMap or Secret must change and is immutable' },
  UnconstrainedCA: { of: ['TrustBundle'], state: 'Broken', meaning: "Another cluster's CA is not constrained to its certificate's names, and is left out. `Rotating` while it is being replaced" },
  SourceMissing: { of: ['TrustBundle'], state: 'Broken', meaning: 'A file, object or key is missing or empty, or the file cannot be read' },
  SourceCorrupt: { of: ['TrustBundle'], state: 'Broken', meaning: "A block is cut short or is not a certificate, or a cluster's record is damaged" },
  SourceHoldsKey: { of: ['TrustBundle'], state: 'Broken', meaning: 'A source holds a private key' },
  SourceUnreachable: { of: ['TrustBundle'], state: 'Unreachable', meaning: 'The hub, or a cluster that may have a CA for it, could not be read' },
  SourceTooLarge: { of: ['TrustBundle'], state: 'Broken', meaning: 'One source or cluster is past its limit' },
  BundleEmpty: { of: ['TrustBundle'], state: 'Broken', meaning: 'No source has a certificate for this cluster, or all have expired' },
  BundleTooLarge: { of: ['TrustBundle'], state: 'Broken', meaning: 'It is past 1 MiB or 2,000 certificates' },

  // Signing requests.
  AutoApproved: { of: [...CSR, 'Action'], state: 'Healthy', meaning: 'Approved in this run. Also the reason of the condition and the Event' },
  AutoDenied: { of: [...CSR, 'Action'], state: 'Skipped', meaning: 'Denied in this run. The message names the check' },
  AwaitingApproval: { of: CSR, state: 'Due', meaning: 'A reconcile would approve it' },
  AwaitingDenial: { of: CSR, state: 'Due', meaning: 'A reconcile would deny it' },
  RequestChanged: { of: CSR, state: 'Skipped', meaning: 'It changed between the check and the write, so it was left alone' },
  RequestsDeferred: { of: CSR, state: 'Due', meaning: 'The run reached its limit of decisions' },
  MoreRequests: { of: CSR, state: 'Skipped', meaning: 'Counts the pending requests that are not listed' },

  // Why a rule does not approve a request, in the order of the checks.
  RequesterNotAllowed: { of: CSR, state: 'Skipped', group: 'refusal', meaning: 'It comes from another user or group' },
  RequestTooLarge: { of: CSR, state: 'Skipped', group: 'refusal', meaning: 'It is over 32 KiB' },
  RequestMalformed: { of: CSR, state: 'Skipped', group: 'refusal', meaning: 'It is not exactly one PKCS #10 request in PEM, or has unknown attributes or text encodings' },
  RequestSignatureInvalid: { of: CSR, state: 'Skipped', group: 'refusal', meaning: 'It is not signed by its own key with RSA PKCS #1 or ECDSA and SHA-2, or with Ed25519' },
  MastersRequested: { of: CSR, state: 'Skipped', group: 'refusal', meaning: 'It has `system:masters` in an O' },
  CaRequested: { of: CSR, state: 'Skipped', group: 'refusal', meaning: 'It asks to sign certificates or revocation lists, in an extension or a usage' },
  RequestAmbiguous: { of: CSR, state: 'Skipped', group: 'refusal', meaning: 'It repeats the CN or an extension, or has invisible characters in its subject' },
  RequestKeyWeak: { of: CSR, state: 'Skipped', group: 'refusal', meaning: 'Its key is not RSA of 2048 bits or more, P-256, P-384, P-521 or Ed25519' },
  ExtensionNotAllowed: { of: CSR, state: 'Skipped', group: 'refusal', meaning: 'It has an extension other than SANs, usages, basic constraints and a key identifier' },
  CommonNameNotAllowed: { of: CSR, state: 'Skipped', group: 'refusal', meaning: 'It has another CN, or none' },
  OrganizationNotAllowed: { of: CSR, state: 'Skipped', group: 'refusal', meaning: 'It has an O too many or too few' },
  SubjectNotAllowed: { of: CSR, state: 'Skipped', group: 'refusal', meaning: 'It has more in its subject than CN and O' },
  UsageNotAllowed: { of: CSR, state: 'Skipped', group: 'refusal', meaning: 'It has a usage too many or too few' },
  DurationNotAllowed: { of: CSR, state: 'Skipped', group: 'refusal', meaning: 'It asks for too long, or states no duration' },
  SanNotAllowed: { of: CSR, state: 'Skipped', group: 'refusal', meaning: "It has a SAN outside the rule or of an unknown type, or is a kubelet's and has none" },
  NodeNotFound: { of: CSR, state: 'Skipped', group: 'refusal', meaning: 'It comes from a node without a Node object' },
  SanNotOnNode: { of: CSR, state: 'Skipped', group: 'refusal', meaning: 'It has a SAN that its Node does not list' },
  AccessReviewRefused: { of: CSR, state: 'Skipped', group: 'refusal', meaning: 'It comes from someone who lacks the permission' },

  // Credentials, and access to a cluster.
  CredentialValid: { of: ['Credential'], state: 'Healthy', meaning: 'It is not due, or names no expiry' },
  CredentialRenewed: { of: ['Credential', 'Action'], state: 'Healthy', meaning: 'A new one signed in, and was stored' },
  CredentialExpiring: { of: ['Credential', 'Cluster', 'Action'], state: 'Due', meaning: 'It is due, or it ends within 14 days and nothing renews it. The writes are steps of its renewal' },
  RenewalPending: { of: ['Credential'], state: 'Due', meaning: 'The request waits for approval, or was not signed within 10 seconds' },
  RenewalNotLonger: { of: ['Credential'], state: 'Due', meaning: 'What the cluster grants ends no later than the present one' },
  NotRenewable: { of: ['Credential'], state: 'Skipped', meaning: 'It cannot be renewed, and is not due yet' },
  RenewalImpossible: { of: ['Credential'], state: 'Broken', meaning: 'It is due and cannot be renewed, or its file cannot be written' },
  RenewalDenied: { of: ['Credential'], state: 'Broken', meaning: 'The request was denied, or the signer failed it' },
  RenewalUnproven: { of: ['Credential'], state: 'Broken', meaning: "The new one did not sign in, or is someone else's. It was not stored" },
  RenewalFailed: { of: ['Credential'], state: 'Broken', meaning: 'A request or the write to the store was refused' },
  CredentialExpired: { of: ['Credential'], state: 'Broken', meaning: 'It is too late to renew' },
  Ready: { of: ['Cluster'], state: 'Healthy', meaning: '`clusters`: the cluster answers, and no permission is missing' },
  MissingPermissions: { of: ['Cluster'], state: 'Broken', meaning: '`clusters`: the message lists them' },
  CAAbsent: { of: ['Cluster'], state: 'Healthy', meaning: '`verify`: no caBundle or trust bundle has that CA' },
  CAUnknown: { of: ['Cluster'], state: 'Unknown', meaning: '`verify`: no cluster has a trace of that fingerprint, so it may be mistyped' },
  CAPresent: { of: ['Cluster', 'Certificate'], state: 'Broken', meaning: '`verify`: that CA is still trusted, or a leaf is or may be from it' },

  // Joining and leaving the fleet.
  Enrolled: { of: ['Cluster'], state: 'Healthy', meaning: '`enroll`: its rights are up to date, and its credential works. `Due` in a dry run that has writes' },
  Unenrolled: { of: ['Cluster'], state: 'Skipped', meaning: '`unenroll` is done. The message says when its certificates expire' },
  SameCluster: { of: ['Cluster'], state: 'Skipped', meaning: '`enroll`: another context leads to the same cluster' },
  EnrollmentRefused: { of: ['Cluster'], state: 'Broken', meaning: '`enroll` or `unenroll` would overwrite or abandon something, or the new credential does not work' },

  // What is left out.
  NothingMatches: { of: ['Certificate', 'Cluster'], state: 'Unknown', meaning: 'A selector or glob matches nothing, or a part of a source gives no cluster. `Skipped` for a `namespaceSelector` in one cluster' },
  NoLongerCovered: { of: ['Cluster'], state: 'Unknown', meaning: '`serve`: within the last day the cluster left the fleet, or stopped matching a `clusterSelector`' },

  // A request failed.
  ConnectionFailed: { of: ANY, state: 'Unreachable', meaning: 'Refused, reset, or a name that does not resolve' },
  Timeout: { of: ANY, state: 'Unreachable', meaning: 'No answer in time' },
  TlsFailed: { of: ANY, state: 'Unreachable', meaning: "The API server's certificate, or certrotor's, was not accepted" },
  BadCredentials: { of: ANY, state: 'Unreachable', meaning: 'The credential could not be read or obtained' },
  Unauthorized: { of: ANY, state: 'Unreachable', meaning: 'The API server refused the credential' },
  Forbidden: { of: ANY, state: 'Broken', meaning: 'RBAC refused. `Unreachable` if it refused a search, and `Unknown` if only a look at a server' },
  NotFound: { of: ANY, state: 'Unreachable', meaning: 'An object or API that is needed does not exist' },
  Stale: { of: ANY, state: 'Unreachable', meaning: 'An object changed after it was read' },
  Rejected: { of: ANY, state: 'Unreachable', meaning: 'The API server refused the request as invalid' },
  ServerError: { of: ANY, state: 'Unreachable', meaning: 'A 429 or 5xx outlasted the retries' },
  BadResponse: { of: ANY, state: 'Unreachable', meaning: "The reply is not the Kubernetes API's, or is too large" },
  Cancelled: { of: ANY, state: 'Unreachable', meaning: 'The run was stopped first' },
  InternalError: { of: ANY, state: 'Broken', meaning: 'A bug in certrotor' },

  // Writes.
  Adopted: { of: ['Action'], meaning: 'Records the CAs that were found in use' },
  TrustRepaired: { of: ['Action'], meaning: 'Puts back a CA that a target had lost' },
  TrustPublished: { of: ['Action'], meaning: 'Adds a CA to a target' },
  TrustRemoved: { of: ['Action'], meaning: 'Takes a CA out of a target' },
  CAEntryUpdated: { of: ['Action'], meaning: "Brings the Secret's CA entry up to date" },
  OwnershipReleased: { of: ['Action'], meaning: 'Gives up the fields that certrotor wrote, so that their owner can apply them' },
  OwnershipShared: { of: ['Action'], meaning: 'Becomes a second manager of what Git applies, so that taking it out of Git deletes nothing' },
  CAStaged: { of: ['Action'], meaning: 'Makes a new CA, which signs nothing yet' },
  CASwitched: { of: ['Action'], meaning: 'Issues the first leaf from the staged CA' },
  CARetired: { of: ['Action'], meaning: 'Drops an old CA' },
  LeafIssued: { of: ['Action'], meaning: 'Issues a leaf from the current CA' },
  CertificateOrdered: { of: ['Action'], meaning: 'Puts a key, or a signed pair, in the record' },
  SignatureRequested: { of: ['Action'], meaning: 'Creates a CertificateSigningRequest' },
  Restarted: { of: ['Action'], meaning: 'Restarts a workload for a new certificate' },
  GapOpened: { of: ['Action'], meaning: 'Lets a write past the webhook that blocks it, under `breakDeadlock`' },
  GapClosed: { of: ['Action'], meaning: 'Takes that back' },
  StatusUpdated: { of: ['Action'], meaning: "Writes the status of one of cert-manager's objects" },
  SecretAnnotated: { of: ['Action'], meaning: "Gives a Certificate's Secret cert-manager's annotations, and its `secretTemplate`" },
  RecordUpdated: { of: ['Action'], meaning: "Changes only certrotor's own record" },
  BundleWritten: { of: ['Action'], meaning: 'Puts a trust bundle in a namespace, or updates it' },
  BundleRemoved: { of: ['Action'], meaning: 'Takes a trust bundle out of a namespace that no longer matches, or in `cleanup`' },
  Granted: { of: ['Action'], meaning: 'Makes or changes an account, a role or a binding, in `enroll`' },
  Installed: { of: ['Action'], meaning: "Makes one of cert-manager's CRDs, or the hub's namespace for credentials, in `enroll`" },
  CredentialStored: { of: ['Action'], meaning: 'Stores the kubeconfig of a cluster, in `enroll`' },
  Removed: { of: ['Action'], meaning: 'Deletes something that certrotor made, in `cleanup`, `release`, `enroll` or `unenroll`' },
} as const satisfies Record<string, ReasonEntry>;

type Table = typeof REASONS;
export type Reason = keyof Table;

export type ReasonOf<Of extends Kind | 'Action'> = {
  [Code in Reason]: Of extends Table[Code]['of'][number] ? Code : never;
}[Reason];
export type ResultReason = ReasonOf<Kind>;
export type ActionReason = ReasonOf<'Action'>;

export type ReasonIn<Name extends Group> = {
  [Code in Reason]: Table[Code] extends { readonly group: Name } ? Code : never;
}[Reason];
export type LeafFault = ReasonIn<'leaf'>;
export type RenewalCause = ReasonIn<'renewal'>;
export type Misconfiguration = ReasonIn<'misconfiguration'>;
export type Hold = ReasonIn<'hold'> | 'WrongKeys';
export type Obstacle = ReasonIn<'obstacle'>;

export interface Finding<Code extends Reason> {
  readonly reason: Code;
  readonly message: string;
}

/** Sorts reasons into the order of the table. */
export function compareReasons(a: Reason, b: Reason): number {
  const order = Object.keys(REASONS);
  return order.indexOf(a) - order.indexOf(b);
}
