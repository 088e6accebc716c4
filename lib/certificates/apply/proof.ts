// Before a CA leaves the caBundles, the pods are asked whether any still needs it.
import type { Probing } from '../../job/operation.js';
import { idOf } from '../../kube/api.js';
import { KubeError } from '../../kube/errors.js';
import { type Bundle, same } from '../../pki/bundle.js';
import { chainsTo } from '../../pki/chain.js';
import type { Destination } from '../../servers/caller.js';
import { isLeaving, isReady, type Pod, secretsOf, startedAfter } from '../../servers/pods.js';
import { podsIn, serviceIn } from '../../servers/route.js';
import { endpointsIn, lookAt, type Port, type Server } from '../../servers/server.js';
import { isAcceptedBy } from '../../servers/tls.js';
import { judgeServer } from '../../servers/verdict.js';
import { workloadsBehind } from '../../servers/view.js';
import { listOf } from '../../util/words.js';
import type { Decision } from '../plan/plan.js';
import type { PodEvidence } from '../plan/situation.js';
import { isRepair } from '../plan/step.js';
import type { CertificateRun } from '../run.js';
import { ownAmong, secretFor, serversOf } from '../served.js';
import type { CertificateSpec } from '../spec.js';
import type { Observation } from './observe.js';

/** No memory of an earlier run will do. */
const probingIn = ({ probing }: CertificateRun): Probing =>
  probing === 'never' ? probing : 'always';

/** Those that were not asked, and started before the Secret was written. */
async function olderPods(
  { view }: CertificateRun,
  { service, route, secret }: Server,
): Promise<Pod[]> {
  const pods = service ? podsIn(await view.backend(service)) : [];
  const asked = endpointsIn(route).map(({ pod }) => pod?.metadata.name);
  const writtenAt = secret.kind === 'found' ? secret.writtenAt : Infinity;
  return pods.filter(
    (pod) => !isReady(pod) && !asked.includes(pod.metadata.name) && !startedAfter(pod, writtenAt),
  );
}

const mayReturn = ({ metadata, status }: Pod): boolean =>
  status.phase === 'Running' && !metadata.deletionTimestamp;

/** The Secrets of each pod behind its Services, and of each workload that would make one. */
async function secretsBehind(
  { view }: CertificateRun,
  { services }: CertificateSpec,
): Promise<string[][]> {
  const specs = services.map(async (at) => {
    const backend = await view.backend(at);
    const workloads = await Promise.all(
      serviceIn(backend).map((each) => workloadsBehind(view, each)),
    );
    const templates = workloads.flatMap((all) => (all instanceof KubeError ? [] : all));
    return [...podsIn(backend), ...templates.map(({ spec }) => spec.template)];
  });
  return (await Promise.all(specs)).flat().map(({ spec }) => secretsOf(spec));
}

/** Whether it has pods, and they all take other Secrets than the certificate's. It costs no request. */
async function takesOthers({ view }: CertificateRun, spec: CertificateSpec): Promise<boolean> {
  const pods = (await Promise.all(spec.services.map((at) => view.backend(at)))).flatMap(podsIn);
  const taken = pods.filter(isReady).map((pod) => secretsOf(pod.spec));
  return (
    taken.length > 0 && taken.every((own) => own.length > 0 && !own.includes(spec.secret.name))
  );
}

async function askPods(
  run: CertificateRun,
  spec: CertificateSpec,
  observation: Observation,
): Promise<PodEvidence> {
  const now = run.view.now();
  const servers = ownAmong(await serversOf(run, spec, observation));
  const ports = servers.flatMap(({ route }) => (route.kind === 'ports' ? route.ports : []));
  const endpoints = servers.flatMap(({ route }) => endpointsIn(route));
  const chains = endpoints.map(({ served }) =>
    served.by === 'nothing' ? undefined : served.chain,
  );

  const behind = await secretsBehind(run, spec);
  const accounted = endpoints.flatMap(({ pod }) => (pod ? secretsOf(pod.spec) : []));
  const older = (await Promise.all(servers.map((server) => olderPods(run, server)))).flat();
  const isOpen =
    servers.some(({ route }) => route.kind === 'noService') ||
    ports.some(({ leadsTo }) => leadsTo === 'unseen') ||
    older.some((pod) => mayReturn(pod) || isLeaving(pod, now)) ||
    // Pods that are still to come may bring a certificate from there.
    behind.flat().some((name) => name !== spec.secret.name && !accounted.includes(name));

  const { record } = observation.snapshot;
  const known = [observation.identity.chains[0]?.[0], record?.leaf, ...(record?.pastLeaves ?? [])];
  const writtenAt = servers.map(({ secret }) => (secret.kind === 'found' ? secret.writtenAt : 0));
  const ownCas = observation.snapshot.targets
    .flatMap(({ bundle }) => bundle.certificates)
    .filter(({ keyId }) => observation.identity.keyIds.includes(keyId));
  // A server that reads its Secret through the API, and only once, may have an earlier leaf of it.
  const mayBeOurs = (chain: Bundle, pod: Pod | undefined): boolean =>
    known.some((leaf) => leaf?.fingerprint === chain[0]?.fingerprint) ||
    (!(pod && startedAfter(pod, Math.max(...writtenAt))) && chainsTo(chain, ownCas, now));
  const worksWithout = ({ callers, ...port }: Port): boolean =>
    port.leadsTo === 'endpoints' &&
    port.endpoints.every(
      ({ served, pod }) =>
        served.by !== 'nothing' &&
        !mayBeOurs(served.chain, pod) &&
        callers.every((caller) => isAcceptedBy(served.chain, caller, now)),
    );
  const hasLeft =
    chains.length > 0 &&
    ports.every(worksWithout) &&
    behind.every((own) => own.length > 0 && !own.includes(spec.secret.name));
  return {
    served: [...chains, ...(isOpen ? [undefined] : [])],
    otherSecrets: hasLeft && behind.length > 0 && mayBeLeft(spec) ? behind.flat() : undefined,
  };
}

