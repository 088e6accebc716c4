// From a Service to the Secret that its pods most likely serve, and all that was seen on the way.

import { z } from 'zod';
import { idOf, type NamespacedName } from '../kube/api.js';
import { KubeError, requestFailure } from '../kube/errors.js';
import { TRUST_MARK } from '../kube/resources/metadata.js';
import type { Secret } from '../kube/resources/secrets.js';
import { type Bundle, union } from '../pki/bundle.js';
import { paths } from '../pki/chain.js';
import { covers } from '../pki/names.js';
import { isOurs } from '../pki/spec.js';
import { parseJson } from '../util/values.js';
import { type Caller, type Destination, trustOf } from './caller.js';
import { environmentOf, type Mount, mountsOf, type PodSpec } from './pods.js';
import {
  awaitedKeys,
  CA_KEY,
  caKeyEntry,
  entriesOfSecret,
  type Evidence,
  examine,
  type KeyNames,
  namesCa,
  type SecretEntries,
  signsFor,
  unusual,
  weight,
} from './secret.js';
import { type ClusterView, podSpecsBehind } from './view.js';

interface Candidate {
  readonly stored: SecretEntries;
  /** Undefined: it holds no serving certificate. */
  readonly evidence: Evidence | undefined;
  /** How the Service's pods take in its certificate and key. */
  readonly mounts: readonly Mount[];
}

/** How many Secrets of one namespace are read in the search for a certificate. */
export const MAX_SEARCHED = 50;

/** What a server's callers ask of its certificate. */
interface Demand {
  readonly hosts: readonly string[];
  readonly trust: Bundle;
}

export interface Serving extends Candidate {
  readonly keys: KeyNames;
  /** Whether any pod or workload was found. */
  readonly hasPods: boolean;
  /** The other Secrets that were read. */
  readonly neighbours: readonly Candidate[];
  /** Why the rest of the namespace is unknown. */
  readonly unsearched: string | undefined;
}

/** The Secret that a server is meant to serve. */
export interface ServingSecret {
  readonly kind: 'found';
  readonly at: NamespacedName;
  readonly chain: Bundle;
  /** Undefined: none has a key that fits. */
  readonly keyEntry: string | undefined;
  /** No earlier than its data was last changed. */
  readonly writtenAt: number;
  /** The configuration names it, the pods require it or the callers trust it. */
  readonly isLikely: boolean;
  /** Of the pods that an earlier run saw serve it. */
  readonly witnesses?: readonly string[] | undefined;
  /** Given where it was searched for. */
  readonly search?: Serving | undefined;
}

export type SecretMatch = ServingSecret | (NoSecret & { readonly awaited?: string | undefined });

const secretsNamed = (candidates: readonly Candidate[]): string =>
  candidates.map(({ stored }) => stored.name).join(', ');

/** `none`: no Secret holds its certificate. `unseen`: one may, and there is no telling which. */
export interface NoSecret {
  readonly kind: 'none' | 'unseen';
  readonly why: string;
  /** Its pods require this one, and its certificate is meant for the server but of no use. */
  readonly unusable?: Unusable | undefined;
  /** Its pods require a Secret whose pair its callers would refuse. This is when that was written. */
  readonly suspectSince?: number | undefined;
}

interface Unusable {
  readonly secret: string;
  readonly evidence: Evidence;
}

/** The Secret that the Service's annotation names, or that has a record of its certificate. */
export interface Expected {
  readonly secret: string;
  readonly isAsked: boolean;
}

export function demandOf(callers: readonly Caller[]): Demand {
  const verifying = callers.filter(({ skipsVerify }) => !skipsVerify);
  return { hosts: verifying.map(({ host }) => host), trust: trustOf(verifying) };
}

const datedMark = z.object({ at: z.string() });

