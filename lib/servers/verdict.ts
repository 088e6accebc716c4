// The one verdict on a server. Is it called? Does the call arrive? What does each pod serve? Does
// each caller accept that? Will it go on? Every step gives findings, and the worst decides.
import { type ResultReason, STATES } from '../job/reasons.js';
import { GRANT_RIGHTS } from '../job/remedy.js';
import type { Status } from '../job/result.js';
import { idOf } from '../kube/api.js';
import { KubeError } from '../kube/errors.js';
import { type Bundle, same } from '../pki/bundle.js';
import { shortId } from '../pki/certificate.js';
import { timestamp } from '../util/time.js';
import { groupBy } from '../util/values.js';
import { listOf } from '../util/words.js';
import { type Caller, objectsOf } from './caller.js';
import { KINDS } from './kinds.js';
import type { ServingSecret } from './locate-secret.js';
import { isStarting, secretsOf, startedAfter } from './pods.js';
import type { ProbedEndpoint } from './probe.js';
import { renewalOf } from './renewal.js';
import type { Endpoint } from './route.js';
import { activeCallers, endpointsIn, type Port, secretMeantFor, type Server } from './server.js';
import { checkTls, expiriesOf, type Expiry, soonest } from './tls.js';

export interface Policy {
  /** By the cluster's clock. */
  readonly now: number;
  /** Whether this end is near enough to call for action, unless something renews it. */
  readonly isNear: (expiry: Expiry) => boolean;
  /** What is wrong with the Secret has been said, and need not be again. */
  readonly isSecretJudged?: boolean;
  /** The endpoints that are known to lag behind the Secret, and whose remedy has been given. */
  readonly lagging?: ReadonlySet<string>;
}

export interface ServerVerdict extends Status {
  /** The first of what was seen whose end fails a call. */
  readonly first: Expiry | undefined;
  /** The one that makes it `Due`. It is not the first if something renews that. */
  readonly due: Expiry | undefined;
  readonly failing: ReadonlySet<Caller>;
  /** What could not be seen, and why. */
  readonly unseen: readonly string[];
  /** Every pod was seen to serve what its callers accept, whatever the Secret holds. */
  readonly servesWell: boolean;
  /** All that it was drawn from, said in the message or not. */
  readonly findings: readonly ServerFinding[];
}

export interface ServerFinding extends Status {
  /** Where on the way: callers, the route, ports, endpoints, what those serve, or the Secret. */
  readonly at?: readonly object[];
  /** What is wrong there, in a clause. */
  readonly cause?: string | undefined;
  readonly ends?: readonly Expiry[];
  readonly failing?: readonly Caller[];
  readonly unseen?: string;
  readonly isOfSecret?: boolean;
}

function broken(reason: ResultReason, cause: string, failing: readonly Caller[]): ServerFinding {
  const message = `Calls from ${listOf(failing.map(({ target }) => target))} fail: ${cause}.`;
  return { state: 'Broken', reason, message, failing, cause };
}

const at = (places: readonly object[], finding: ServerFinding): ServerFinding => ({
  at: places,
  ...finding,
});

function unknown(reason: ResultReason, unseen: string): ServerFinding {
  const message = `Not seen: ${unseen}.${reason === 'Forbidden' ? ` ${GRANT_RIGHTS}` : ''}`;
  return { state: 'Unknown', reason, message, unseen };
}

function unread(what: string, { code, detail, message }: KubeError): ServerFinding {
  const lacksRight = code === 'Forbidden' && detail !== 'Denied';
  return unknown(lacksRight ? code : 'ProbeFailed', `${what}: ${message}`);
}

const whoOf = (endpoints: readonly Endpoint[]): string => listOf(endpoints.map(({ name }) => name));

