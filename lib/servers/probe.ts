// What each ready pod serves, and whether the API server gets to it. A sweep asks only what it must.
import { connect, isIPv6 } from 'node:net';
import type { Duplex } from 'node:stream';
import { isDeepStrictEqual } from 'node:util';
import pLimit, { type LimitFunction } from 'p-limit';
import type { Cluster } from '../clusters/cluster.js';
import type { Probing } from '../job/operation.js';
import type { NamespacedName } from '../kube/api.js';
import { KubeError, type KubeErrorCode } from '../kube/errors.js';
import { redact } from '../kube/redact.js';
import type { Arrival } from '../kube/transport/pod-proxy.js';
import { type Bundle, bundlePem, same } from '../pki/bundle.js';
import { readCertificates } from '../pki/certificate.js';
import { messageOf, systemCode } from '../util/errors.js';
import { oncePer } from '../util/memo.js';
import { DAY, HOUR, MINUTE, SECOND } from '../util/time.js';
import { digest } from '../util/values.js';
import type { Caller } from './caller.js';
import { servedChain } from './handshake.js';
import { KINDS } from './kinds.js';
import type { ServingSecret } from './locate-secret.js';
import { type Pod, restartedAt, secretsOf, startedAfter } from './pods.js';
import type { Endpoint } from './route.js';
import { isAcceptedBy } from './tls.js';
import type { ClusterView } from './view.js';

export type Served =
  /** `mounts`: it was not asked. It has the Secret, and started after that was written. */
  | { readonly by: 'handshake' | 'memory' | 'mounts'; readonly chain: Bundle }
  | {
      readonly by: 'nothing';
      readonly reason: 'Forbidden' | 'ProbeFailed' | 'CertificateUnseen';
      readonly why: string;
      /** The way there was open, and the handshake failed. */
      readonly failsTls?: boolean;
    };

/** An endpoint or an address, and what was found out about it. */
export interface ProbedEndpoint extends Endpoint {
  readonly served: Served;
  /** Undefined: it was not tried, since no pod is to be contacted or the API server is no caller. */
  readonly arrival: Arrival | KubeError | undefined;
  /** Given where it was reached, and seen to serve its Secret's chain. */
  readonly routine?: Routine | undefined;
}

/** All that a sweep asks of a pod that was well, while nothing about it changes. */
export interface Routine {
  readonly at: NamespacedName;
  readonly port: number;
  readonly witness: string;
  /** Undefined where the API server is no caller. */
  readonly call?: { readonly key: string; readonly timeout: number } | undefined;
}

export interface ProbeRequest {
  readonly probing: Probing;
  /** Those of one port. */
  readonly callers: readonly Caller[];
  readonly host: string;
  readonly secret: ServingSecret | undefined;
}

const HANDSHAKE_TIMEOUT = 10 * SECOND;
/** In seconds. A webhook's own timeout may be too short for the way from here, which is longer. */
const CALL_TIMEOUT = { least: 5, usual: 10 };
const HANDSHAKES_AT_ONCE = 16;
const SERVED_FOR = HOUR;
/** Nothing that can be read shows a new firewall, so this is only to spare a burst of events. */
const REACHED_FOR = MINUTE;
/** A timeout or a broken connection is not among them: here it is most likely one node's. */
const ENDS_THE_VISIT: readonly KubeErrorCode[] = ['Cancelled', 'Unauthorized', 'BadCredentials'];

/** What a process has seen of a cluster's pods. A fault is never kept, so it is asked about again. */
const memories = new WeakMap<
  Cluster,
  Map<string, { readonly until: number; readonly pem: string }>
>();
const queueOf = oncePer<ClusterView, LimitFunction>(() => pLimit(HANDSHAKES_AT_ONCE));

function recall(view: ClusterView, key: string): { pem: string; isFresh: boolean } | undefined {
  const entry = memories.get(view.cluster)?.get(key);
  return entry && { pem: entry.pem, isFresh: view.now() < entry.until };
}

function remember(view: ClusterView, key: string, lasts: number, pem = ''): void {
  const memory = memories.get(view.cluster) ?? new Map<string, { until: number; pem: string }>();
  memories.set(view.cluster, memory);
  // The oldest come first. One that is out of date stays a while, to say that it is time to ask.
  memory.delete(key);
  for (const [other, { until }] of memory) {
    if (until > view.now() - DAY) break;
    memory.delete(other);
  }
  // Pods that were seen together are not all asked again together.
  memory.set(key, { until: view.now() + lasts * (1 - Math.random() / 4), pem });
}

