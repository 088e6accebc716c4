// What is found cannot be named beforehand, so each right is the whole cluster's.

import type { Interest } from '../../job/job.js';
import { allow, type Permission } from '../../job/permission.js';
import { NAMESPACES } from '../../kube/resources/core.js';
import { permissions, targetInterests } from '../permissions.js';
import type { FinderSettings } from './settings.js';

/** One of the template's rights, for every certificate that may be found. */
export function everywhere({ verb, group, resource, optional }: Permission): Permission {
  return { verb, group, resource, ...(optional && { optional }) };
}

export function commonPermissions({ template, namespaceSelector }: FinderSettings): Permission[] {
  return [
    ...permissions(template).map(everywhere),
    ...(namespaceSelector ? allow(['list'], NAMESPACES) : []),
  ];
}

/** A change to one of these starts a search of its namespace, or of the cluster if it has none. */
export function searchOn(interest: Omit<Interest, 'focus'>): Interest {
  return { ...interest, focus: ({ namespace }) => ({ kind: 'discovery', namespace }) };
}

export function commonWatches({ template, namespaceSelector }: FinderSettings): Interest[] {
  const ofNamespaces: Interest[] = [
    { resource: NAMESPACES, focus: ({ name }) => ({ kind: 'discovery', namespace: name }) },
  ];
  return [...targetInterests(template).map(searchOn), ...(namespaceSelector ? ofNamespaces : [])];
}