export function judgeServer(server: Server, policy: Policy): ServerVerdict {
  const found = findingsOn(server, policy);
  const ends = found.flatMap((each) => each.ends ?? []);
  const due = soonest(
    ends.filter(
      (end) =>
        policy.isNear(end) && renewalOf(server.keeper, end, policy.now).status !== 'automatic',
    ),
  );
  const isBroken = found.some(({ state }) => state === 'Broken');
  const untold = found.filter(({ isOfSecret }) => !(isOfSecret && policy.isSecretJudged));
  const findings = due && !isBroken ? [expiring(due), ...untold] : untold;
  const { state, reason, message } = worstOf(findings) ?? {
    state: 'Healthy',
    reason: 'Valid',
    message: '',
  };
  const endpoints = endpointsIn(server.route);
  return {
    state,
    reason,
    message,
    first: soonest(ends),
    due,
    findings: found,
    failing: new Set(findings.flatMap((each) => each.failing ?? [])),
    unseen: [...new Set(findings.flatMap((each) => each.unseen ?? []))],
    servesWell:
      !isBroken &&
      endpoints.length > 0 &&
      endpoints.every(({ served }) => served.by === 'handshake' || served.by === 'memory'),
  };
}

/** The first of the worst leads. All that is amiss or unknown has its say. */
export function worstOf(all: readonly Status[]): Status | undefined {
  const [worst, ...others] = all.toSorted(
    (a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state),
  );
  if (!worst) return undefined;
  const told = others.filter(({ state }) => state === worst.state || state !== 'Healthy');
  const message = [...new Set([worst, ...told].map((each) => each.message))]
    .filter(Boolean)
    .join('\n');
  return { state: worst.state, reason: worst.reason, message };
}

function expiring({ role, notAfter, certificate }: Expiry): ServerFinding {
  const what = role === 'ca' && certificate ? `The CA ${shortId(certificate)}` : 'Its certificate';
  const reason = role === 'ca' ? 'CARenewalDue' : 'RenewalDue';
  return { state: 'Due', reason, message: `${what} expires at ${timestamp(notAfter)}.` };
}

function findingsOn(server: Server, policy: Policy): ServerFinding[] {
  const { route } = server;
  const callers = activeCallers(server);
  if (callers.length === 0) {
    const causes = server.callers.map(({ target, notCalled = '' }) => `${target} ${notCalled}`);
    return [
      { state: 'Skipped', reason: 'NotCalled', message: `Nothing calls it: ${listOf(causes)}.` },
    ];
  }
  if (route.kind === 'noService')
    return withoutService(server, route.inUse).map((each) => at([route], each));
  if (route.kind === 'apiServer')
    return [...route.servers].map(([caller, next]) =>
      at(next ? [] : [route], passedOn(caller, next, policy)),
    );

  const refused = route.isStarting ? [] : callers.filter(({ failure }) => failure);
  return [
    ...refused.map((caller) => at([caller], broken('Unavailable', caller.failure ?? '', [caller]))),
    ...route.ports.flatMap((port) => served(server, port, policy)),
    ...route.ports.flatMap((port) =>
      arriving(server, port, route.isStarting, policy.now).map((each) => at([port], each)),
    ),
    ...(route.doubt ? [at([route], unknown('CertificateUnseen', route.doubt))] : []),
    ...[...unfilled(server), ...overwritten(server)].map((each) => at([server.secret], each)),
  ];
}

function withoutService(
  server: Server,
  inUse: ReadonlyMap<Caller, string | KubeError>,
): ServerFinding[] {
  const callers = activeCallers(server);
  const gone = `the Service ${server.id} does not exist`;
  const others = callers.filter(({ source }) => !KINDS[source.kind].outlivesProduct);
  if (others.length > 0)
    return [
      broken(
        'ServiceMissing',
        `${gone}. Install the product, or remove what is left of ${objectsOf(others)}`,
        callers,
      ),
    ];

  const findings = Array.from(inUse, ([crd, use]): ServerFinding => {
    if (!(use instanceof KubeError)) {
      const cause = `${gone}, and ${use}. Install the product, or point the conversion at its Service`;
      return broken('ServiceMissing', cause, [crd]);
    }
    const unseen = `whether ${crd.target} is in use, while ${gone}: ${use.message}`;
    return { ...unread('', use), message: `Not seen: ${unseen}.`, unseen };
  });
  const message = `Only ${objectsOf(callers)} is left: ${gone}, and nothing uses the CRD.`;
  return findings.length > 0 ? findings : [{ state: 'Skipped', reason: 'NotInstalled', message }];
}

