// From a Service to the Secret that its pods most likely serve, and all that was seen on the way.

import { KubeError, requestFailure } from '../kube/errors.js';
import { type Bundle, union } from '../pki/bundle.js';
import { paths } from '../pki/chain.js';
import { covers } from '../pki/names.js';
import { MAX_SEARCHED } from '../certificates/observe/likely-secrets.js';
import type { RotationRecord } from '../certificates/record/record.js';
import { namesCa, signsFor } from '../certificates/discovery/authority.js';
import type { FoundCaller } from './caller.js';
import { awaitedKeys, type Evidence, examine, type KeyNames, unusual, weight } from './secret.js';
import type { Mount } from './pods.js';
import type { NamespaceReader, Search, ServiceMounts } from './view.js';
import type { Stored } from '../certificates/discovery/stored.js';

export interface CalledService {
  readonly name: string;
  readonly hosts: readonly string[];
  readonly trust: Bundle;
}

interface Candidate {
  readonly stored: Stored;
  /** Undefined: it holds no serving certificate. */
  readonly evidence: Evidence | undefined;
  /** How the Service's pods take in its certificate and key. */
  readonly mounts: readonly Mount[];
}

export interface Serving extends Candidate {
  readonly keys: KeyNames;
  readonly backend: ServiceMounts;
  /** The other Secrets that were read. */
  readonly neighbours: readonly Candidate[];
  /** Why the rest of the namespace is unknown. */
  readonly unsearched: string | undefined;
  readonly hasRecord: boolean;
  readonly record: RotationRecord | undefined;
  /** The workloads that mount it, as `restart` names them. */
  readonly users: readonly { readonly id: string; readonly frozen: boolean }[];
}

const namesOf = (candidates: readonly Candidate[]): string =>
  candidates.map(({ stored }) => stored.name).join(', ');

/** `none`: no Secret holds its certificate. `unseen`: one may, and there is no telling which. */
export interface NoSecret {
  readonly kind: 'no-service' | 'none' | 'unseen';
  readonly why: string;
  /** Its pods require this one, and its certificate is meant for the server but of no use. */
  readonly spoilt?: Spoilt | undefined;
}

interface Spoilt {
  readonly secret: string;
  readonly evidence: Evidence;
}

/** The Secret that the Service's annotation names, or that has a record of its certificate. */
export interface Expected {
  readonly secret: string;
  readonly isAsked: boolean;
}

export function calledService(name: string, callers: readonly FoundCaller[]): CalledService {
  const hosts = callers.map(({ host }) => host);
  return { name, hosts, trust: union(...callers.map(({ trust }) => trust)) };
}

export async function findServing(
  reader: NamespaceReader,
  server: CalledService,
  expected?: Expected,
): Promise<Serving | NoSecret> {
  const backend = await reader.backend(server.name);
  if (!backend) return { kind: 'no-service', why: 'the Service does not exist' };
  const { mounts = [] } = backend;
  const mountedNames = [
    ...new Set([...mounts, expected ?? []].flat().map(({ secret }) => secret)),
  ].sort();
  const mounted = await Promise.all(mountedNames.map((name) => reader.secret(name)));
  const search = await reader.search().catch(requestFailure);
  const others = search instanceof KubeError ? [] : search.secrets;
  const candidates = [...new Set([...mounted, ...others])].map((stored) =>
    toCandidate(stored, server, mounts),
  );

  const [chosen, ...rivals] = preferring(expected, candidates, shortlist(candidates, server));
  if (!chosen) return whyNone(candidates, server, search);
  if (rivals.length > 0)
    return {
      kind: 'unseen',
      why: `these Secrets fit equally well: ${namesOf([chosen, ...rivals])}`,
    };

  const { stored, evidence } = chosen;
  return {
    ...chosen,
    keys: evidence ? unusual(evidence.entries) : (awaitedKeys(stored.data, chosen.mounts) ?? {}),
    backend,
    neighbours: candidates.filter((candidate) => candidate !== chosen),
    unsearched: search instanceof KubeError ? search.message : overLimit(search),
    hasRecord: await reader.hasRecord(stored.name),
    record: await reader.record(stored.name),
    users: (await reader.templates()).flatMap(({ id, mounts }) => {
      const own = mounts.filter(({ secret }) => secret === stored.name);
      return own.length > 0 ? [{ id, frozen: own.some(({ frozen }) => frozen) }] : [];
    }),
  };
}

function overLimit({ unread }: Search): string | undefined {
  return unread.some(namesCa) ? `more than ${MAX_SEARCHED} are called a CA` : undefined;
}

function toCandidate(
  stored: Stored,
  { hosts, trust }: CalledService,
  all: readonly Mount[],
): Candidate {
  const evidence = examine(stored, hosts, trust);
  const key = evidence?.entries.key;
  // A pod that takes only the CA entry is a client of the server, and cannot be the server.
  const mounts = all.filter(
    ({ secret, items }) =>
      secret === stored.name && (!key || items.length === 0 || items.some((i) => i.key === key)),
  );
  return { stored, evidence, mounts };
}

/** The candidates of the most telling kind that there is. */
function shortlist(candidates: readonly Candidate[], { hosts, trust }: CalledService): Candidate[] {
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
function spoiltIn({ mounts, stored }: Candidate, { hosts, trust }: CalledService): Spoilt[] {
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

function whyNone(
  candidates: readonly Candidate[],
  server: CalledService,
  search: Search | KubeError,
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
    const why = `its pods mount the Secret ${namesOf(suspects)}, which holds no pair that its callers would accept`;
    const [spoilt] = suspects.flatMap((each) => spoiltIn(each, server));
    return { kind: 'unseen', why, spoilt };
  }
  if (authorities.length > 0) {
    const why = `the Secret ${namesOf(authorities)} holds a CA and its key, not a serving certificate, and must be left alone; the server probably signs its own`;
    return { kind: 'none', why };
  }
  if (search instanceof KubeError) throw search;
  const isWhole = search.unread.length === 0;
  return {
    kind: isWhole ? 'none' : 'unseen',
    why: `no Secret holds its certificate, among those mounted or ${isWhole ? 'the rest of' : `the first ${MAX_SEARCHED} in`} the namespace; the server may make its own`,
  };
}