/** An install hook makes the Secret that the pods are yet to move to. */
const mayBeLeft = ({ createSecret, mode }: CertificateSpec): boolean =>
  createSecret !== 'always' && mode === 'manage';

/** Asks once, and only where a decision rests on the pods or they seem to have left the Secret. */
export function evidenceFor(
  run: CertificateRun,
  spec: CertificateSpec,
): (observation: Observation, decision: Decision) => Promise<PodEvidence | undefined> {
  let known: Promise<PodEvidence> | undefined;
  let suspected: Promise<PodEvidence> | undefined;
  return async (observation, { asksPods, approved }) => {
    if (asksPods)
      return (known ??= askPods({ ...run, probing: probingIn(run) }, spec, observation));
    const isPressing = approved && isRepair(approved.step);
    if (isPressing || !mayBeLeft(spec) || !(await takesOthers(run, spec))) return undefined;
    const { otherSecrets } = await (known ?? (suspected ??= askPods(run, spec, observation)));
    return otherSecrets && { served: [undefined], otherSecrets };
  };
}

/** For `retire`: why it is not proven that every ready pod serves the Secret's leaf. Asked once for each leaf. */
export function proofFor(
  run: CertificateRun,
  spec: CertificateSpec,
): (observation: Observation) => Promise<string | undefined> {
  const probing = probingIn(run);

  async function doubtIn(destination: Destination, observation: Observation): Promise<string[]> {
    const secret = secretFor(spec, observation, destination.callers);
    const server = await lookAt(run.view, destination, {
      probing,
      secret,
      addresses: spec.liveAddresses,
    });
    const { route } = server;
    const isOpen =
      route.kind !== 'ports' ||
      route.ports.some((port) => port.leadsTo !== 'endpoints' || port.endpoints.length === 0);
    const doubted = endpointsIn(route).filter(
      ({ served }) =>
        served.by === 'nothing' ||
        secret.kind !== 'found' ||
        !same(served.chain[0], secret.chain[0]),
    );
    if (!isOpen && doubted.length === 0) return absentFrom(server);
    // What to do about a pod that lags is said with the verdict on the pods.
    const lagging = new Set(doubted.map(({ name }) => name));
    const { message } = judgeServer(server, { now: run.view.now(), isNear: () => false, lagging });
    const who = isOpen ? destination.id : listOf(doubted.map(({ name }) => name));
    return [
      `${who} is not seen to serve the certificate in the Secret`,
      ...(destination.callers.length > 0 && message ? [message] : []),
    ];
  }

  /** A pod that is not ready may be so again in a moment, and one that is deleted still gets a few calls. */
  async function absentFrom(server: Server): Promise<string[]> {
    return (await olderPods(run, server)).flatMap((pod) => {
      const { metadata } = pod;
      if (isLeaving(pod, run.view.now())) return `the pod ${metadata.name} has yet to stop`;
      if (!mayReturn(pod)) return [];
      return `the pod ${metadata.name} is not ready, and may come back with an earlier certificate`;
    });
  }

  const known = new Map<string | undefined, Promise<string | undefined>>();
  return (observation) => {
    const { snapshot, identity } = observation;
    const leaf = identity.chains[0]?.[0]?.fingerprint;

    async function ask(): Promise<string | undefined> {
      const calling = [...snapshot.targets, ...snapshot.unlisted].filter(
        ({ notCalled }) => !notCalled,
      );
      const called = await run.view.destinations(calling);
      // Whoever has its CAs from a trust bundle may call a Service that the API server does not.
      const uncalled = spec.services
        .filter((service) => !called.some(({ id }) => id === idOf(service)))
        .map((service) => ({ id: idOf(service), service, callers: [] }));
      // A URL mostly leads to the pods behind the Services.
      const asked = spec.services.length > 0 ? called.filter(({ service }) => service) : called;
      const doubts = await Promise.all(
        [...asked, ...uncalled].map((each) => doubtIn(each, observation)),
      );
      return doubts.flat().join('. ') || undefined;
    }

    const doubt = known.get(leaf) ?? ask();
    known.set(leaf, doubt);
    return doubt;
  };
}
