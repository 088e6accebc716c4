// From a called Service to its Secret. A search takes about ten requests, so the two common cases
// have a shortcut: a Secret that certrotor has managed, and a mounted one that it is not to manage.

import { type NamespacedName, serviceHost } from '../../../kube/api.js';
import { foreignOwner } from '../../../kube/resources/ownership.js';
import { holds } from '../../../pki/bundle.js';
import { MAX_SEARCHED } from '../../observe/likely-secrets.js';
import { type RotationRecord, trust } from '../../plan/record.js';
import { type CertificateSpec, isIssuedTo } from '../../plan/spec.js';
import { decide, type Facts } from '../decision.js';
import { examine, type KeyNames, unusual } from '../evidence.js';
import { gatherFacts } from '../facts.js';
import type { NamespaceReader } from '../namespace.js';
import { calledService, findServing, type NoSecret, type Serving } from '../serving-secret.js';
import type { CalledServer } from './candidates.js';

/** One Service's tie to a Secret in its namespace. */
export interface Tie {
  readonly service: NamespacedName;
  readonly secret: string;
  readonly found: NonNullable<CertificateSpec['found']>;
  /** Omitted: as the record or the defaults have them. */
  readonly keys?: KeyNames;
  /** Why it is not to be managed. */
  readonly objection?: string | undefined;
  /** Its pods cannot start without the Secret, so that is made even while they serve another. */
  readonly isAwaited?: boolean;
}

export interface Place {
  readonly reader: NamespaceReader;
  /** The Secrets that have a record. */
  readonly recorded: readonly string[];
  readonly mode: CertificateSpec['mode'];
}

export async function shortcut(place: Place, server: CalledServer): Promise<Tie | undefined> {
  const { reader, mode } = place;
  const { service, callers } = server;
  const { hosts, trust: trusted } = calledService(service.name, callers);
  const own = await recordedFor(place, service);
  // A CA that the record does not know may mean that the server has moved to another Secret.
  if (own && trusted.every((ca) => holds(trust(own.record), ca)))
    return { service, secret: own.secret, found: 'shortcut' };

  const mounts = (await reader.backend(service.name))?.mounts ?? [];
  const names = new Set(mounts.map(({ secret }) => secret));
  const mounted = await Promise.all(Array.from(names, (name) => reader.secret(name)));
  const [only, rival] = mounted.flatMap((stored) => {
    const evidence = examine(stored, hosts, trusted);
    return evidence?.named ? { stored, evidence } : [];
  });
  if (!only?.evidence.trusted || rival) return undefined;
  const { stored, evidence } = only;
  const owner =
    foreignOwner(stored.secret?.metadata.annotations) ?? callers.find(({ owner }) => owner)?.owner;
  if (mode === 'manage' && !owner) return undefined;
  const [keys, objection] = [unusual(evidence.entries), owner && `${owner} owns it`];
  return { service, secret: stored.name, found: 'shortcut', keys, objection };
}

export async function search(place: Place, server: CalledServer): Promise<Tie | NoSecret> {
  const { service, callers } = server;
  const serving = await findServing(place.reader, calledService(service.name, callers));
  const isMounted = 'stored' in serving && serving.mounts.length > 0;
  const lost = isMounted ? undefined : await lostSecret(place, server);
  if (lost) return { service, secret: lost, found: 'search' };
  if (!('stored' in serving)) return serving;

  const facts = gatherFacts(serving, callers);
  const { stored, keys } = serving;
  if (mayServeAnother(facts))
    return { kind: 'unseen', why: `the pods may not be serving the Secret ${stored.name}` };
  const objection = objectionTo(serving, facts, server);
  return { service, secret: stored.name, found: 'search', keys, objection };
}

/** A Secret that was deleted or spoilt shows nothing of itself, but its record does. */
async function lostSecret(place: Place, server: CalledServer): Promise<string | undefined> {
  const { service, callers } = server;
  const own = await recordedFor(place, service);
  if (!own) return undefined;
  const { hosts, trust: trusted } = calledService(service.name, callers);
  if (examine(await place.reader.secret(own.secret), hosts, trusted)) return undefined;
  const { mounts = [] } = (await place.reader.backend(service.name)) ?? {};
  const isNeeded =
    mounts.some(({ secret, optional }) => secret === own.secret && !optional) ||
    trusted.every((ca) => holds(trust(own.record), ca));
  return isNeeded ? own.secret : undefined;
}

/** Then even a verdict on the Secret would be a guess. */
function mayServeAnother({ mount, trust, content, isOurs }: Facts): boolean {
  if (mount === 'required' || isOurs) return false;
  return content === 'empty' || content === 'absent' || (mount === 'none' && trust === 'other');
}

function objectionTo(serving: Serving, facts: Facts, server: CalledServer): string | undefined {
  const choice = decide(facts);
  if (choice.mode === 'monitor') return choice.reason;
  if (facts.trust === 'other' && facts.mount !== 'required')
    return 'no pod is seen to require it, and the caBundle trusts another CA';
  if (serving.mounts.some(({ frozen }) => frozen))
    return 'a subPath mount never reloads, so it needs restart';
  const stray = server.callers.find(
    ({ source, host }) => source.kind === 'Provider' || isUnusual(host, server.service),
  );
  return stray && `${stray.target} would have to be listed in targets`;
}

/** A URL may name a Service under any cluster domain. */
export function isUnusual(host: string, service: NamespacedName): boolean {
  return ![serviceHost(service), `${serviceHost(service)}.cluster.local`].includes(host);
}

/** The one Secret of the namespace whose record has a leaf for this Service. */
export async function recordedFor(
  { reader, recorded }: Omit<Place, 'mode'>,
  service: NamespacedName,
): Promise<{ secret: string; record: RotationRecord } | undefined> {
  const fitting = await Promise.all(
    recorded.slice(0, MAX_SEARCHED).map(async (secret) => {
      const record = await reader.record(secret);
      return record?.leaf && isIssuedTo(record.leaf, service) ? { secret, record } : [];
    }),
  );
  const [only, rival] = fitting.flat();
  return rival ? undefined : only;
}
