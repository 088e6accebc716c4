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
  /** These two are Markdown, for docs/reference/reasons.md. */
  readonly meaning: string;
  readonly remedy?: string;
}

/** Every reason code. Scripts and alerts match on them, so none is ever renamed. */
// prettier-ignore
export const REASONS = {
  // Certificates that need nothing.
  Valid: { of: ['Certificate', ...ISSUERS], state: 'Healthy', meaning: 'Calls arrive, and every ready pod serves a certificate that every caller accepts' },
  NoTargets: { of: ['Certificate'], state: 'Healthy', meaning: 'A Secret made ahead of its webhooks, under `awaitInstall: false`. Any other that nothing calls is `Skipped`, and kept valid', remedy: "If the webhooks are installed, check the Service's name" },
  ManagedElsewhere: { of: ['Certificate'], state: 'Healthy', meaning: 'Something else renews it. `Broken` if asked to rotate or retire', remedy: 'To manage it, [take it over](../adopting.md#take-over-from-another-tool)' },
  Paused: { of: ['Certificate'], state: 'Skipped', meaning: 'The Secret has `certrotor/paused`. Any fault is still reported. `Broken` if asked to rotate or retire', remedy: 'Remove the annotation to resume' },
  NotInstalled: { of: ['Certificate'], state: 'Skipped', meaning: 'The Service does not exist, or nothing calls it and its Secret is gone', remedy: 'Install the product, or check `service`' },
  NamespaceMissing: { of: ['Certificate'], state: 'Skipped', meaning: 'The namespace does not exist, or is being deleted', remedy: 'Install the product, or leave the cluster out with `clusterSelector`' },

  // Why a valid leaf is to be replaced.
  RenewalDue: { of: ['Certificate'], state: 'Due', group: 'renewal', meaning: 'The certificate has reached its time for renewal', remedy: 'Reconcile' },
  CARenewalDue: { of: ['Certificate'], state: 'Due', group: 'renewal', meaning: 'The CA has reached its time for renewal', remedy: 'Reconcile' },
  AlgorithmChanged: { of: ['Certificate'], state: 'Due', group: 'renewal', meaning: 'The key is not of the configured algorithm', remedy: 'Reconcile' },
  ConstraintsChanged: { of: ['Certificate'], state: 'Due', group: 'renewal', meaning: "The CA's name constraints are not as configured", remedy: 'Reconcile' },
  DurationChanged: { of: ['Certificate'], state: 'Due', group: 'renewal', meaning: 'The certificate lasts longer than `duration` now allows', remedy: 'Reconcile' },
  IssuerChanged: { of: ['Certificate'], state: 'Due', group: 'renewal', meaning: 'The certificate was not ordered from the present issuer', remedy: 'Reconcile' },
  SpecChanged: { of: ['Certificate'], state: 'Due', group: 'renewal', meaning: 'The certificate is not what its cert-manager Certificate asks for', remedy: 'Reconcile' },
  ChainUncertain: { of: ['Certificate'], state: 'Unknown', group: 'renewal', meaning: 'Its chain is one on which versions of Go differ. `Due` where certrotor manages it', remedy: 'Reconcile, or have its issuer correct what the message names' },
  UsageMissing: { of: ['Certificate'], state: 'Due', group: 'renewal', meaning: 'The certificate lacks one of `usages`', remedy: 'Reconcile' },
  RotationRequested: { of: ['Certificate', 'Action'], state: 'Due', group: 'renewal', meaning: 'A new certificate or CA was asked for. The write notes that, so that any later run can finish it', remedy: 'Reconcile' },

  // Work that is under way, or waits.
  TrustOutOfSync: { of: ['Certificate'], state: 'Due', meaning: 'The certificate verifies, but the caBundles differ', remedy: 'Reconcile' },
  IssuerExpiring: { of: ['Certificate'], state: 'Due', meaning: "The certificate is due, and the issuer's CA ends when it does", remedy: "Renew the issuer's CA" },
  AppliedFromGit: { of: ['Certificate'], state: 'Due', group: 'hold', meaning: 'A sync from Git would undo the rotation, which waits until it is urgent. `Broken` if asked to rotate', remedy: 'Make [the change](../gitops.md) that the message prints' },
  RolloutDeferred: { of: ['Certificate'], state: 'Due', meaning: 'The rotation waits for its turn, an earlier wave, a window or the end of a freeze', remedy: 'A later sweep of the whole fleet starts it' },
  RolloutHalted: { of: ['Certificate'], state: 'Due', meaning: 'It is broken in another cluster after its rotation, or an earlier wave is broken or unreachable. `Broken` under `rotate --waves`', remedy: 'Repair it there' },
  AwaitingPropagation: { of: ['Certificate'], state: 'Rotating', meaning: "It waits for a new CA to spread, for an installer to make its Secret again, or for a newer certrotor to take over", remedy: 'Reconcile after the time in the message' },
  AwaitingSignature: { of: ['Certificate'], state: 'Rotating', meaning: 'The signing request is pending. `Broken` if the present certificate fails', remedy: 'Approve it, or check that its signer runs' },
  AwaitingReload: { of: ['Certificate'], state: 'Rotating', meaning: 'A pod serves an earlier certificate, and may yet load the new one by itself', remedy: 'Wait' },
  RestartPending: { of: ['Certificate'], state: 'Rotating', meaning: 'A workload is being restarted for the new certificate, or is next. `Due` if one under `restart` is held', remedy: 'Wait. If it is `Due`, run the commands in the message' },

  // What is wrong with the leaf in the Secret.
  CertificateMissing: { of: ['Certificate'], state: 'Broken', group: 'leaf', meaning: 'The Secret is missing, or holds no certificate', remedy: 'Reconcile' },
  CertificateUnreadable: { of: ['Certificate'], state: 'Broken', group: 'leaf', meaning: 'The entry is not a PEM certificate', remedy: 'Reconcile' },
  Expired: { of: ['Certificate'], state: 'Broken', group: 'leaf', meaning: 'The certificate has expired', remedy: 'Reconcile' },
  CAExpired: { of: ['Certificate'], state: 'Broken', group: 'leaf', meaning: 'Its CA has expired, or is not valid yet', remedy: 'Reconcile' },
  NotYetValid: { of: ['Certificate', ...ISSUERS], state: 'Broken', group: 'leaf', meaning: "Its validity has not begun, by the cluster's clock", remedy: 'Reconcile, and check the clock of whatever made it' },
  RetiredCA: { of: ['Certificate'], state: 'Broken', group: 'leaf', meaning: 'It is from a CA that was retired, as after a restore from backup', remedy: 'Reconcile' },
  Untrusted: { of: ['Certificate'], state: 'Broken', group: 'leaf', meaning: 'It is from no CA that the caBundles are known to trust', remedy: 'Reconcile, and find out who wrote it' },
  NoSubjectAltName: { of: ['Certificate'], state: 'Broken', group: 'leaf', meaning: 'It has only a common name, which API servers refuse', remedy: 'Reconcile' },
  NameMissing: { of: ['Certificate'], state: 'Broken', group: 'leaf', meaning: 'It lacks a name that it needs', remedy: 'Reconcile' },
  KeyMismatch: { of: ['Certificate'], state: 'Broken', group: 'leaf', meaning: "The Secret's key is not the certificate's", remedy: 'Reconcile' },
  WrongUsage: { of: ['Certificate'], state: 'Broken', group: 'leaf', meaning: 'It may not be used as configured', remedy: 'Reconcile' },

  // How the configuration and the cluster disagree.
  WrongService: { of: ['Certificate'], state: 'Broken', group: 'misconfiguration', meaning: 'The Secret serves another Service. Nothing is written', remedy: 'Correct `service` or `secret`' },
  WrongSecret: { of: ['Certificate'], state: 'Broken', group: 'misconfiguration', meaning: 'Its certificate is for other names, or the server has its own from elsewhere. Nothing is written', remedy: 'Correct `secret`. To use it all the same, empty it and set `awaitInstall: false`' },
  WrongKeys: { of: ['Certificate'], state: 'Broken', group: 'misconfiguration', meaning: 'The pair is in other entries than `keys` says, or a write would part a certificate from its key. Nothing is written', remedy: 'Correct `keys`' },
  SecretHoldsCA: { of: ['Certificate'], state: 'Broken', group: 'misconfiguration', meaning: 'The Secret holds a CA, and no serving certificate. Nothing is written', remedy: 'Correct `secret`, or remove the certificate' },

  // Why a write is held back.
  CallerWouldFail: { of: ['Certificate'], state: 'Broken', group: 'hold', meaning: 'A write is held back, since it would break a caller that works', remedy: 'Add what the message names' },
  UnlistedTarget: { of: ['Certificate'], state: 'Broken', group: 'hold', meaning: 'A caller that the configuration leaves out fails, or would after the switch to a new CA', remedy: "Add it to `service` or `targets`, or give it the Secret's CA entry" },
  TargetUnwritable: { of: ['Certificate'], state: 'Broken', group: 'hold', meaning: 'A write to a caBundle was refused', remedy: 'Grant the rights, or exempt certrotor from the policy that refused' },
  DiscoveryIncomplete: { of: ['Certificate', 'Cluster'], state: 'Broken', group: 'hold', meaning: 'Not every caller could be seen. `Unknown` until that holds back a write, or `Unreachable` if a list failed', remedy: 'Grant the rights' },
  BundleNotSynced: { of: ['Certificate'], state: 'Broken', group: 'hold', meaning: 'A trust bundle that has its CAs as a source cannot be given the new one', remedy: 'See the reason of the bundle that the message names' },
  Conflict: { of: ['Certificate'], state: 'Broken', group: 'hold', meaning: 'Another writer, or another configuration of certrotor, keeps changing an object back', remedy: 'Stop it. The message has advice for the writer that was seen' },

  // Why the Secret cannot be renewed at all.
  SecretImmutable: { of: ['Certificate'], state: 'Broken', group: 'obstacle', meaning: 'The Secret must change and is immutable', remedy: 'Create it again without `immutable: true`' },
  IncompatibleSettings: { of: ['Certificate'], state: 'Broken', group: 'obstacle', meaning: "cert-controller's rotator would undo a renewal with these settings", remedy: 'Change them, or switch the rotator off and set `takeOver: true`' },
  IssuerUnavailable: { of: ['Certificate', ...ISSUERS], state: 'Broken', group: 'obstacle', meaning: 'The issuer cannot be reached or will not sign, or its CA cannot be read or used', remedy: 'Mend the cause in the message. caBundles are still repaired meanwhile' },

  // Other faults of a certificate.
  CABundleMismatch: { of: ['Certificate'], state: 'Broken', meaning: "A caBundle does not verify the certificate", remedy: 'Reconcile' },
  HostNotCovered: { of: ['Certificate'], state: 'Broken', meaning: 'A caller dials a host that no certificate will cover', remedy: 'Add it to `service`, `dnsNames` or `ipAddresses`' },
  RequestDenied: { of: ['Certificate'], state: 'Broken', meaning: 'The approver denied the signing request', remedy: 'Remove the cause in the message, then `rotate`' },
  RequestFailed: { of: ['Certificate'], state: 'Broken', meaning: 'The signer failed the signing request', remedy: 'Remove the cause in the message, then `rotate`' },
  BadCertificateIssued: { of: ['Certificate'], state: 'Broken', group: 'obstacle', meaning: 'What the issuer returned failed a check', remedy: "Check `issuer.caBundle` and the signer's policy, or [Vault's role](issuers.md#vault)" },
  RetireRefused: { of: ['Certificate'], state: 'Broken', meaning: '`retire` could not show that the old CA is unused, or it still signs', remedy: 'Run `retire --wait`' },
  RestartFailed: { of: ['Certificate'], state: 'Broken', meaning: 'The restart of a workload was refused, or is stuck', remedy: "Mend what the workload's condition names. Its rollout then goes on" },
  AdmissionDeadlock: { of: ['Certificate'], state: 'Broken', meaning: 'A failing webhook blocks the write or the new pod that would repair it', remedy: '[Run the commands in the message](../on-call.md#the-webhook-blocks-its-own-repair). Do not delete its pods' },
  GapOpen: { of: ['Certificate'], state: 'Broken', meaning: 'A run under `breakDeadlock` ended before it had closed its gap', remedy: 'Reconcile' },
  RecordTooNew: { of: ['Certificate'], state: 'Broken', meaning: "A later release wrote certrotor's record", remedy: 'Upgrade certrotor' },
  RecordUnreadable: { of: ['Certificate'], state: 'Broken', meaning: 'The record is damaged', remedy: 'Restore it, or delete it: the CAs in use are then adopted' },
  WriteRejected: { of: ['Certificate', 'TrustBundle'], state: 'Broken', meaning: 'Validation or admission refused a write, or altered it', remedy: 'Repair the webhook that the message quotes, or exempt certrotor from that policy' },
  NotSettled: { of: ['Certificate', 'TrustBundle'], state: 'Broken', meaning: 'The objects kept changing during the run', remedy: 'Run it again' },

  // What the API server meets on its way to a server.
  ServiceMissing: { of: ['Certificate'], state: 'Broken', meaning: 'The Service does not exist, and a webhook, an APIService or a CRD that is in use calls it', remedy: 'Install the product, correct the caller, or delete the webhook that is left' },
  Unavailable: { of: ['Certificate'], state: 'Broken', meaning: 'The Service lacks the port or a ready endpoint, the APIService is not available, or Gatekeeper refuses the Provider', remedy: 'Look at the Service and its pods, or correct the Provider' },
  PodUnreachable: { of: ['Certificate'], state: 'Broken', meaning: 'The API server gets no TLS connection to a ready pod: a firewall is in the way, or nothing serves that port', remedy: "Let the API server reach that port of the pod, or correct the Service's `targetPort`" },
  CABundleMissing: { of: ['Certificate'], state: 'Broken', meaning: 'A caller has no CA that the API server can read, for a name that no public CA signs', remedy: 'Have its owner fill the caBundle, or [adopt it](../adopting.md)' },
  BadCertificateServed: { of: ['Certificate'], state: 'Broken', meaning: "A pod serves another certificate than the Secret's, and a caller refuses it", remedy: 'Follow the message. Check which Secret the pod mounts' },
  StaleCertificateServed: { of: ['Certificate'], state: 'Due', meaning: "A pod serves another certificate than the Secret's, which works until the expiry that is shown, and certrotor does not restart it", remedy: 'Run the commands in the message, or lift [the hold](writes.md#restarts)' },
  Starting: { of: ['Certificate'], state: 'Unknown', meaning: 'No pod takes calls yet, and one has been starting for under five minutes. After an event, also what an install of the last 30 seconds has yet to bring', remedy: 'Wait, or look at the pod' },
  ProbeFailed: { of: ['Certificate'], state: 'Unknown', meaning: 'A pod or an address was asked, and gave no answer to go by. `Unreachable` under `--live`', remedy: "Read the cause. The server may listen only on its pod's IP, demand a client certificate, or hang up on a GET. `liveAddresses` may reach it" },
  CertificateUnseen: { of: ['Certificate'], state: 'Unknown', meaning: 'There is no way to ask what it serves: it is behind a URL or an ExternalName, or no pod is to be contacted', remedy: 'Give it `liveAddresses`, or give `scan` `--dial`. Under `live: false`, restart its pods' },
  NotCalled: { of: ['Certificate'], state: 'Skipped', meaning: 'Its webhooks have no rules, and its CRDs one version' },
  NotVerified: { of: ['Certificate'], state: 'Skipped', meaning: 'Its APIServices have `insecureSkipTLSVerify`, so no certificate can fail them' },

  // What discovery refuses.
  BadAnnotation: { of: ['Certificate'], state: 'Broken', meaning: "A Service's `certrotor/secret` is not a name for a Secret, or that Secret is taken", remedy: 'Name another Secret in the annotation' },
  DiscoveryLimit: { of: ['Certificate'], state: 'Broken', meaning: 'Too many Services or Certificates of one namespace ask for a certificate', remedy: 'Remove some, or list them under `certificates`' },
  NotDiscovered: { of: ['Certificate'], state: 'Skipped', meaning: 'A command named a server or Certificate that is not found in this cluster' },
  OnlyMonitored: { of: ['Certificate'], state: 'Broken', meaning: '`rotate`, `retire` or `release` named something found, which certrotor does not manage. `Skipped` under `--all`', remedy: 'List it under `certificates`, or leave it to its owner' },

  // cert-manager's objects.
  NotServed: { of: ['Certificate', ...ISSUERS], state: 'Broken', meaning: 'It asks for something of cert-manager that certrotor does not do, or may not. `Skipped` for an issuer', remedy: 'Remove [what is not served](cert-manager.md#what-is-served), or switch the ClusterIssuer on' },
  InvalidRequest: { of: ['Certificate', ...ISSUERS], state: 'Broken', meaning: 'A field of the Certificate is wrong, or its Secret is taken', remedy: 'Correct the field that the message names' },
  InjectionSourceMissing: { of: ['Certificate'], state: 'Broken', meaning: 'The Certificate or Secret that an injection annotation names is missing, or does not allow it', remedy: 'Correct [the annotation](cert-manager.md#injection)' },

  // wait and cleanup.
  NotMounted: { of: ['Certificate'], state: 'Broken', meaning: '`wait --cert-dir`: the Secret is ready, but the files are not its certificate', remedy: 'Give the kubelet a minute or two. Do not mount with `subPath`' },
  CleanedUp: { of: ['Certificate', 'TrustBundle'], state: 'Healthy', meaning: '`cleanup` is done, or nothing was left. The message names each Secret that stays' },
  StillInService: { of: ['Certificate', 'TrustBundle'], state: 'Broken', meaning: '`cleanup`: a target remains and so does the Service, a listed target has a URL, a Certificate has the Secret, or the bundle is still configured', remedy: 'Uninstall the product first' },
  Released: { of: ['Certificate'], state: 'Skipped', meaning: '`release` is done. The message says when it expires', remedy: 'Have something else renew it before then' },
  ReleaseRefused: { of: ['Certificate'], state: 'Broken', meaning: '`release`: it is rotating, failing or paused, or a write was refused', remedy: 'Follow the message, and run it again' },

  // Trust bundles.
  Synced: { of: ['TrustBundle'], state: 'Healthy', meaning: 'Every matching namespace holds the bundle' },
  NamespaceSynced: { of: ['TrustBundle'], state: 'Healthy', meaning: 'The namespace that an event named holds it. No other was looked at' },
  OutOfSync: { of: ['TrustBundle'], state: 'Due', meaning: 'A namespace lacks it, has other content, or no longer matches', remedy: 'Reconcile' },
  TargetImmutable: { of: ['TrustBundle'], state: 'Broken', meaning: 'Its ConfigMap or Secret must change and is immutable', remedy: 'Delete the object, or give the target another name' },
  UnconstrainedCA: { of: ['TrustBundle'], state: 'Broken', meaning: "Another cluster's CA is not constrained to its certificate's names, and is left out. `Rotating` while it is being replaced", remedy: 'Set `ca.nameConstraints: true` on the certificate, and reconcile' },
  SourceMissing: { of: ['TrustBundle'], state: 'Broken', meaning: 'A file, object or key is missing or empty, or the file cannot be read', remedy: 'Restore it, or remove the source' },
  SourceCorrupt: { of: ['TrustBundle'], state: 'Broken', meaning: "A block is cut short or is not a certificate, or a cluster's record is damaged", remedy: 'Repair the place that the message names' },
  SourceHoldsKey: { of: ['TrustBundle'], state: 'Broken', meaning: 'A source holds a private key', remedy: 'Leave only certificates in it' },
  SourceUnreachable: { of: ['TrustBundle'], state: 'Unreachable', meaning: 'The hub, or a cluster that may have a CA for it, could not be read', remedy: "Restore access, or leave the cluster out of the source's `clusterSelector`" },
  SourceTooLarge: { of: ['TrustBundle'], state: 'Broken', meaning: 'One source or cluster is past its limit', remedy: 'Remove certificates there' },
  BundleEmpty: { of: ['TrustBundle'], state: 'Broken', meaning: 'No source has a certificate for this cluster, or all have expired', remedy: 'Check the selectors, or add a current CA' },
  BundleTooLarge: { of: ['TrustBundle'], state: 'Broken', meaning: 'It is past 1 MiB or 2,000 certificates', remedy: 'Remove certificates, or split the bundle' },

  // Signing requests.
  AutoApproved: { of: [...CSR, 'Action'], state: 'Healthy', meaning: 'Approved in this run. Also the reason of the condition and the Event' },
  AutoDenied: { of: [...CSR, 'Action'], state: 'Skipped', meaning: 'Denied in this run. The message names the check' },
  AwaitingApproval: { of: CSR, state: 'Due', meaning: 'A reconcile would approve it', remedy: 'Reconcile' },
  AwaitingDenial: { of: CSR, state: 'Due', meaning: 'A reconcile would deny it', remedy: 'Reconcile' },
  RequestChanged: { of: CSR, state: 'Skipped', meaning: 'It changed between the check and the write, so it was left alone' },
  RequestsDeferred: { of: CSR, state: 'Due', meaning: 'The run reached its limit of decisions', remedy: 'Reconcile' },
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
  CredentialExpiring: { of: ['Credential', 'Cluster', 'Action'], state: 'Due', meaning: 'It is due, or it ends within 14 days and nothing renews it. The writes are steps of its renewal', remedy: 'Reconcile, have it [renewed](clusters.md#renewing-credentials), or replace it' },
  RenewalPending: { of: ['Credential'], state: 'Due', meaning: 'The request waits for approval, or was not signed within 10 seconds', remedy: 'Approve it, and reconcile' },
  RenewalNotLonger: { of: ['Credential'], state: 'Due', meaning: 'What the cluster grants ends no later than the present one', remedy: "Check whether the cluster's CA is expiring" },
  NotRenewable: { of: ['Credential'], state: 'Skipped', meaning: 'It cannot be renewed, and is not due yet', remedy: 'Replace it before it is' },
  RenewalImpossible: { of: ['Credential'], state: 'Broken', meaning: 'It is due and cannot be renewed, or its file cannot be written', remedy: 'Replace it, or [move it](clusters.md#renewing-credentials)' },
  RenewalDenied: { of: ['Credential'], state: 'Broken', meaning: 'The request was denied, or the signer failed it', remedy: 'Follow the message' },
  RenewalUnproven: { of: ['Credential'], state: 'Broken', meaning: "The new one did not sign in, or is someone else's. It was not stored", remedy: 'Follow the message' },
  RenewalFailed: { of: ['Credential'], state: 'Broken', meaning: 'A request or the write to the store was refused', remedy: 'Follow the message' },
  CredentialExpired: { of: ['Credential'], state: 'Broken', meaning: 'It is too late to renew', remedy: 'Replace it by hand' },
  Ready: { of: ['Cluster'], state: 'Healthy', meaning: '`clusters`: the cluster answers, and no permission is missing' },
  MissingPermissions: { of: ['Cluster'], state: 'Broken', meaning: '`clusters`: the message lists them', remedy: 'Grant the rights' },
  CAAbsent: { of: ['Cluster'], state: 'Healthy', meaning: '`verify`: no caBundle or trust bundle has that CA' },
  CAUnknown: { of: ['Cluster'], state: 'Unknown', meaning: '`verify`: no cluster has a trace of that fingerprint, so it may be mistyped', remedy: 'Check the fingerprint, or give the PEM file' },
  CAPresent: { of: ['Cluster', 'Certificate'], state: 'Broken', meaning: '`verify`: that CA is still trusted, or a certificate is or may be from it', remedy: 'Follow [the steps after a leak](../leak.md), and take it out of what certrotor does not manage' },

  // Joining and leaving the fleet.
  Enrolled: { of: ['Cluster'], state: 'Healthy', meaning: '`enroll`: its rights are up to date, and its credential works. `Due` in a dry run that has writes' },
  Unenrolled: { of: ['Cluster'], state: 'Skipped', meaning: '`unenroll` is done. The message says when its certificates expire', remedy: 'Have something else renew them' },
  SameCluster: { of: ['Cluster'], state: 'Skipped', meaning: '`enroll`: another context leads to the same cluster' },
  EnrollmentRefused: { of: ['Cluster'], state: 'Broken', meaning: '`enroll` or `unenroll` would overwrite or abandon something, or the new credential does not work', remedy: 'See the message, and run it again' },

  // What is left out.
  NothingMatches: { of: ['Certificate', 'Cluster'], state: 'Unknown', meaning: 'A selector or glob matches nothing, or a part of a source gives no cluster. `Skipped` for a `namespaceSelector` in one cluster', remedy: 'Correct it, or remove it' },
  NoLongerCovered: { of: ['Cluster'], state: 'Unknown', meaning: '`serve`: within the last day the cluster left the fleet, or stopped matching a `clusterSelector`', remedy: 'Restore its entry or its labels. If it was meant, wait or restart `serve`' },

  // A request failed.
  ConnectionFailed: { of: ANY, state: 'Unreachable', meaning: 'Refused, reset, or a name that does not resolve', remedy: "Check the API server's address and the network" },
  Timeout: { of: ANY, state: 'Unreachable', meaning: 'No answer in time', remedy: "Check the network and the server's load, or raise `requestTimeout`" },
  TlsFailed: { of: ANY, state: 'Unreachable', meaning: "The API server's certificate, or certrotor's, was not accepted", remedy: "Check the kubeconfig's CA, server name and client certificate" },
  BadCredentials: { of: ANY, state: 'Unreachable', meaning: 'The credential could not be read or obtained', remedy: 'Repair the kubeconfig, or the entry in the [source](clusters.md)' },
  Unauthorized: { of: ANY, state: 'Unreachable', meaning: 'The API server refused the credential', remedy: 'Replace it. `certrotor enroll CLUSTER` replaces one of its own' },
  Forbidden: { of: ANY, state: 'Broken', meaning: 'RBAC refused. `Unreachable` if it refused a search, and `Unknown` if only a look at a server', remedy: 'Grant the rights' },
  NotFound: { of: ANY, state: 'Unreachable', meaning: 'An object or API that is needed does not exist', remedy: 'Check the name in the message' },
  Stale: { of: ANY, state: 'Unreachable', meaning: 'An object changed after it was read', remedy: 'Run it again' },
  Rejected: { of: ANY, state: 'Unreachable', meaning: 'The API server refused the request as invalid', remedy: 'See its words in the message' },
  ServerError: { of: ANY, state: 'Unreachable', meaning: 'A 429 or 5xx outlasted the retries', remedy: "Check the API server's health" },
  BadResponse: { of: ANY, state: 'Unreachable', meaning: "The reply is not the Kubernetes API's, or is too large", remedy: 'Check the address, and any proxy in front of it' },
  Cancelled: { of: ANY, state: 'Unreachable', meaning: 'The run was stopped first', remedy: 'Run it again' },
  InternalError: { of: ANY, state: 'Broken', meaning: 'A bug in certrotor', remedy: 'Report it, with the message' },

  // Writes.
  Adopted: { of: ['Action'], meaning: 'Records the CAs that were found in use' },
  TrustRepaired: { of: ['Action'], meaning: 'Puts back a CA that a caBundle had lost' },
  TrustPublished: { of: ['Action'], meaning: 'Adds a CA to a caBundle' },
  TrustRemoved: { of: ['Action'], meaning: 'Takes a CA out of a caBundle' },
  CAEntryUpdated: { of: ['Action'], meaning: "Brings the Secret's CA entry up to date" },
  OwnershipReleased: { of: ['Action'], meaning: 'Gives up the fields that certrotor wrote, so that their owner can apply them' },
  OwnershipShared: { of: ['Action'], meaning: 'Becomes a second manager of what Git applies, so that taking it out of Git deletes nothing' },
  CAStaged: { of: ['Action'], meaning: 'Makes a new CA, which signs nothing yet' },
  CASwitched: { of: ['Action'], meaning: 'Issues the first certificate from the staged CA' },
  CARetired: { of: ['Action'], meaning: 'Drops an old CA' },
  LeafIssued: { of: ['Action'], meaning: 'Issues a certificate from the current CA' },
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
