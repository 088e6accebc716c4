// Where a search has to look, when an object with caBundles has changed.
import { idOf } from '../../kube/api.js';
import { callersOf, serviceOf } from '../../servers/caller.js';
import type { Inventory } from '../../servers/inventory.js';
import { type CallerObject, type ObjectKey, objectName } from '../../servers/kinds.js';
import { isCertManager } from '../../servers/renewal.js';
import { API_SERVER } from '../../servers/server.js';
import { injectionOf } from '../spec.js';
import { placeIn } from './cert-manager/injection.js';
import { ALL, scopeFor } from './names.js';

/** Those of the Services that it calls, and of what its annotation names. */
export function scopesOf(object: CallerObject | undefined): string[] {
  const callers = object ? callersOf(object) : [];
  const injection = callers.length > 0 && injectionOf(object?.metadata.annotations);
  if (callers.some(isCertManager)) return [ALL];
  const places = [...callers.map(serviceOf), ...(injection ? [placeIn(injection)] : [])];
  return [...new Set(places.map((at) => scopeFor({ namespace: at?.namespace })))];
}

/** Before the object is read again: where it led, and where it matters without leading there. */
export function scopesBefore(last: Inventory, key: ObjectKey, isDeleted: boolean): string[] {
  const { objects, crds } = last;
  const { kind, name } = key;
  const passesCallsOn = ({ clients }: CallerObject): boolean =>
    clients.some(({ service }) => service && idOf(service) === API_SERVER);
  const mattersEverywhere =
    (kind === 'APIService' && [...objects.values()].some(passesCallsOn)) ||
    // That a CRD comes or goes tells whether a product is installed.
    (kind === 'CustomResourceDefinition' && (isDeleted || !crds?.has(name)));
  return mattersEverywhere ? [ALL] : scopesOf(objects.get(objectName(key)));
}