/** Any write makes its manager's time, and certrotor notes its own where it gives that up. */
export function lastWriteTo({ metadata }: Secret): number {
  const { creationTimestamp, managedFields = [], annotations = {} } = metadata;
  const marks = Object.entries(annotations).filter(([key]) => key.startsWith(TRUST_MARK));
  const times = [
    creationTimestamp,
    ...managedFields.map(({ time }) => time),
    ...marks.map(([, text]) => datedMark.safeParse(parseJson(text)).data?.at),
  ].flatMap((text) => Date.parse(text ?? '') || []);
  // With no manager, nothing dates a later change.
  return managedFields.length > 0 ? Math.max(...times) : Infinity;
}

export interface SearchOptions {
  readonly expected?: Expected | undefined;
  /** False: a mounted Secret that the callers accept ends the search. No write may rest on that. */
  readonly isThorough?: boolean;
}

/** Rejects if a Secret that it needs may not be read. */
export async function findServing(
  view: ClusterView,
  service: NamespacedName,
  callers: readonly Caller[],
  { expected, isThorough = true }: SearchOptions = {},
): Promise<Serving | NoSecret> {
  const { namespace } = service;
  const demand = demandOf(callers);
  const { specs } = await podSpecsBehind(view, service);
  const mounts = specs.flatMap(mountsOf);
  const read = (names: readonly string[]): Promise<Candidate[]> =>
    Promise.all(
      names.map(async (name) =>
        toCandidate(entriesOfSecret(name, await view.secret({ namespace, name })), demand, specs),
      ),
    );

  const known = [...new Set([...mounts, expected ?? []].flat().map(({ secret }) => secret))].sort();
  const mounted = await read(known);
  const [only, rival] = mounted.filter(
    ({ evidence, mounts }) => evidence?.named && mounts.length > 0,
  );
  const isPlain = !isThorough && only?.evidence?.trusted && !rival;
  const listed = isPlain ? [] : await view.likelySecrets(namespace).catch(requestFailure);
  // Those that are called a CA come first, since to miss one is to miss an owner.
  const names = (listed instanceof KubeError ? [] : listed)
    .filter((name) => !known.includes(name))
    .sort((a, b) => Number(namesCa(b)) - Number(namesCa(a)));
  const others = await read(names.slice(0, MAX_SEARCHED)).catch(requestFailure);
  const refusal = [listed, others].find((each) => each instanceof KubeError);
  const unread = names.slice(MAX_SEARCHED);
  const candidates = [...mounted, ...(others instanceof KubeError ? [] : others)];

  const [chosen, ...rivals] = preferring(expected, candidates, shortlist(candidates, demand));
  if (!chosen) return whyNone(candidates, demand, refusal ?? unread.length === 0);
  if (rivals.length > 0) {
    const why = `these Secrets fit equally well: ${secretsNamed([chosen, ...rivals])}`;
    return { kind: 'unseen', why };
  }
  const { stored, evidence } = chosen;
  const overLimit = unread.some(namesCa) ? `more than ${MAX_SEARCHED} are called a CA` : undefined;
  return {
    ...chosen,
    keys: evidence ? unusual(evidence.entries) : (awaitedKeys(stored.data, chosen.mounts) ?? {}),
    hasPods: specs.length > 0,
    neighbours: candidates.filter((candidate) => candidate !== chosen),
    unsearched: refusal?.message ?? overLimit,
  };
}

