// From a called Service to its Secret. An annotation or a record says where to look, but what the
// pods mount and the callers trust has the last word.

import { type NamespacedName, serviceHost } from '../../../kube/api.js';
import { KubeError } from '../../../kube/errors.js';
import { effective, holds } from '../../../pki/bundle.js';
import { paths } from '../../../pki/chain.js';
import { type Destination, trustOf } from '../../../servers/caller.js';
import { KINDS } from '../../../servers/kinds.js';
import { findServing, MAX_SEARCHED, type Serving } from '../../../servers/locate-secret.js';
import { mountsOf, secretsOf } from '../../../servers/pods.js';
import type { KeyNames } from '../../../servers/secret.js';
import { type ClusterView, podSpecsBehind } from '../../../servers/view.js';
import { type RotationRecord, trust } from '../../record/record.js';
import { isIssuedTo } from '../../spec.js';
import { chooseMode, type SecretFacts } from './decision.js';
import { gatherFacts, recordOf } from './facts.js';
import { ANNOTATIONS, type Misdirected } from './requests.js';

/** Where controller-runtime reads `tls.crt` and `tls.key`. */
const USUAL_FOLDER = /\/k8s-webhook-server\/serving-certs\/?$/;

/** One Service's Secret, in its namespace. */
export interface Binding {
  readonly service: NamespacedName;
  readonly secret: string;
  /** The Service names that Secret in its annotation. */
  readonly asks?: boolean;
  /** It rests on the record alone, which is enough to confirm that all is well. Any write searches again. */
  readonly isShortcut?: boolean;
  /** Omitted: as the record or the defaults have them. */
  readonly keys?: KeyNames | undefined;
  /** Why it is not to be managed. */
  readonly objection?: string | undefined;
  /** Its pods cannot start without the Secret, so that is made even while they serve another. */
  readonly isAwaited?: boolean;
}

/** A server that is called through a Service. */
export type CalledService = Destination & { readonly service: NamespacedName };

/** One namespace. Services may share a Secret only within one, so each is worked out alone. */
export interface Place {
  readonly view: ClusterView;
  readonly namespace: string;
  /** The Secrets that have a record. */
  readonly recorded: readonly string[];
}

/** A search takes about ten requests, and a Secret that certrotor has managed needs none. */
export async function shortcut(
  place: Place,
  server: CalledService,
  asked: string | undefined,
): Promise<Binding | undefined> {
  const { service } = server;
  const [own, { pods }] = await Promise.all([
    recordedFor(place, service),
    place.view.backend(service),
  ]);
  if (pods instanceof KubeError) return undefined;
  const mounted = pods.flatMap(({ spec }) => mountsOf(spec)).map(({ secret }) => secret);
  const taken = pods.flatMap(({ spec }) => secretsOf(spec));
  const [only, rival] = own.filter(
    ({ secret, record }) =>
      (asked ?? secret) === secret &&
      (mounted.length > 0 ? taken.includes(secret) : trustsOnly(record, server)),
  );
  return only && !rival
    ? { service, secret: only.secret, asks: asked !== undefined, isShortcut: true }
    : undefined;
}

/** Undefined if it has no Secret. Rejects if something that it needs may not be read. */
export async function search(
  place: Place,
  server: CalledService,
  asked: string | undefined,
): Promise<Binding | Misdirected | undefined> {
  const { view, namespace } = place;
  const { service, callers } = server;
  const { refusal } = await podSpecsBehind(view, service);
  if (refusal) throw refusal;
  const [own, rival] = await recordedFor(place, service);
  const secret = asked ?? (rival ? undefined : own?.secret);
  const asks = asked !== undefined;
  const expected = secret === undefined ? undefined : { secret, isAsked: asks };
  const serving = await findServing(view, service, callers, { expected });

  if (asks && !('stored' in serving && serving.stored.name === asked))
    return {
      why:
        'stored' in serving ? `it seems to serve the Secret ${serving.stored.name}` : serving.why,
    };
  if (!('stored' in serving))
    return serving.unusable && { service, secret: serving.unusable.secret, objection: serving.why };

  const { stored, keys, evidence } = serving;
  const facts = await gatherFacts(view, service, serving, callers);
  const record = await recordOf(view, { namespace, name: stored.name });
  if (mayServeAnother(serving, facts, trustsOnly(record, server), asks)) {
    const why = `no pod is seen to require the Secret ${stored.name}, and nothing else shows that it is served`;
    return asks ? { why } : undefined;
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
function trustsOnly(record: RotationRecord | undefined, { callers }: Destination): boolean {
  const cas = trustOf(callers);
  return record !== undefined && cas.length > 0 && cas.every((ca) => holds(trust(record), ca));
}

/** Then even a verdict on the Secret would be a guess. */
function mayServeAnother(
  { evidence }: Serving,
  { mount, trust, isOurs }: SecretFacts,
  isTrustedAlone: boolean,
  asks: boolean,
): boolean {
  if (mount === 'required') return false;
  if (evidence) return mount === 'none' && trust === 'other' && !isOurs;
  return !(isTrustedAlone || (asks && trust === 'none'));
}

/** To ask settles a doubt, but does not switch an owner off. */
function objectionTo(
  { evidence, mounts, stored }: Serving,
  facts: SecretFacts,
  asks: boolean,
): string | undefined {
  const choice = chooseMode(facts);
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
  { evidence }: Serving,
  { callers, service }: CalledService,
  asks: boolean,
): string | undefined {
  const stray = callers.find(
    ({ source, host }) => KINDS[source.kind].definedBy ?? isUnusual(host, service),
  );
  if (stray && (evidence ?? !asks)) return `${stray.target} would have to be listed in targets`;
  const accepting = callers.filter(
    ({ bundle }) => paths(evidence?.chain ?? [], effective(bundle)).length > 0,
  );
  const ports = accepting.map(({ port }) => port);
  const apart = callers.find(
    ({ bundle, port }) =>
      ports.length > 0 && bundle.certificates.length > 0 && !ports.includes(port),
  );
  return apart && `port ${apart.port} seems to have a certificate of its own`;
}

/** A URL may name a Service under any cluster domain. */
export function isUnusual(host: string, service: NamespacedName): boolean {
  return ![serviceHost(service), `${serviceHost(service)}.cluster.local`].includes(host);
}

/** The Secrets of the namespace whose record has a leaf for this Service. */
export async function recordedFor(
  { view, namespace, recorded }: Place,
  service: NamespacedName,
): Promise<{ secret: string; record: RotationRecord }[]> {
  const fitting = await Promise.all(
    recorded.slice(0, MAX_SEARCHED).map(async (secret) => {
      const record = await recordOf(view, { namespace, name: secret });
      return record?.leaf && isIssuedTo(record.leaf, service) ? { secret, record } : [];
    }),
  );
  return fitting.flat();
}