function passedOn(caller: Caller, next: Server | undefined, policy: Policy): ServerFinding {
  if (!next)
    return broken('Unavailable', 'it calls the API server, and no APIService has its path', [
      caller,
    ]);
  const { state, reason, message, first, unseen } = judgeServer(next, policy);
  return {
    state,
    reason,
    message: `${caller.target} calls ${next.id} through the API server. ${message}`,
    ends: first && [first],
    failing: state === 'Broken' ? [caller] : [],
    unseen: unseen[0],
  };
}

/** Step 2: whether the calls to one port get as far as each pod. */
function arriving(server: Server, port: Port, isOnItsWay: boolean, now: number): ServerFinding[] {
  const { callers } = port;
  const starting = (what: string): ServerFinding => ({
    state: 'Unknown',
    reason: 'Starting',
    message: `It is still starting: ${what}.`,
  });
  if (port.leadsTo === 'unseen') {
    const what = 'what it serves, and whether calls arrive';
    if (!(port.why instanceof KubeError))
      return [unknown('CertificateUnseen', `${what}: ${port.why}`)];
    return [asRequired(server, unread(what, port.why))];
  }
  if (port.leadsTo === 'noSuchPort')
    return [
      broken(
        'Unavailable',
        `the Service ${server.id} has no port ${callers[0]?.port ?? ''}`,
        callers,
      ),
    ];
  if (port.endpoints.length === 0) {
    const cause = `the Service ${server.id} has no ready endpoint`;
    return [isOnItsWay ? starting(cause) : broken('Unavailable', cause, callers)];
  }

  const causeOf = ({ arrival }: ProbedEndpoint): string =>
    arrival instanceof KubeError ? arrival.message : (arrival?.kind ?? '');
  return groupBy(port.endpoints, causeOf).flatMap((alike) => {
    const finding = arrivalOf(alike);
    return finding ? at(alike, finding) : [];
  });

  function arrivalOf(
    alike: readonly [ProbedEndpoint, ...ProbedEndpoint[]],
  ): ServerFinding | undefined {
    const [{ arrival }] = alike;
    const question = `whether the API server reaches ${whoOf(alike)}`;
    if (arrival instanceof KubeError) return unread(question, arrival);
    if (!arrival || arrival.kind === 'arrived') return undefined;
    if (arrival.kind === 'unknown') {
      const mute = alike.filter(({ served }) => served.by === 'nothing' && served.failsTls);
      if (mute.length === 0) return unknown('ProbeFailed', `${question}: ${arrival.cause}`);
      const cause = `no TLS handshake with ${whoOf(mute)} succeeds (${arrival.cause}). Check that it has a certificate and its key`;
      return broken('PodUnreachable', cause, callers);
    }
    if (alike.every(({ pod, served }) => pod && served.by !== 'handshake' && isStarting(pod, now)))
      return starting(`${whoOf(alike)} does not listen yet`);
    const remedy = alike.every(({ served }) => served.by === 'handshake')
      ? 'It answers inside its own network, so look for a firewall or a NetworkPolicy'
      : "Check that it serves TLS on that port, the Service's targetPort, and any firewall";
    const cause = `the API server does not reach ${whoOf(alike)} (${arrival.cause}). ${remedy}`;
    return broken('PodUnreachable', cause, callers);
  }
}

/** Under `--live`, a pod that cannot be asked is a failure. */
function asRequired({ probing }: Server, finding: ServerFinding): ServerFinding {
  const isFailure = probing === 'required' && finding.reason !== 'CertificateUnseen';
  return isFailure ? { ...finding, state: 'Unreachable', reason: 'ProbeFailed' } : finding;
}