/** With whatever rights there are. A certificate of no use counts too, since calls fail by it. */
export async function matchSecret(
  view: ClusterView,
  { service, callers }: Destination,
  isThorough: boolean,
): Promise<SecretMatch> {
  if (!service) return { kind: 'none', why: 'it is called by a URL' };
  if (!(await view.backend(service)).service || callers.every(({ skipsVerify }) => skipsVerify))
    return { kind: 'none', why: 'nothing verifies it' };
  const find = (expected?: Expected): Promise<Serving | NoSecret> =>
    findServing(view, service, callers, { expected, isThorough }).catch((error: unknown) => ({
      kind: 'unseen',
      why: requestFailure(error).message,
    }));

  const first = await find();
  const unusable = 'stored' in first ? undefined : first.unusable;
  const found = unusable ? await find({ secret: unusable.secret, isAsked: true }) : first;
  if (!('stored' in found)) return found;

  const { stored, mounts, hasPods } = found;
  const evidence = unusable?.evidence ?? found.evidence;
  const at = { namespace: service.namespace, name: stored.name };
  const isRequired = mounts.some(({ optional }) => !optional);
  if (!evidence || !stored.secret) {
    const why = `the Secret ${idOf(at)}, which its pods mount, ${stored.secret ? 'is empty' : 'does not exist'}`;
    return { kind: 'unseen', why, awaited: isRequired ? idOf(at) : undefined };
  }
  // It may be left from an earlier install, beside a server that works.
  const isDoubted = !evidence.trusted && trustOf(callers).length > 0;
  if (hasPods && mounts.length === 0 && isDoubted && !evidence.chain.some(isOurs)) {
    const why = `the Secret ${idOf(at)} has its name, but no pod mounts that and no caBundle trusts it`;
    return { kind: 'unseen', why };
  }
  return {
    kind: 'found',
    at,
    chain: evidence.chain,
    keyEntry: evidence.paired ? (evidence.entries.key ?? '') : undefined,
    writtenAt: lastWriteTo(stored.secret),
    isLikely: isRequired || evidence.trusted,
    search: { ...found, evidence },
  };
}

/** Where the key of the CA is. `usual`: in the Secret, where a renewal will use it. */
export type CaKeyPlace =
  | { readonly at: 'usual' | 'nowhere' }
  | { readonly at: 'entry' | 'secret'; readonly name: string }
  | { readonly at: 'unknown'; readonly cause: string };

export function locateCaKey(
  { stored, evidence, neighbours, unsearched }: Serving,
  { hosts, trust }: Demand,
): CaKeyPlace {
  const chain = evidence?.chain ?? [];
  const entry = caKeyEntry(stored, chain, []);
  if (entry) return entry === CA_KEY ? { at: 'usual' } : { at: 'entry', name: entry };
  const issuers = union(trust, evidence?.cas ?? []);
  const keeper = neighbours.find(
    (other) =>
      caKeyEntry(other.stored, chain, issuers) ??
      (!evidence?.trusted && signsFor(other.stored, hosts, trust)),
  );
  if (keeper) return { at: 'secret', name: keeper.stored.name };
  return unsearched === undefined ? { at: 'nowhere' } : { at: 'unknown', cause: unsearched };
}

/** What ties the Secret to the Service, whether or not that is enough. */
export function whyServed({ stored, evidence, mounts }: Serving): string {
  const isMounted = mounts.length > 0;
  if (!evidence) {
    const verb = mounts.some(({ optional }) => !optional) ? 'require' : 'mount';
    return `The pods ${verb} it for TLS, and it is ${stored.secret ? 'empty' : 'not made yet'}`;
  }
  const mount = isMounted ? 'The pods mount it' : 'No pod is seen to mount it';
  if (!evidence.named) return `${mount}, and the caBundle trusts it`;
  const trusted = evidence.trusted ? ' and is trusted by the caBundle' : '';
  return `${mount}, ${isMounted ? 'and' : 'but'} its certificate has the Service's name${trusted}`;
}

function toCandidate(
  stored: SecretEntries,
  { hosts, trust }: Demand,
  specs: readonly PodSpec[],
): Candidate {
  const evidence = examine(stored, hosts, trust);
  const key = evidence?.entries.key;
  // Variables hold all sorts of things, so they count only for a Secret that has the certificate.
  const all = specs.flatMap((spec) => [
    ...mountsOf(spec),
    ...(evidence?.named ? environmentOf(spec) : []),
  ]);
  // A pod that takes only the CA entry is a client of the server, and cannot be the server.
  const mounts = all.filter(
    ({ secret, items }) =>
      secret === stored.name && (!key || items.length === 0 || items.some((i) => i.key === key)),
  );
  return { stored, evidence, mounts };
}

