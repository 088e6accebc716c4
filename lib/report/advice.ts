import type { ResultReason } from '../job/reasons.js';

/** What to do, for the reasons whose message gives only the cause. */
export const ADVICE: Partial<Record<ResultReason, string>> = {
  ConnectionFailed: "Check the API server's address, and the network between it and certrotor.",
  Timeout:
    'Check the network, HTTPS_PROXY and the load on the API server, or raise requestTimeout.',
  TlsFailed: "Check the CA and the server name in the cluster's kubeconfig.",
  BadCredentials: "Mend the cluster's kubeconfig, or its entry in the source.",
  Unauthorized: "Replace the cluster's credential. certrotor clusters shows when it ends.",
  Forbidden: 'Apply the output of certrotor manifests to this cluster.',
  ServerError: "Check the API server's health. The next reconcile tries again.",
  BadResponse: 'Check that the address is an API server, and any proxy in front of it.',
  TargetUnwritable:
    'Allow the write: apply certrotor manifests, or exempt certrotor from the policy.',
  DiscoveryIncomplete: 'Apply the output of certrotor manifests, so that every target can be seen.',
  RestartFailed: 'Check the names under restart, and apply the output of certrotor manifests.',
  NamespaceMissing: 'Install the product, or leave this cluster out with clusterSelector.',
};
