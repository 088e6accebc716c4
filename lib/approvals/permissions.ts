import type { Permission } from '../job/permission.js';
import type { ApprovalRule } from './rule.js';

const group = 'certificates.k8s.io';

/** Whoever holds these can approve anything for the rule's signer: the rule binds only certrotor. */
export function approvalPermissions(rule: ApprovalRule): Permission[] {
  const permissions: Permission[] = [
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
    permissions.push({
      verb: 'create',
      group: 'authorization.k8s.io',
      resource: 'subjectaccessreviews',
    });
  if (rule.readsNodes) permissions.push({ verb: 'get', group: '', resource: 'nodes' });
  return permissions;
}
