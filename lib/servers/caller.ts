// Everything in a cluster that has a caBundle, and whom it calls.

import type { KubeApi, NamespacedName } from '../kube/api.js';
import { fromBase64 } from '../kube/resources/secrets.js';
import { type CaBundleField, hostOf, type TargetObject } from './kinds.js';
import { type Bundle, type FoundBundle, readBundle } from '../pki/bundle.js';
import { once } from '../util/memo.js';
import { listOf } from '../util/words.js';
import { type Inventory, takeInventory } from './inventory.js';

/** One caBundle, and whom it is for. */
export interface FoundCaller extends Pick<TargetObject, 'owner' | 'controller'> {
  readonly source: TargetObject;
  readonly field: CaBundleField;
  /** The whole object and this one entry, as `targets` names them. */
  readonly object: string;
  readonly target: string;
  /** How many caBundles the object has. */
  readonly entries: number;
  readonly host: string;
  readonly byUrl: boolean;
  readonly service: NamespacedName | undefined;
  readonly bundle: FoundBundle;
  /** The certificates in it. */
  readonly trust: Bundle;
}

export interface Callers {
  readonly callers: readonly FoundCaller[];
  readonly open: readonly string[];
  readonly failures: readonly string[];
}

export const distinct = (items: readonly string[]): string[] => [...new Set(items)].sort();

/** Every entry that calls something, even one that verifies nothing. */
export function callersIn({ objects }: Pick<Inventory, 'objects'>): FoundCaller[] {
  return [...objects.values()].flatMap((object) =>
    object.fields.flatMap((field) => ((field.service ?? field.url) ? toCaller(object, field) : [])),
  );
}

export async function listCallers(api: KubeApi): Promise<Callers> {
  const inventory = await takeInventory(api, []);
  const all = callersIn(inventory);
  const { providersForbidden } = inventory;
  return {
    callers: all.filter(({ field }) => !field.inert),
    open: [
      ...(providersForbidden
        ? [`Gatekeeper Providers were not looked for: ${providersForbidden}`]
        : []),
      ...all.flatMap(({ object, field }) => (field.inert ? `${object} ${field.inert}` : [])),
    ],
    failures: [...inventory.unlistable.values()],
  };
}

function toCaller(source: TargetObject, field: CaBundleField): FoundCaller {
  const { kind, name, owner, controller, fields } = source;
  const { service, webhook, caBundle } = field;
  const object = `${kind === 'CustomResourceDefinition' ? 'crd' : kind.toLowerCase()}/${name}`;
  const host = hostOf(field) ?? '';
  const [, first, namespace] = /^([\w-]+)\.([\w-]+)(\.svc(\..+)?)?$/.exec(host) ?? [];
  const read = once(() => readBundle(fromBase64(caBundle)));
  return {
    source,
    field,
    object,
    target: webhook === undefined ? object : `${object}/${webhook}`,
    entries: fields.length,
    host,
    byUrl: !service,
    owner,
    controller,
    service: service ?? (first && namespace ? { namespace, name: first } : undefined),
    get bundle() {
      return read();
    },
    get trust() {
      return read().certificates;
    },
  };
}

export function objectsOf(callers: readonly FoundCaller[]): string {
  return listOf(distinct(callers.map(({ object }) => object)));
}
