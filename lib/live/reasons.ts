export type LiveReason =
  /** Healthy: every ready pod, or every address, serves the Secret's leaf. */
  | 'CertificateServed'
  /** Due: one serves another leaf, which every target still trusts. */
  | 'StaleCertificateServed'
  /** Broken: one serves a leaf that is out of date, lacks the name, or that a target distrusts. */
  | 'BadCertificateServed'
  /** Unreachable: the Service is missing, has no such port, or selects no ready pod. */
  | 'NoReadyPod'
  /** Unreachable: a pod or an address could not be asked, or gave no handshake. */
  | 'ProbeFailed';
