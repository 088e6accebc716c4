// A cluster's Certificates, and how they hang together: who has which Secret, and who signs whom.

import { z } from 'zod';
import { idOf, type NamespacedName } from '../../../kube/api.js';
import { type Names, NO_NAMES } from '../../../pki/names.js';
import { oncePer } from '../../../util/memo.js';
import { groupBy } from '../../../util/values.js';
import type { Lifetime } from '../../spec.js';
import {
  type CertManager,
  type IssuerRef,
  type Signing,
  signingFor,
  underRule,
} from './issuers.js';
import { type ApiObject, GROUP, idOfObject, type Refusal } from './objects.js';
import { type Asked, lifetimeFields, lifetimeFrom, readRequest, secretName } from './request.js';

/** In one namespace. */
export const MAX_CERTIFICATES = 100;
/** Of CAs above a certificate. */
export const MAX_DEPTH = 4;

const text = (usual: string): z.ZodType<string> => z.string().min(1).catch(usual);
const strings = z.array(z.string()).catch([]);
/** Enough to place a Certificate that is refused, or only monitored. */
const outline = z.object({
  secretName: secretName.optional().catch(undefined),
  issuerRef: z
    .object({ name: text(''), kind: text('Issuer'), group: text(GROUP) })
    .catch({ name: '', kind: 'Issuer', group: GROUP }),
  isCA: z.boolean().catch(false),
  dnsNames: strings,
  ipAddresses: strings,
});
const lifetime = z.object(lifetimeFields);

export interface CertificateObject {
  /** `NAMESPACE/NAME`, as in its result. */
  readonly name: string;
  readonly namespace: string;
  readonly object: ApiObject;
  /** How many in its namespace are older. */
  readonly rank: number;
  /** Undefined if it names none that is valid. */
  readonly secret: NamespacedName | undefined;
  readonly issuerRef: IssuerRef;
  readonly isCa: boolean;
  readonly names: Names;
  readonly lifetime: Lifetime;
  readonly signing: Signing | Refusal;
}

export interface Catalogue {
  /** The oldest first. */
  readonly entries: readonly CertificateObject[];
  /** The same, by namespace. */
  readonly namespaces: ReadonlyMap<string, readonly CertificateObject[]>;
  /** The Certificate that has each Secret, by its `NAMESPACE/NAME`. */
  readonly holders: ReadonlyMap<string, CertificateObject>;
  /** The Secrets with which an issuer signs some Certificate. */
  readonly signers: ReadonlySet<string>;
}

const ageOf = oncePer(
  ({ metadata }: ApiObject) => `${metadata.creationTimestamp ?? ''} ${metadata.name}`,
);

export const byAge = (a: ApiObject, b: ApiObject): number => (ageOf(a) < ageOf(b) ? -1 : 1);

/** A watched cluster's objects outlast a visit, and each is read once. */
const outlineOf = oncePer((object: ApiObject): Omit<CertificateObject, 'rank' | 'signing'> => {
  const { namespace = '' } = object.metadata;
  const { secretName: name, issuerRef, isCA, dnsNames, ipAddresses } = outline.parse(object.spec);
  return {
    name: idOfObject(object),
    namespace,
    object,
    secret: name === undefined ? undefined : { namespace, name },
    issuerRef,
    isCa: isCA,
    names: { ...NO_NAMES, dns: dnsNames, ip: ipAddresses },
    lifetime: lifetimeFrom(lifetime.safeParse(object.spec).data ?? lifetime.parse({})),
  };
});

export function entriesOf(
  certificates: readonly ApiObject[],
  issuers: readonly ApiObject[],
  settings: CertManager,
): CertificateObject[] {
  const byId = new Map(issuers.map((issuer) => [idOfObject(issuer), issuer]));
  const counts = new Map<string, number>();
  return certificates.toSorted(byAge).map((object) => {
    const { namespace = '' } = object.metadata;
    const rank = counts.get(namespace) ?? 0;
    counts.set(namespace, rank + 1);
    const own = outlineOf(object);
    return { ...own, rank, signing: signingFor(own.issuerRef, namespace, byId, settings) };
  });
}

/** Of two that name one Secret, the one that the Secret names, or else the older. */
export async function catalogueOf(
  entries: readonly CertificateObject[],
  issuedFor: (secret: NamespacedName) => Promise<string | undefined>,
): Promise<Catalogue> {
  const holders = new Map<string, CertificateObject>();
  for (const entry of entries) {
    if (!entry.secret) continue;
    const id = idOf(entry.secret);
    if (!holders.has(id) || (await issuedFor(entry.secret)) === entry.object.metadata.name)
      holders.set(id, entry);
  }
  const groups = groupBy(entries, ({ namespace }) => namespace);
  const namespaces = new Map(groups.map((group) => [group[0].namespace, group]));
  return {
    entries,
    namespaces,
    holders,
    signers: new Set(entries.flatMap((each) => caSecretOf(each) ?? [])),
  };
}