/** The candidates of the most telling kind that there is. */
function shortlist(candidates: readonly Candidate[], { hosts, trust }: Demand): Candidate[] {
  const mounted = candidates.filter(({ mounts }) => mounts.length > 0);
  const named = candidates.filter(({ evidence }) => evidence?.named);
  const empty = mounted.filter(({ stored, mounts }) => awaitedKeys(stored.data, mounts));
  const required = empty.filter(({ mounts }) => mounts.some(({ optional }) => !optional));
  const signsItsOwn = candidates.some(({ stored }) => signsFor(stored, hosts, trust));
  const kinds = [
    best(named.filter((candidate) => mounted.includes(candidate))),
    trust.length === 0 ? required : [],
    best(named.filter(({ evidence }) => evidence?.trusted)),
    best(mounted),
    required,
    best(named),
    signsItsOwn ? [] : empty,
  ];
  return kinds.find((kind) => kind.length > 0) ?? [];
}

/** The expected one, unless another has better evidence. While pods move, the one that is asked for. */
function preferring(
  expected: Expected | undefined,
  all: readonly Candidate[],
  likeliest: readonly Candidate[],
): readonly Candidate[] {
  const own = all.find(({ stored }) => stored.name === expected?.secret);
  if (!own) return likeliest;
  const isMounted = own.mounts.length > 0;
  const isBeaten = likeliest.some(
    ({ mounts, evidence }) => mounts.length > 0 || (!isMounted && evidence?.trusted),
  );
  return likeliest.includes(own) || (isMounted && expected?.isAsked) || !isBeaten
    ? [own]
    : likeliest;
}

function best(candidates: readonly Candidate[]): Candidate[] {
  const score = ({ evidence }: Candidate): number => (evidence ? weight(evidence) : 0);
  const top = Math.max(1, ...candidates.map(score));
  return candidates.filter((candidate) => score(candidate) === top);
}

/** With neither the name nor a key, a certificate may be mounted only to be trusted. */
function unusableIn({ mounts, stored }: Candidate, { hosts, trust }: Demand): Unusable[] {
  if (mounts.every(({ optional }) => optional)) return [];
  return stored.chains.flatMap(({ name, chain }) => {
    const [leaf] = chain;
    if (!leaf || namesCa(name) || paths(chain, trust).length === 0) return [];
    const named = hosts.some((host) => covers(leaf.names, host));
    const paired = stored.keys.some(({ key }) => key.matches(leaf));
    const found = { chain, entries: { cert: name }, cas: [], copy: undefined };
    const evidence = { ...found, named, trusted: true, paired };
    return named || paired ? { secret: stored.name, evidence } : [];
  });
}

/** `isWhole`: whether all of the namespace was searched, or why none of it. */
function whyNone(
  candidates: readonly Candidate[],
  server: Demand,
  isWhole: boolean | KubeError,
): NoSecret {
  const { hosts, trust } = server;
  const authorities = candidates.filter(({ stored }) => signsFor(stored, hosts, trust));
  // A certificate that is wrong in every way is not recognised, and yet may be the one served.
  const suspects = candidates.filter(
    (each) =>
      each.mounts.length > 0 &&
      !authorities.includes(each) &&
      (each.stored.keys.length > 0 || each.stored.data['tls.crt']),
  );
  if (suspects.length > 0) {
    const why = `its pods mount the Secret ${secretsNamed(suspects)}, which holds no pair that its callers would accept`;
    const [unusable] = suspects.flatMap((each) => unusableIn(each, server));
    const writes = suspects.flatMap(({ stored: { secret, keys }, mounts }) =>
      secret && keys.length > 0 && mounts.some(({ optional }) => !optional)
        ? lastWriteTo(secret)
        : [],
    );
    const suspectSince = writes.length > 0 ? Math.max(...writes) : undefined;
    return { kind: 'unseen', why, unusable, suspectSince };
  }
  if (authorities.length > 0) {
    const why = `the Secret ${secretsNamed(authorities)} holds a CA and its key, not a serving certificate, and must be left alone; the server probably signs its own`;
    return { kind: 'none', why };
  }
  if (isWhole instanceof KubeError) throw isWhole;
  return {
    kind: isWhole ? 'none' : 'unseen',
    why: `no Secret holds its certificate, among those mounted or ${isWhole ? 'the rest of' : `the first ${MAX_SEARCHED} in`} the namespace; the server may make its own`,
  };
}