/**
 * Short digests that stand for "serves this Secret's leaf on this port": of this very process, and
 * of any pod that is made like it and starts after the Secret was written.
 */
export function witnessesOf(
  { name, pod, port }: Endpoint,
  secret: ServingSecret | undefined,
): { readonly own: string; readonly kind: string | undefined } {
  // A Secret that was changed and changed back may have left another leaf in the pod.
  const version = [secret?.writtenAt, fingerprintsOf(secret?.chain)];
  const of = (...parts: unknown[]): string =>
    digest(JSON.stringify([version, port, parts])).slice(0, 12);
  const { uid, ownerReferences = [], labels = {} } = pod?.metadata ?? {};
  const revision = labels['pod-template-hash'] ?? labels['controller-revision-hash'];
  const isLikeOthers = revision && pod && secret && hasLoaded(pod, secret);
  return {
    own: of(name, uid, pod && restartedAt(pod)),
    kind: isLikeOthers ? of(ownerReferences[0]?.uid, revision) : undefined,
  };
}

function hasLoaded(pod: Pod, { at, writtenAt, keyEntry }: ServingSecret): boolean {
  const hasKey = keyEntry !== undefined && secretsOf(pod.spec, keyEntry).includes(at.name);
  return hasKey && startedAfter(pod, writtenAt);
}

/** Rejects only with a failure of the whole cluster. */
export async function probeEndpoint(
  view: ClusterView,
  endpoint: Endpoint,
  request: ProbeRequest,
): Promise<ProbedEndpoint> {
  const { at, port } = endpoint;
  const { probing, secret } = request;
  const call = callTo(endpoint, request);
  const isCalled = at && call && 'key' in call;
  const [served, arrival] = await Promise.all([
    servedBy(view, endpoint, request),
    isCalled
      ? arrivalAt(view, { at, port, call }, probing)
      : call && 'kind' in call
        ? call
        : undefined,
  ]);
  const isWell =
    (served.by === 'handshake' || served.by === 'memory') &&
    isDeepStrictEqual(fingerprintsOf(served.chain), fingerprintsOf(secret?.chain)) &&
    (!arrival || hasArrived(arrival));
  const witness = isWell && witnessesOf(endpoint, secret).own;
  const routine =
    at && witness ? { at, port, witness, call: isCalled ? call : undefined } : undefined;
  return { ...endpoint, served, arrival, routine };
}

const fingerprintsOf = (chain?: Bundle): string[] | undefined =>
  chain?.map(({ fingerprint }) => fingerprint);
const hasArrived = (arrival: Arrival | KubeError): boolean =>
  !(arrival instanceof KubeError) && arrival.kind === 'arrived';

/** False also when it is time for another handshake. */
export async function isStillWell(view: ClusterView, routine: Routine): Promise<boolean> {
  const { at, port, witness, call } = routine;
  const known = recall(view, witness);
  if (known && !known.isFresh) return false;
  if (!known) remember(view, witness, SERVED_FOR);
  return !call || hasArrived(await arrivalAt(view, { at, port, call }, 'ifNeeded'));
}

async function servedBy(
  view: ClusterView,
  endpoint: Endpoint,
  request: ProbeRequest,
): Promise<Served> {
  const { at, pod, port } = endpoint;
  const { probing, callers, secret } = request;
  const unseen = (why: string): Served => ({ by: 'nothing', reason: 'CertificateUnseen', why });
  if (!at) return unseen('it is no pod, so only liveAddresses could reach it');

  const { own, kind } = witnessesOf(endpoint, secret);
  const byMounts: Served | undefined =
    pod && secret && hasLoaded(pod, secret) ? { by: 'mounts', chain: secret.chain } : undefined;
  if (probing === 'never')
    return byMounts ?? unseen('no pod is contacted, and its mounts and start time do not tell');

  const isSound = (chain: Bundle): boolean =>
    (!secret || same(chain[0], secret.chain[0])) && suits(view, chain, callers);
  if (probing === 'ifNeeded' && pod) {
    const known = recall(view, own);
    const isWitnessed = [own, kind].some((each) => each && secret?.witnesses?.includes(each));
    if (known?.isFresh ?? isWitnessed) {
      const chain = known?.pem ? readCertificates(known.pem) : (secret?.chain ?? []);
      if (!known) remember(view, own, SERVED_FOR);
      if (isSound(chain)) return { by: 'memory', chain };
    }
  }

  const served = await shakeHands(view, request, () => view.api.portForward(at, port));
  if (served.by !== 'nothing' && isSound(served.chain))
    remember(view, own, SERVED_FOR, secret ? '' : bundlePem(served.chain));
  else remember(view, own, 0);
  const isUnasked = served.by === 'nothing' && !served.failsTls && probing !== 'required';
  return isUnasked ? (byMounts ?? served) : served;
}

