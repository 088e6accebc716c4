// What one cluster has: a finding for each serving Secret. Reads only.

import { isIP } from 'node:net';
import pLimit from 'p-limit';
import type { KubeApi } from '../kube/api.js';
import { KubeError, requestFailure } from '../kube/errors.js';
import { NAMESPACES } from '../kube/namespaces.js';
import { foreignOwner } from '../kube/ownership.js';
import { fromBase64 } from '../kube/secrets.js';
import { type Slot, TARGET_TYPES, type TargetObject } from '../kube/targets.js';
import { type Bundle, union } from '../pki/bundle.js';
import { readCertificates } from '../pki/certificate.js';
import { paths } from '../pki/chain.js';
import { covers } from '../pki/names.js';
import { takeInventory } from '../reconcile/inventory.js';
import type { NamespacedName } from '../rotation/policy.js';
import type { KeyNames } from './evidence.js';
import { findServing, type Serving } from './serving-secret.js';

const SERVICES_AT_ONCE = 4;

/** A certificate's settings, as the file spells them. */
export interface Settings {
  readonly secret: string;
  readonly service: string | readonly string[];
  readonly dnsNames?: readonly string[];
  readonly ipAddresses?: readonly string[];
  readonly targets?: readonly string[];
  readonly keys?: KeyNames;
  readonly restart?: readonly string[];
  readonly mode?: 'monitor';
}

export interface Finding {
  readonly settings: Settings;
  readonly notes: readonly string[];
}

export interface Survey {
  readonly findings: readonly Finding[];
  /** What could not be worked out. */
  readonly open: readonly string[];
  /** What could not be read. */
  readonly failures: readonly string[];
  /** Omitted: unknown. */
  readonly namespaces?: readonly string[];
}

/** One caBundle, and whom it is for. */
interface Caller {
  readonly object: string;
  readonly target: string;
  readonly host: string;
  readonly byUrl: boolean;
  readonly owner: string | undefined;
  readonly service: NamespacedName | undefined;
  readonly trust: Bundle;
}

interface Group {
  readonly servings: [Serving, ...Serving[]];
  readonly services: string[];
  readonly callers: Caller[];
}

const distinct = (items: readonly string[]): string[] => [...new Set(items)].sort();
const orOmitted = (items: string[]): string[] | undefined => (items.length > 0 ? items : undefined);

export async function surveyCluster(api: KubeApi): Promise<Survey> {
  try {
    return await survey(api);
  } catch (error) {
    if (!(error instanceof KubeError)) throw error;
    return { findings: [], open: [], failures: [error.message] };
  }
}

async function survey(api: KubeApi): Promise<Survey> {
  const inventory = await takeInventory(api, []);
  const failures = [...inventory.unlistable.values()];
  const open: string[] = [];
  const providers = await TARGET_TYPES.Provider.list(api).catch((error: unknown) => {
    const { code, message } = requestFailure(error);
    if (code === 'Forbidden') open.push(`Gatekeeper Providers were not looked for: ${message}`);
    else if (code !== 'NotFound') failures.push(message);
    return [];
  });
  const callers = [...inventory.objects.values(), ...providers].flatMap((object) =>
    object.slots.flatMap((slot) => {
      if (!slot.service && !slot.url) return [];
      const caller = toCaller(object, slot);
      if (slot.inert) open.push(`${caller.object} ${slot.inert}`);
      return slot.inert ? [] : [caller];
    }),
  );

  const idOf = ({ service }: Caller): string =>
    service ? `${service.namespace}/${service.name}` : '';
  const results = await pLimit(SERVICES_AT_ONCE).map(distinct(callers.map(idOf)), async (id) => {
    const own = callers.filter((caller) => idOf(caller) === id);
    const service = own[0]?.service;
    const hosts = own.map(({ host }) => host);
    const trust = union(...own.map((caller) => caller.trust));
    const serving =
      service && (await findServing(api, { service, hosts, trust }).catch(requestFailure));
    return { id, own, namespace: service?.namespace ?? '', serving };
  });

  const groups = new Map<string, Group>();
  const strays: Caller[] = [];
  for (const { id, own, namespace, serving } of results) {
    if (serving instanceof KubeError) failures.push(`Service ${id}: ${serving.message}`);
    else if (typeof serving === 'object') {
      const secret = `${namespace}/${serving.name}`;
      const earlier = groups.get(secret);
      groups.set(secret, {
        servings: earlier ? [...earlier.servings, serving] : [serving],
        services: [...(earlier?.services ?? []), id],
        callers: [...(earlier?.callers ?? []), ...own],
      });
    } else if (!serving || own.every(({ byUrl, host }) => byUrl && !host.includes('.svc')))
      strays.push(...own);
    else open.push(`Service ${id}, called by ${objectsOf(own)}: ${serving}`);
  }
  for (const stray of strays) {
    const group = [...groups.values()].find(
      ({ servings: [{ chain }] }) =>
        chain[0] && covers(chain[0].names, stray.host) && paths(chain, stray.trust).length > 0,
    );
    if (group) group.callers.push(stray);
    else open.push(`${stray.target} calls ${stray.host} by URL, and no Secret found serves that`);
  }

  const namespaces = await api.list(NAMESPACES, { metadataOnly: true }).catch(requestFailure);
  return {
    findings: [...groups].map(([secret, group]) => toFinding(secret, group)),
    open: distinct(open),
    failures,
    namespaces:
      namespaces instanceof KubeError ? undefined : namespaces.map(({ metadata }) => metadata.name),
  };
}

