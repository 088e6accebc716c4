import { itemsIn, type Job } from '../job/job.js';
import type { Permission } from '../job/permission.js';
import { CSRS } from '../kube/resources/csr.js';
import { approveRequests, MANY } from './approve.js';
import type { ApprovalRule } from './rule.js';

export function approvalsJob(configured: readonly ApprovalRule[]): Job<ApprovalRule> {
  return {
    about: { kind: 'CertificateSigningRequest', name: MANY },
    configured,
    items: ({ cluster, focus }) =>
      Promise.resolve(!focus || focus.kind === 'request' ? itemsIn(cluster, configured) : []),
    reconcile: approveRequests,
    permissions,
    watches: () => [{ resource: CSRS, focus: ({ name }) => ({ kind: 'request', name }) }],
  };
}

/** Whoever holds these can approve anything for the rule's signer: the rule binds only certrotor. */
function permissions(rule: ApprovalRule): Permission[] {
  const group = 'certificates.k8s.io';
  const needed: Permission[] = [
    { verb: 'get', group, resource: 'certificatesigningrequests' },
    { verb: 'list', group, resource: 'certificatesigningrequests' },
    { verb: 'patch', group, resource: 'certificatesigningrequests/approval' },
    // Kubernetes 1.18 takes no patch there.
    { verb: 'update', group, resource: 'certificatesigningrequests/approval' },
    { verb: 'approve', group, resource: 'signers', name: rule.signerName },
    // A request is in no namespace, and Kubernetes keeps the Events of such things here.
    { verb: 'create', group: '', resource: 'events', namespace: 'default' },
  ];
  if (rule.accessReview)
    needed.push({
      verb: 'create',
      group: 'authorization.k8s.io',
      resource: 'subjectaccessreviews',
    });
  if (rule.readsNodes) needed.push({ verb: 'get', group: '', resource: 'nodes' });
  return needed;
}
