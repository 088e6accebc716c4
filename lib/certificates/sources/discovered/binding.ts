// From a called Service to its Secret. An annotation or a record says where to look, but what the
// pods mount and the callers trust has the last word.

import { type NamespacedName, serviceHost } from '../../../kube/api.js';
import { effective, holds } from '../../../pki/bundle.js';
import { paths } from '../../../pki/chain.js';
import { MAX_SEARCHED } from '../../observe/likely-secrets.js';
import { type RotationRecord, trust } from '../../record/record.js';
import { type CertificateSpec, isIssuedTo } from '../../spec.js';
import { decide, type Facts } from './decision.js';
import type { KeyNames } from '../../../servers/secret.js';
import { gatherFacts } from '../../discovery/facts.js';
import type { NamespaceReader } from '../../../servers/view.js';
import { type FoundServer, portOf } from '../../../servers/server.js';
import {
  calledService,
  findServing,
  type NoSecret,
  type Serving,
} from '../../../servers/locate-secret.js';
import type { CalledServer } from '../../discovery/job/candidates.js';
import { ANNOTATIONS } from '../../discovery/job/settings.js';

/** Where controller-runtime reads `tls.crt` and `tls.key`. */
const USUAL_FOLDER = /\/k8s-webhook-server\/serving-certs\/?$/;

/** One Service's tie to a Secret in its namespace. */
export interface Tie {
  readonly service: NamespacedName;
  readonly secret: string;
  /** The Service names that Secret in its annotation. */
  readonly asks?: boolean;
  /** It is enough to find the certificate healthy, and for nothing else. */
  readonly isShortcut?: boolean;
  /** Omitted: as the record or the defaults have them. */
  readonly keys?: KeyNames | undefined;
  /** Why it is not to be managed. */
  readonly objection?: string | undefined;
  /** Its pods cannot start without the Secret, so that is made even while they serve another. */
  readonly isAwaited?: boolean;
}

/** The Service asks for a Secret that its server does not seem to read. */
export interface Misdirected {
  readonly kind: 'misdirected';
  readonly why: string;
}

export interface Place {
  readonly reader: NamespaceReader;
  /** The Secrets that have a record. */
  readonly recorded: readonly string[];
  readonly mode: CertificateSpec['mode'];
}

export async function search(
  place: Place,
  server: CalledServer,
  asked: string | undefined,
): Promise<Tie | NoSecret | Misdirected> {
  const { service, callers } = server;
  const [own, rival] = await recordedFor(place, service);
  const secret = asked ?? (rival ? undefined : own?.secret);
  const expected = secret === undefined ? undefined : { secret, isAsked: asked !== undefined };
  const serving = await findServing(place.reader, calledService(service.name, callers), expected);
  if (asked !== undefined && !('stored' in serving && serving.stored.name === asked)) {
    const why =
      'stored' in serving ? `it seems to serve the Secret ${serving.stored.name}` : serving.why;
    return { kind: 'misdirected', why };
  }
  if (!('stored' in serving)) {
    const { spoilt, why } = serving;
    return spoilt ? { service, secret: spoilt.secret, objection: why } : serving;
  }

  const facts = gatherFacts(serving, callers);
  const { stored, keys, evidence } = serving;
  const asks = asked !== undefined;
  if (mayServeAnother(serving, facts, server, asks)) {
    const why = `no pod is seen to require the Secret ${stored.name}, and nothing else shows that it is served`;
    return { kind: asks ? 'misdirected' : 'unseen', why };
  }
  return {
    service,
    secret: stored.name,
    asks,
    keys: evidence || keys.cert ? keys : undefined,
    objection: objectionTo(serving, facts, asks) ?? obstacleIn(serving, server, asks),
    isAwaited: asks && facts.mount === 'required',
  };
}

/** Whether the callers trust some CA, and none but those of this record. */
export function trustsOnly(record: RotationRecord | undefined, { callers }: FoundServer): boolean {
  const cas = callers.flatMap((caller) => caller.trust);
  return record !== undefined && cas.length > 0 && cas.every((ca) => holds(trust(record), ca));
}

/** Then even a verdict on the Secret would be a guess. */
function mayServeAnother(
  { evidence, record }: Serving,
  { mount, trust, isOurs }: Facts,
  server: CalledServer,
  asks: boolean,
): boolean {
  if (mount === 'required') return false;
  if (evidence) return mount === 'none' && trust === 'other' && !isOurs;
  return !(trustsOnly(record, server) || (asks && trust === 'none'));
}

/** To ask settles a doubt, but does not switch an owner off. */
function objectionTo(
  { evidence, mounts, stored }: Serving,
  facts: Facts,
  asks: boolean,
): string | undefined {
  const choice = decide(facts);
  const isWaived = choice.mode === 'manage' || (asks && (!evidence || choice.cause === 'doubt'));
  if (!isWaived) return choice.reason;
  if (facts.trust === 'other' && facts.mount === 'none' && evidence)
    return 'no pod mounts it, and the caBundle trusts another CA';
  const namesItsKeys =
    Object.keys(stored.data).length > 0 ||
    mounts.some(({ items, mountPath }) => items.length > 0 || USUAL_FOLDER.test(mountPath));
  return asks || facts.isOurs || namesItsKeys
    ? undefined
    : `the Secret may be its installer's to fill, and the Service does not ask for it with ${ANNOTATIONS.secret}`;
}

/** What only an entry under `certificates` could provide for. */
function obstacleIn(
  { evidence, mounts }: Serving,
  { callers, service }: CalledServer,
  asks: boolean,
): string | undefined {
  // A pod that waits for its first certificate does load that one.
  if (mounts.some(({ frozen }) => frozen) && (evidence ?? !asks))
    return 'a subPath mount never reloads, so it needs restart';
  const stray = callers.find(
    ({ source, host }) => source.kind === 'Provider' || isUnusual(host, service),
  );
  if (stray && (evidence ?? !asks)) return `${stray.target} would have to be listed in targets`;
  const accepting = callers.filter(
    ({ bundle }) => paths(evidence?.chain ?? [], effective(bundle)).length > 0,
  );
  const ports = accepting.map(portOf);
  const apart = callers.find(
    (caller) => ports.length > 0 && caller.trust.length > 0 && !ports.includes(portOf(caller)),
  );
  return apart && `port ${portOf(apart)} seems to have a certificate of its own`;
}

/** A URL may name a Service under any cluster domain. */
export function isUnusual(host: string, service: NamespacedName): boolean {
  return ![serviceHost(service), `${serviceHost(service)}.cluster.local`].includes(host);
}

/** The Secrets of the namespace whose record has a leaf for this Service. */
export async function recordedFor(
  { reader, recorded }: Omit<Place, 'mode'>,
  service: NamespacedName,
): Promise<{ secret: string; record: RotationRecord }[]> {
  const fitting = await Promise.all(
    recorded.slice(0, MAX_SEARCHED).map(async (secret) => {
      const record = await reader.record(secret);
      return record?.leaf && isIssuedTo(record.leaf, service) ? { secret, record } : [];
    }),
  );
  return fitting.flat();
}