function toCaller(
  { kind, name, owner }: TargetObject,
  { service, url, webhook, caBundle }: Slot,
): Caller {
  const object = `${kind === 'CustomResourceDefinition' ? 'crd' : kind.toLowerCase()}/${name}`;
  const urlHost = url && URL.canParse(url) ? new URL(url).hostname.replace(/^\[|\]$/g, '') : '';
  const [, first, namespace] = /^([\w-]+)\.([\w-]+)(\.svc(\..+)?)?$/.exec(urlHost) ?? [];
  return {
    object,
    target: webhook === undefined ? object : `${object}/${webhook}`,
    host: service ? `${service.name}.${service.namespace}.svc` : urlHost,
    byUrl: !service,
    owner,
    service: service ?? (first && namespace ? { namespace, name: first } : undefined),
    trust: readCertificates(fromBase64(caBundle)),
  };
}

function objectsOf(callers: readonly Caller[]): string {
  const objects = distinct(callers.map(({ object }) => object));
  return (
    objects.slice(0, 4).join(', ') + (objects.length > 4 ? ` and ${objects.length - 4} more` : '')
  );
}

function toFinding(secret: string, { servings, services, callers }: Group): Finding {
  const [{ keys, users, basis, chain, secret: stored }] = servings;
  const urlHosts = distinct(callers.filter(({ byUrl }) => byUrl).map(({ host }) => host));
  const frozen = users.filter((user) => user.frozen).map(({ id }) => id);
  const ids = users.map(({ id }) => id).join(', ');
  const owner =
    foreignOwner(stored?.metadata.annotations) ?? callers.find((each) => each.owner)?.owner;
  const doubt = servings.some((other) => JSON.stringify(other.keys) !== JSON.stringify(keys))
    ? 'it holds a different certificate for each Service'
    : keys.cert && keys.cert === keys.key
      ? 'one entry holds both the certificate and its key'
      : servings.find((serving) => serving.doubt)?.doubt;
  const [leaf] = chain;
  const lacking = services
    .map((id) => `${id.split('/').reverse().join('.')}.svc`)
    .filter((host) => leaf && !covers(leaf.names, host));
  const notes = [
    basis,
    `Called by ${objectsOf(callers)}.`,
    doubt && `Only monitored, because ${doubt}. Remove mode once you have checked.`,
    owner && `Owned by ${owner}, so it is monitored. Switch that off, then add takeOver: true.`,
    !doubt && lacking.length > 0 && `Reconcile will reissue it, to add ${lacking.join(', ')}.`,
    urlHosts.length > 0 && 'A target is addressed by URL, so all are listed. Add new ones here.',
    chain.length === 0 &&
      users.length > services.length &&
      `Mounted by ${ids}. Add to service any other Service that they serve it on.`,
    servings.some((serving) => serving.frozen) &&
      `A subPath mount never reloads${frozen.length > 0 ? ', hence restart' : ': replace the pods after each renewal'}.`,
    frozen.length < users.length && `If the server reads its files only once: restart: [${ids}]`,
  ];
  return {
    settings: {
      secret,
      service: services.length > 1 ? services : services.join(),
      dnsNames: orOmitted(urlHosts.filter((host) => !isIP(host))),
      ipAddresses: orOmitted(urlHosts.filter((host) => isIP(host))),
      targets: urlHosts.length > 0 ? distinct(callers.map(({ target }) => target)) : undefined,
      keys: keys.cert && keys.cert !== keys.key ? keys : undefined,
      restart: orOmitted(frozen),
      mode: doubt ? 'monitor' : undefined,
    },
    notes: notes.flatMap((note) => note || []),
  };
}
