import type { ClusterSource, Renew } from '../clusters/settings.js';
import { allow, type Permission, type Subject } from '../job/permission.js';
import { CSRS } from '../kube/resources/csr.js';
import { SECRETS } from '../kube/resources/secrets.js';
import type { Renewable } from './inspect.js';

const TOKENS = { apiVersion: 'v1', plural: 'serviceaccounts/token' };
const APPROVALS = { ...CSRS, plural: `${CSRS.plural}/approval` };
const SIGNERS = { ...CSRS, plural: 'signers' };

export function subjectOf(held: Renewable): Subject {
  return held.kind === 'token'
    ? { kind: 'ServiceAccount', namespace: held.namespace, name: held.account }
    : { kind: 'User', name: held.certificate.x509.subject };
}

/** As `renewalPermissions`, for a cluster of this source whose credential may not exist yet. */
export function memberPermissions(source: ClusterSource, subject: Subject): Permission[] {
  return renewalPermissions('renew' in source ? source.renew : undefined, subject);
}

/** What a subject needs to renew its own token if it is a service account, and else its certificate. */
export function renewalPermissions(renew: Renew | undefined, subject: Subject): Permission[] {
  if (!renew) return [];
  if (subject.kind === 'ServiceAccount')
    return allow(['create'], TOKENS, { namespace: subject.namespace, name: subject.name });
  // A request is named after a key that does not exist yet, so RBAC cannot name it.
  const toAsk = allow(['get', 'create'], CSRS);
  if (!renew.approve) return toAsk;
  return [
    ...toAsk,
    ...allow(['patch', 'update'], APPROVALS),
    ...allow(['approve'], SIGNERS, { name: 'kubernetes.io/kube-apiserver-client' }),
  ];
}

/** What storing the renewed credentials of this source needs in the hub. */
export function hubPermissions(source: ClusterSource): Permission[] {
  if (source.type !== 'secrets' || !source.renew) return [];
  return allow(['get', 'patch'], SECRETS, { namespace: source.namespace });
}
