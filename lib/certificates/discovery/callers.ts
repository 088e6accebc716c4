// Everything in a cluster that has a caBundle, and whom it calls.

import type { KubeApi, NamespacedName } from '../../kube/api.js';
import { fromBase64 } from '../../kube/resources/secrets.js';
import { type CaBundleField, hostOf, type TargetObject } from '../../kube/resources/targets.js';
import type { Bundle } from '../../pki/bundle.js';
import { readCertificates } from '../../pki/certificate.js';
import { listOf } from '../../util/words.js';
import { takeInventory } from '../observe/inventory.js';

/** One caBundle, and whom it is for. */
export interface FoundCaller extends Pick<TargetObject, 'owner' | 'controller'> {
  /** The whole object and this one entry, as `targets` names them. */
  readonly object: string;
  readonly target: string;
  /** How many caBundles the object has. */
  readonly entries: number;
  readonly host: string;
  readonly byUrl: boolean;
  readonly service: NamespacedName | undefined;
  readonly trust: Bundle;
}

export interface Callers {
  readonly callers: readonly FoundCaller[];
  readonly open: readonly string[];
  readonly failures: readonly string[];
}

export const distinct = (items: readonly string[]): string[] => [...new Set(items)].sort();

export async function listCallers(api: KubeApi): Promise<Callers> {
  const inventory = await takeInventory(api, []);
  const failures = [...inventory.unlistable.values()];
  const { providersForbidden } = inventory;
  const open = providersForbidden
    ? [`Gatekeeper Providers were not looked for: ${providersForbidden}`]
    : [];
  const callers = [...inventory.objects.values()].flatMap((object) =>
    object.fields.flatMap((field) => {
      if (!field.service && !field.url) return [];
      const caller = toCaller(object, field);
      if (field.inert) open.push(`${caller.object} ${field.inert}`);
      return field.inert ? [] : [caller];
    }),
  );
  return { callers, open, failures };
}

function toCaller(
  { kind, name, owner, controller, fields }: TargetObject,
  field: CaBundleField,
): FoundCaller {
  const { service, webhook, caBundle } = field;
  const object = `${kind === 'CustomResourceDefinition' ? 'crd' : kind.toLowerCase()}/${name}`;
  const host = hostOf(field) ?? '';
  const [, first, namespace] = /^([\w-]+)\.([\w-]+)(\.svc(\..+)?)?$/.exec(host) ?? [];
  return {
    object,
    target: webhook === undefined ? object : `${object}/${webhook}`,
    entries: fields.length,
    host,
    byUrl: !service,
    owner,
    controller,
    service: service ?? (first && namespace ? { namespace, name: first } : undefined),
    trust: readCertificates(fromBase64(caBundle)),
  };
}

export function objectsOf(callers: readonly FoundCaller[]): string {
  return listOf(distinct(callers.map(({ object }) => object)));
}