function caSecretOf({ signing }: CertificateObject): string | undefined {
  return 'kind' in signing && signing.kind === 'ca' ? idOf(signing.secret) : undefined;
}

/** The Certificates of the CAs above it, the nearest first. In a circle it is among them. */
export function ancestorsOf(entry: CertificateObject, { holders }: Catalogue): CertificateObject[] {
  const above: CertificateObject[] = [];
  for (let last = entry; above.length <= MAX_DEPTH;) {
    const parent = holders.get(caSecretOf(last) ?? '');
    if (!parent?.isCa || above.includes(parent)) break;
    above.push((last = parent));
  }
  return above;
}

/** The same for all that chain to one root: the Secret at the top. */
export function familyOf(entry: CertificateObject, catalogue: Catalogue): string {
  const top = ancestorsOf(entry, catalogue).at(-1) ?? entry;
  if ('kind' in top.signing && top.signing.kind === 'configured') return top.issuerRef.name;
  return caSecretOf(top) ?? (top.secret ? idOf(top.secret) : top.name);
}

export interface Admitted extends Asked {
  readonly secret: NamespacedName;
  readonly signing: Signing;
}

/** What it is to get, or why nothing. */
export function admit(
  entry: CertificateObject,
  catalogue: Catalogue,
  isTaken: (secret: NamespacedName) => boolean,
): Admitted | Refusal {
  const { namespace, secret, signing } = entry;
  const invalid = (message: string): Refusal => ({ reason: 'InvalidRequest', message });
  if (entry.rank >= MAX_CERTIFICATES) {
    const message = `Only the oldest ${MAX_CERTIFICATES} Certificates of a namespace are served. Delete some.`;
    return { reason: 'DiscoveryLimit', message };
  }
  const asked = readRequest(entry.object.spec);
  if ('reason' in asked) return asked;
  if ('reason' in signing) return signing;
  const holder = secret && catalogue.holders.get(idOf(secret));
  if (!secret || holder !== entry || isTaken(secret)) {
    const rival =
      holder === entry ? "certrotor's configuration" : `the Certificate ${holder?.name ?? ''}`;
    return invalid(`Its Secret belongs to ${rival}. Give it another secretName.`);
  }
  if (!entry.isCa && catalogue.signers.has(idOf(secret)))
    return invalid('An issuer signs with its Secret. Set isCA, or give it another secretName.');
  if (signing.kind === 'ca' && !signing.rule && isTaken(signing.secret))
    return invalid("Its Issuer's Secret belongs to certrotor's configuration.");
  const above = ancestorsOf(entry, catalogue);
  if (above.length > MAX_DEPTH || above.includes(entry))
    return invalid(
      `It has more than ${MAX_DEPTH} CAs above it, or its issuers go round in a circle.`,
    );
  const allowed = underRule(asked, namespace, signing);
  return 'reason' in allowed ? allowed : { ...allowed, secret, signing };
}

/** How many a namespace gets before every other has had its turn. */
const AT_A_TURN = 8;

/** A CA goes before what it signs, and what a webhook waits for before the rest of its turn. */
export function inTurns<Item extends { readonly entry: CertificateObject }>(
  items: readonly Item[],
  catalogue: Catalogue,
  isCalled: (entry: CertificateObject) => boolean,
): Item[][] {
  const canWait = (entry: CertificateObject): number => Number(!entry.isCa && !isCalled(entry));
  const ranked = items
    .map((item) => ({ item, above: ancestorsOf(item.entry, catalogue) }))
    .sort(
      (a, b) => a.above.length - b.above.length || canWait(a.item.entry) - canWait(b.item.entry),
    );
  const counts = new Map<string, number>();
  const turns = new Map<CertificateObject, number>();
  const rounds: (Item[] | undefined)[] = [];
  for (const { item, above } of ranked) {
    const { entry } = item;
    const before = counts.get(entry.namespace) ?? 0;
    const turn = Math.max(
      Math.floor(before / AT_A_TURN),
      ...above.map((ca) => (turns.get(ca) ?? -1) + 1),
    );
    counts.set(entry.namespace, before + 1);
    turns.set(entry, turn);
    (rounds[2 * turn + canWait(entry)] ??= []).push(item);
  }
  return rounds.filter((round) => round !== undefined);
}