/** Step 4, for one chain. `where` completes "the certificate …". */
function accepted(
  chain: Bundle | undefined,
  where: string,
  callers: readonly Caller[],
  now: number,
): ServerFinding[] {
  const checks = callers.map((caller) => ({ caller, check: checkTls(chain, caller, now) }));
  const keyOf = ({ check }: (typeof checks)[number]): string =>
    check.outcome === 'fails' ? check.cause : (check.doubt ?? check.outcome);

  return groupBy(checks, keyOf).map((alike): ServerFinding => {
    const [{ check }] = alike;
    const own = alike.map(({ caller }) => caller);
    const ends = own.flatMap((caller) => expiriesOf(chain ?? [], caller, now));
    if (check.outcome === 'fails') {
      const subject = check.of === 'caBundle' ? 'the caBundle' : `the certificate ${where}`;
      const finding = { ...broken(check.reason, `${subject} ${check.cause}`, own), ends };
      return check.of === 'caBundle'
        ? at(own, finding)
        : { ...finding, cause: `it ${check.cause}` };
    }
    if (check.doubt) {
      const what = `whether this API server accepts the certificate ${where}, which ${check.doubt}`;
      return { ...unknown('ChainUncertain', what), ends };
    }
    if (check.outcome === 'unknown' && chain) {
      const what = `whether the API server's own roots trust it, since ${objectsOf(own)} has no caBundle`;
      return { ...unknown('CertificateUnseen', what), ends };
    }
    const message = chain ? `Every caller accepts the certificate ${where}.` : '';
    return { state: 'Healthy', reason: 'Valid', message, ends };
  });
}

/** Steps 3 and 4. What is served counts for more than the Secret, which stands in where it is not seen. */
function served(server: Server, port: Port, { now, lagging }: Policy): ServerFinding[] {
  const verifying = port.callers.filter(({ skipsVerify }) => !skipsVerify);
  if (verifying.length === 0) {
    const message = `${objectsOf(port.callers)} has insecureSkipTLSVerify, and accepts any certificate.`;
    const isAlone = activeCallers(server).every(({ skipsVerify }) => skipsVerify);
    return isAlone ? [{ state: 'Skipped', reason: 'NotVerified', message }] : [];
  }
  const endpoints = port.leadsTo === 'endpoints' ? port.endpoints : [];
  const isWhole = endpoints.length > 0 && endpoints.every(({ served }) => served.by !== 'nothing');
  const meant = secretMeantFor(server, port, now);

  const keyOf = ({ served }: ProbedEndpoint): string =>
    served.by === 'nothing' ? served.why : served.chain.map((each) => each.fingerprint).join();
  const findings = groupBy(endpoints, keyOf).flatMap((alike) =>
    servedBy(alike).map((finding) =>
      at(
        alike.map(({ served }) => served),
        finding,
      ),
    ),
  );

  function servedBy(alike: readonly [ProbedEndpoint, ...ProbedEndpoint[]]): ServerFinding[] {
    const [{ served }] = alike;
    if (served.by === 'nothing')
      return [
        asRequired(server, unknown(served.reason, `what ${whoOf(alike)} serves: ${served.why}`)),
      ];
    const isAsked = alike.some((each) => each.served.by !== 'mounts');
    const where = `${isAsked ? 'served' : 'mounted'} by ${whoOf(alike)}`;
    const own = accepted(served.chain, where, verifying, now);
    return meant && !same(served.chain[0], meant.chain[0])
      ? stale(
          own,
          alike.filter(({ name }) => !lagging?.has(name)),
          meant,
        )
      : own;
  }

  if (!isWhole) return [...findings, ...stored(server, verifying, now)];
  const faults = meant
    ? stored(server, verifying, now).filter(({ state }) => state === 'Broken')
    : [];
  if (findings.some(({ state }) => state === 'Broken')) return findings;
  const later = (fault: ServerFinding): ServerFinding => ({
    ...fault,
    state: 'Due',
    message: `${ONCE_LOADED} ${fault.message}`,
    failing: [],
  });
  // The Secret's fault is the cause, and a pod that has not loaded it does well.
  return faults.length > 0 ? [...faults.map(later), ...findings.map(asSound)] : findings;
}

export const ONCE_LOADED = 'What is served works. Once the pods load the Secret:';

const asSound = (finding: ServerFinding): ServerFinding =>
  finding.reason === 'StaleCertificateServed' ? { ...finding, state: 'Healthy' } : finding;

