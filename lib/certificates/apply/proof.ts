// `retire` drops CAs before their last leaf ends, and so needs proof that no pod has such a leaf.
import { idOf } from '../../kube/api.js';
import { type Bundle, holds, same } from '../../pki/bundle.js';
import { chainsTo } from '../../pki/chain.js';
import type { Destination } from '../../servers/caller.js';
import { callersIn } from '../../servers/inventory.js';
import { isLeaving } from '../../servers/pods.js';
import { endpointsIn, lookAt, type Server } from '../../servers/server.js';
import { judgeServer } from '../../servers/verdict.js';
import { createMemo } from '../../util/memo.js';
import { listOf } from '../../util/words.js';
import type { CertificateRun } from '../run.js';
import { secretFor } from '../served.js';
import type { CertificateSpec } from '../spec.js';
import { behindServices, mayReturn, olderPods, probingIn } from './evidence.js';
import type { Observation } from './observe.js';

/** Why it is not proven that every pod serves the Secret's leaf. Asked once for each leaf. */
export function proofFor(
  run: CertificateRun,
  spec: CertificateSpec,
): (observation: Observation) => Promise<string | undefined> {
  const byLeaf = createMemo<Promise<string | undefined>>();
  return (observation) =>
    byLeaf(observation.identity.chains[0]?.[0]?.fingerprint ?? '', async () => {
      const doubts = await Promise.all([
        doubtsAbout(run, spec, observation),
        doubtsBelow(run, spec, observation),
      ]);
      return doubts.flat().join('. ') || undefined;
    });
}

async function doubtsAbout(
  run: CertificateRun,
  spec: CertificateSpec,
  observation: Observation,
): Promise<string[]> {
  const { targets, unlisted } = observation.snapshot;
  const called = await run.view.destinations(
    [...targets, ...unlisted].filter(({ notCalled }) => !notCalled),
  );
  // Whoever has its CAs from a trust bundle may call a Service that the API server does not.
  const uncalled = spec.services
    .filter((service) => !called.some(({ id }) => id === idOf(service)))
    .map((service) => ({ id: idOf(service), service, callers: [] }));
  // A URL mostly leads to the pods behind the Services.
  const asked = spec.services.length > 0 ? called.filter(({ service }) => service) : called;
  const doubts = await Promise.all(
    [...asked, ...uncalled].map((each) => doubtsAt(run, spec, each, observation)),
  );
  return doubts.flat().length > 0 ? doubts.flat() : doubtsAhead(run, spec, observation);
}

/** A CA's entry may be copied to any caller. Whoever trusts an earlier CA may have pods with its leaves. */
async function doubtsBelow(
  run: CertificateRun,
  { purpose }: CertificateSpec,
  { snapshot, identity }: Observation,
): Promise<string[]> {
  if (purpose !== 'ca') return [];
  const { view } = run;
  const present = identity.chains[0]?.slice(0, 1) ?? [];
  const earlier = (snapshot.record?.earlier ?? []).map(({ certificate }) => certificate);
  const trusting = callersIn(await view.inventory()).filter(
    ({ bundle, notCalled }) => !notCalled && earlier.some((ca) => holds(bundle.certificates, ca)),
  );
  const needsEarlier = (chain: Bundle): boolean =>
    chainsTo(chain, earlier, view.now()) && !chainsTo(chain, present, view.now());

  const doubts = (await view.destinations(trusting)).map(async (destination) => {
    const server = await lookAt(view, destination, { probing: probingIn(run), secret: 'mounted' });
    const { route, secret } = server;
    const isInDoubt =
      (route.kind === 'ports' && route.ports.some(({ leadsTo }) => leadsTo === 'unseen')) ||
      (secret.kind === 'found' && needsEarlier(secret.chain)) ||
      endpointsIn(route).some(
        ({ served }) => served.by === 'nothing' || needsEarlier(served.chain),
      );
    return isInDoubt
      ? [`${destination.id} may still serve a certificate from an earlier CA`]
      : absentFrom(run, server);
  });
  return (await Promise.all(doubts)).flat();
}

/** An upgrade may have brought a CA for pods that cannot be asked yet. */
async function doubtsAhead(
  run: CertificateRun,
  spec: CertificateSpec,
  observation: Observation,
): Promise<string[]> {
  const { snapshot, identity } = observation;
  const { newSecrets, mayBringAnother } = await behindServices(run, spec, observation);
  if (newSecrets.length > 0)
    return [`a pod that is yet to come may serve a certificate from ${listOf(newSecrets)}`];
  const hasUnknownCa = snapshot.targets.some(({ bundle }) =>
    bundle.certificates.some(({ keyId }) => !identity.keyIds.includes(keyId)),
  );
  return mayBringAnother && hasUnknownCa
    ? ['a pod that is yet to come may need a CA that someone else has put in a caBundle']
    : [];
}

async function doubtsAt(
  run: CertificateRun,
  spec: CertificateSpec,
  destination: Destination,
  observation: Observation,
): Promise<string[]> {
  const secret = secretFor(spec, observation, destination.callers);
  const server = await lookAt(run.view, destination, {
    probing: probingIn(run),
    secret,
    addresses: spec.liveAddresses,
  });
  const { route } = server;
  const isOpen =
    route.kind !== 'ports' ||
    route.ports.some((port) => port.leadsTo !== 'endpoints' || port.endpoints.length === 0);
  const doubted = endpointsIn(route).filter(
    ({ served }) =>
      served.by === 'nothing' || secret.kind !== 'found' || !same(served.chain[0], secret.chain[0]),
  );
  if (!isOpen && doubted.length === 0) return absentFrom(run, server);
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
async function absentFrom(run: CertificateRun, server: Server): Promise<string[]> {
  return (await olderPods(run, server)).flatMap((pod) => {
    const { metadata } = pod;
    if (isLeaving(pod, run.view.now())) return `the pod ${metadata.name} has yet to stop`;
    if (!mayReturn(pod)) return [];
    return `the pod ${metadata.name} is not ready, and may come back with an earlier certificate`;
  });
}
