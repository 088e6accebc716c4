// What was seen of one Service's Secret, reduced to the facts that the decision rests on.

import { foreignOwner, likelyController } from '../../kube/resources/ownership.js';
import { isMadeByUs } from '../../kube/resources/secrets.js';
import { type Bundle, holds, same, union } from '../../pki/bundle.js';
import { covers } from '../../pki/names.js';
import { isOurs } from '../../pki/spec.js';
import { CA_KEY, KNOWN_KEY_NAMES } from '../plan/facts/layout.js';
import { caKeyEntry, namesCa, signsFor } from './authority.js';
import type { FoundCaller } from '../../servers/caller.js';
import type { Facts } from '../sources/discovered/decision.js';
import type { Evidence } from '../../servers/secret.js';
import type { Serving } from '../../servers/locate-secret.js';

export function gatherFacts(serving: Serving, callers: readonly FoundCaller[]): Facts {
  const { stored, evidence, neighbours } = serving;
  const metadata = stored.secret?.metadata;
  const trust = union(...callers.map((caller) => caller.trust));
  const hosts = callers.map(({ host }) => host);
  const rival = neighbours.find((other) => other.evidence?.named && other.evidence.trusted);
  const controlled = callers.find(({ controller }) => controller);
  const controller = metadata && likelyController(metadata);
  const { cert, key, ca } = evidence?.entries ?? {};
  return {
    mount: mountOf(serving),
    content: evidence ? (evidence.named ? 'named' : 'misnamed') : metadata ? 'empty' : 'absent',
    trust: evidence?.trusted ? 'trusted' : trust.length > 0 ? 'other' : 'none',
    rival: rival?.stored.name,
    calledCa: [stored.name, ...serving.mounts.map(({ mountPath }) => mountPath)].some(namesCa),
    maySign: evidence?.chain[0]?.maySign ?? false,
    combined: cert !== undefined && cert === key,
    copy: evidence?.copy,
    isOurs: isStillOurs(serving),
    owner: markedOwner(serving) ?? callers.find(({ owner }) => owner)?.owner,
    controller: controller
      ? { name: controller, of: 'the Secret' }
      : controlled?.controller
        ? { name: controlled.controller, of: controlled.object }
        : undefined,
    caKey: locateCaKey(serving, hosts, trust),
    pinned: evidence !== undefined && isPinned(evidence, hosts, trust),
    trustsCaEntry: evidence?.cas.some((member) => holds(trust, member)) ?? false,
    // The standard names are everybody's, and so say nothing of who made the Secret.
    knownMaker: KNOWN_KEY_NAMES.some(
      (known) => cert !== 'tls.crt' && known.cert === cert && known.key === key && known.ca === ca,
    ),
  };
}

/** A record outlives an install, and the next one may bring an owner of its own. */
function isStillOurs({ stored, evidence, hasRecord, record }: Serving): boolean {
  const { labels } = stored.secret?.metadata ?? {};
  const isLabelled = isMadeByUs(labels);
  const leaf = evidence?.chain[0];
  return hasRecord ? !leaf || isOurs(leaf) || same(leaf, record?.leaf) : isLabelled;
}

function mountOf({ backend, mounts }: Serving): Facts['mount'] {
  if (!backend.mounts) return 'unknown';
  if (mounts.length === 0) return 'none';
  return mounts.every(({ optional }) => optional) ? 'optional' : 'required';
}

/** OpenShift's mark is on the Service, with the Secret's name, before there is a Secret. */
function markedOwner({ stored, backend }: Serving): string | undefined {
  const aboutIt = Object.entries(backend.annotations).filter(([, value]) => value === stored.name);
  return (
    foreignOwner(stored.secret?.metadata.annotations) ?? foreignOwner(Object.fromEntries(aboutIt))
  );
}

function locateCaKey(
  { stored, evidence, neighbours, unsearched }: Serving,
  hosts: readonly string[],
  trust: Bundle,
): Facts['caKey'] {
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

/** An earlier leaf counts too: the operator may not have caught up with the Secret yet. */
function isPinned({ chain, cas }: Evidence, hosts: readonly string[], trust: Bundle): boolean {
  const [leaf] = chain;
  if (!leaf || holds(cas, leaf)) return false;
  return trust.some(
    (member) =>
      same(member, leaf) ||
      (!member.maySign && !holds(cas, member) && hosts.some((host) => covers(member.names, host))),
  );
}