/** For pods that serve another leaf than the Secret's. */
function stale(
  findings: readonly ServerFinding[],
  endpoints: readonly ProbedEndpoint[],
  { at: secret }: ServingSecret,
): ServerFinding[] {
  const mounts = ({ pod }: Endpoint): boolean => !pod || secretsOf(pod.spec).includes(secret.name);
  const remedy = endpoints.some(mounts)
    ? ` It has not loaded the Secret ${idOf(secret)}: wait three minutes for the kubelet, or else restart its workload.`
    : ` It does not mount the Secret ${idOf(secret)}: check that the Service should select it, and where it gets its certificate.`;
  const isFailing = findings.some(({ state }) => state === 'Broken');
  if (isFailing)
    return findings.map((each) =>
      // A fault that has its place already is a caBundle's, which no new pod would mend.
      each.state === 'Broken' && !each.at
        ? {
            ...each,
            reason: 'BadCertificateServed',
            message: each.message + (endpoints.length > 0 ? remedy : ''),
          }
        : each,
    );
  if (endpoints.length === 0)
    return findings.map((each) => (each.state === 'Healthy' ? { ...each, message: '' } : each));
  const end = soonest(findings.flatMap(({ ends = [] }) => ends))?.notAfter ?? 0;
  const message = `Another certificate than the Secret's is served by ${whoOf(endpoints)}, and works until ${timestamp(end)}.${remedy}`;
  return [{ state: 'Due', reason: 'StaleCertificateServed', message }, ...findings];
}

/** What the Secret says of the calls, or without one the caBundles and cert-manager. */
function stored(server: Server, callers: readonly Caller[], now: number): ServerFinding[] {
  const { secret, keeper } = server;
  if (secret.kind === 'found') {
    const findings = accepted(secret.chain, `in the Secret ${idOf(secret.at)}`, callers, now);
    const cause = `the Secret ${idOf(secret.at)} holds no key that fits its certificate`;
    const all =
      secret.keyEntry !== undefined
        ? findings
        : [...findings, broken('KeyMismatch', cause, callers)];
    return all.map((each) => at([secret], { ...each, isOfSecret: true }));
  }
  const findings = accepted(undefined, '', callers, now);
  // Its word can raise an alarm, but clear none.
  const said = keeper?.certificate?.kind === 'found' ? keeper.certificate : undefined;
  if (said?.notAfter === undefined) return findings;
  const { id, notAfter, notBefore = now } = said;
  const ends = [{ role: 'leaf', notBefore, notAfter } as const];
  const cause = `by its status, the Certificate ${id} expired at ${timestamp(notAfter)}`;
  const finding: ServerFinding =
    notAfter <= now
      ? broken('Expired', cause, callers)
      : { state: 'Healthy', reason: 'Valid', message: '' };
  return [...findings, at([secret], { ...finding, ends })];
}

/** A pod that runs may still have its certificate in memory. */
function unfilled({ secret }: Server): ServerFinding[] {
  if (secret.kind === 'found' || secret.awaited === undefined) return [];
  const message = `Its pods require the Secret ${secret.awaited}, which holds no certificate. The next one to start will have none.`;
  return [{ state: 'Due', reason: 'CertificateMissing', message }];
}

/** Only a pod that started with that Secret as it is shows that the server has no use for it. */
function overwritten({ secret, route }: Server): ServerFinding[] {
  if (secret.kind === 'found' || secret.suspectSince === undefined) return [];
  const { suspectSince, why } = secret;
  const isCleared = endpointsIn(route).some(
    ({ pod, served }) => pod && served.by !== 'nothing' && startedAfter(pod, suspectSince),
  );
  return isCleared ? [] : [unknown('CertificateUnseen', `what the next pod will serve: ${why}`)];
}

/** For the servers that were not found, since some kind of object could not be listed. */
export function notAllFound(failures: readonly KubeError[]): Status {
  const causes = [...new Set(failures.map(({ message }) => message))].join('; ');
  const message = `Not every server could be found: ${causes}.`;
  return failures.every(({ code }) => code === 'Forbidden')
    ? { state: 'Unknown', reason: 'Forbidden', message }
    : { state: 'Unreachable', reason: 'DiscoveryIncomplete', message };
}