function suits(view: ClusterView, chain: Bundle, callers: readonly Caller[]): boolean {
  return callers.every((caller) => isAcceptedBy(chain, caller, view.now()));
}

/** How the API server is to call it, or what is known without a call. */
function callTo(endpoint: Endpoint, { probing, callers }: ProbeRequest): Routine['call'] | Arrival {
  const { at, pod, address } = endpoint;
  const direct = callers.filter(({ source }) => !KINDS[source.kind].callsFromPod);
  if (!at || probing === 'never' || direct.length === 0) return undefined;
  const { podIP } = pod?.status ?? {};
  if (address && podIP && address !== podIP)
    return { kind: 'unknown', cause: `calls go to ${address}, and its proxy only to ${podIP}` };
  const patience = direct.map(({ admission }) => admission?.timeoutSeconds ?? CALL_TIMEOUT.usual);
  return {
    key: `reached ${witnessesOf(endpoint, undefined).own}`,
    timeout: Math.min(Math.max(CALL_TIMEOUT.least, ...patience), CALL_TIMEOUT.usual) * SECOND,
  };
}

async function arrivalAt(
  view: ClusterView,
  { at, port, call }: Pick<Routine, 'at' | 'port'> & { call: NonNullable<Routine['call']> },
  probing: Probing,
): Promise<Arrival | KubeError> {
  if (probing === 'ifNeeded' && recall(view, call.key)?.isFresh) return { kind: 'arrived' };
  const arrival = await view.api.callPod(at, port, call.timeout).catch(probeFailure);
  remember(view, call.key, hasArrived(arrival) ? REACHED_FOR : 0);
  return arrival;
}

/** Dialled from here. The user has named it, as standing for the API server's way to the server. */
export async function probeAddress(
  view: ClusterView,
  { host, port }: Address,
  request: Omit<ProbeRequest, 'secret'>,
): Promise<ProbedEndpoint> {
  const served = await shakeHands(view, request, () => connect(port, host));
  const name = `${isIPv6(host) ? `[${host}]` : host}:${port}`;
  return { name, at: undefined, pod: undefined, port, served, arrival: undefined };
}

export interface Address {
  readonly host: string;
  readonly port: number;
}

function probeFailure(error: unknown): KubeError {
  if (error instanceof KubeError && !ENDS_THE_VISIT.includes(error.code)) return error;
  throw error;
}

function shakeHands(
  view: ClusterView,
  { host, callers, probing }: Omit<ProbeRequest, 'secret'>,
  open: () => Duplex | Promise<Duplex>,
): Promise<Served> {
  return queueOf(view)(async (): Promise<Served> => {
    try {
      const chain = await servedChain(
        await open(),
        host,
        HANDSHAKE_TIMEOUT,
        probing === 'ifNeeded' ? (path) => suits(view, path, callers) : undefined,
      );
      return { by: 'handshake', chain };
    } catch (error) {
      if (error instanceof KubeError && probeFailure(error).code === 'Forbidden')
        return { by: 'nothing', reason: 'Forbidden', why: error.message };
      const failsTls = !(error instanceof KubeError);
      return { by: 'nothing', reason: 'ProbeFailed', why: causeOf(error), failsTls };
    }
  });
}

function causeOf(error: unknown): string {
  const code = systemCode(error);
  // OpenSSL's own messages are stack dumps, and containerd's name the sandbox at length.
  if (code?.startsWith('ERR_SSL')) return `the TLS handshake failed (${code})`;
  const message = redact(messageOf(error));
  if (message.includes('connection refused'))
    return "connection refused on the pod's loopback address, which is where a port-forward leads";
  return message || (code ?? 'the connection failed');
}
