// What is found cannot be named beforehand, so each right is the whole cluster's.

import type { Interest } from '../../../job/job.js';
import { allow, type Permission } from '../../../job/permission.js';
import { NAMESPACES, SERVICES } from '../../../kube/resources/core.js';
import { SECRETS } from '../../../kube/resources/secrets.js';
import { permissions as ofCertificate, targetInterests } from '../../permissions.js';
import { PODS, WORKLOADS } from '../mounts.js';
import { ALL, type Discovery } from './settings.js';

/** One of the template's rights, for every certificate that may be found. */
export function everywhere({ verb, group, resource, optional }: Permission): Permission {
  return { verb, group, resource, ...(optional && { optional }) };
}

export function permissions({ template, namespaceSelector, issuerFor }: Discovery): Permission[] {
  const { mode } = template;
  return [
    ...ofCertificate(template).map(everywhere),
    ...allow(mode === 'manage' ? ['get', 'list'] : ['get'], SERVICES),
    ...[SECRETS, PODS, ...WORKLOADS].flatMap((type) => allow(['list'], type)),
    ...(namespaceSelector ? allow(['list'], NAMESPACES) : []),
    ...(issuerFor(ALL)?.permissions(mode) ?? []),
  ];
}

/** Secrets are left out: all of a cluster's change too often, and no event source may read them. */
export function watches({ template, namespaceSelector, issuerFor }: Discovery): Interest[] {
  const ofAll = [...targetInterests(template), ...(issuerFor(ALL)?.watches() ?? [])];
  const ofNamespaces: Interest[] = [
    { resource: NAMESPACES, focus: ({ name }) => ({ kind: 'discovery', namespace: name }) },
  ];
  return [
    ...ofAll.map((interest): Interest => ({ ...interest, focus: () => ({ kind: 'discovery' }) })),
    { resource: SERVICES, focus: ({ namespace }) => ({ kind: 'discovery', namespace }) },
    ...(namespaceSelector ? ofNamespaces : []),
  ];
}
