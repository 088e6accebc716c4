// Before a CA leaves the caBundles, the pods are asked whether any still needs it.
import type { Probing } from '../../job/operation.js';
import { idOf } from '../../kube/api.js';
import { KubeError } from '../../kube/errors.js';
import { same } from '../../pki/bundle.js';
import type { Destination } from '../../servers/caller.js';
import { isLeaving, isReady, type Pod, startedAfter } from '../../servers/pods.js';
import { endpointsIn, lookAt, type Server } from '../../servers/server.js';
import { judgeServer } from '../../servers/verdict.js';
import { listOf } from '../../util/words.js';
import { LONG_AGO } from '../plan/facts/unknown-cas.js';
import type { Inputs } from '../plan/situation.js';
import type { CertificateRun } from '../run.js';
import { secretFor, serversOf } from '../served.js';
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
  const { pods = [] } = service ? await view.backend(service) : {};
  if (pods instanceof KubeError || secret.kind !== 'found') return [];
  const asked = endpointsIn(route).map(({ pod }) => pod?.metadata.name);
  return pods.filter(
    (pod) =>
      !isReady(pod) && !asked.includes(pod.metadata.name) && !startedAfter(pod, secret.writtenAt),
  );
}

/** What each ready pod serves, asked once, and only while an unknown CA is on its way out. */
export function chainsFor(
  run: CertificateRun,
  spec: CertificateSpec,
): (observation: Observation) => Promise<Inputs['served']> {
  let known: Promise<Inputs['served']> | undefined;

  async function ask(observation: Observation): Promise<Inputs['served']> {
    const servers = await serversOf({ ...run, probing: probingIn(run) }, spec, observation);
    const own = servers.flatMap(({ server, isStray }) => (isStray ? [] : server));
    const leaving = await Promise.all(own.map((server) => olderPods(run, server)));
    return [
      ...own
        .flatMap(({ route }) => endpointsIn(route))
        .flatMap(({ at, served }) =>
          served.by !== 'nothing' ? [served.chain] : at ? [undefined] : [],
        ),
      ...leaving.flat().flatMap((pod) => (isLeaving(pod, run.view.now()) ? [undefined] : [])),
    ];
  }

  return async (observation) =>
    observation.snapshot.record?.unknownCas.some(({ seenAt }) => seenAt !== LONG_AGO)
      ? (known ??= ask(observation))
      : undefined;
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
      const { metadata, status } = pod;
      if (isLeaving(pod, run.view.now())) return `the pod ${metadata.name} has yet to stop`;
      if (status.phase !== 'Running' || metadata.deletionTimestamp) return [];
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
