// Before a CA leaves the caBundles, the pods are asked whether any still needs it.
import type { Probing } from '../../job/operation.js';
import { KubeError } from '../../kube/errors.js';
import { type Bundle, same } from '../../pki/bundle.js';
import { chainsTo } from '../../pki/chain.js';
import { isLeaving, isReady, type Pod, secretsOf, startedAfter } from '../../servers/pods.js';
import { podsIn, serviceIn } from '../../servers/route.js';
import { entriesOfSecret } from '../../servers/secret.js';
import { endpointsIn, type Port, type Server } from '../../servers/server.js';
import { isAcceptedBy } from '../../servers/tls.js';
import { workloadsBehind } from '../../servers/view.js';
import { hasOldPods } from '../../servers/workloads.js';
import type { Decision } from '../plan/plan.js';
import type { PodEvidence } from '../plan/situation.js';
import { isRepair } from '../plan/step.js';
import type { CertificateRun } from '../run.js';
import { ownAmong, serversOf } from '../served.js';
import type { CertificateSpec } from '../spec.js';
import type { Observation } from './observe.js';

/** No memory of an earlier run will do. */
export const probingIn = ({ probing }: CertificateRun): Probing =>
  probing === 'never' ? probing : 'always';

/** Those that were not asked, and started before the Secret was written. */
export async function olderPods(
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

export const mayReturn = ({ metadata, status }: Pod): boolean =>
  status.phase === 'Running' && !metadata.deletionTimestamp;

interface Behind {
  /** The Secrets of each pod, and of each workload that would make one. */
  readonly secrets: readonly (readonly string[])[];
  /** Those of them that no ready pod takes, and that may hold the certificate of the next. */
  readonly newSecrets: readonly string[];
  /** A pod that cannot be asked yet has some other way to a certificate than the leaf in the Secret. */
  readonly mayBringAnother: boolean;
}

export async function behindServices(
  { view }: CertificateRun,
  { services, secret }: CertificateSpec,
  observation: Observation,
): Promise<Behind> {
  const backends = await Promise.all(services.map((at) => view.backend(at)));
  const pods = backends
    .flatMap(podsIn)
    .filter(({ status }) => status.phase !== 'Succeeded' && status.phase !== 'Failed');
  const workloads = (
    await Promise.all(backends.flatMap(serviceIn).map((each) => workloadsBehind(view, each)))
  )
    .flatMap((all) => (all instanceof KubeError ? [] : all))
    // One that is switched off, and would take the Secret, is no upgrade.
    .filter(
      ({ spec }) => spec.replicas !== 0 || !secretsOf(spec.template.spec).includes(secret.name),
    );
  const secrets = [...pods, ...workloads.map(({ spec }) => spec.template)].map(({ spec }) =>
    secretsOf(spec),
  );
  const known = [secret.name, ...pods.filter(isReady).flatMap(({ spec }) => secretsOf(spec))];
  const toCome = [
    ...pods.filter((pod) => !isReady(pod) && !pod.metadata.deletionTimestamp),
    ...workloads
      .filter((each) => hasOldPods(each) || !pods.some(isReady))
      .map(({ spec }) => spec.template),
  ];
  return {
    secrets,
    newSecrets: [...new Set(secrets.flat())].filter((name) => !known.includes(name)),
    mayBringAnother: toCome.some(
      ({ spec }) =>
        !secretsOf(spec).includes(secret.name) || holdsAnother(secret.name, observation),
    ),
  };
}

/** Whether the Secret has a certificate besides the leaf and its CAs. */
function holdsAnother(name: string, { secret, identity }: Observation): boolean {
  return entriesOfSecret(name, secret).chains.some(
    ({ chain: [first] }) =>
      first && !same(first, identity.chains[0]?.[0]) && !identity.keyIds.includes(first.keyId),
  );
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

  const {
    secrets: behind,
    newSecrets,
    mayBringAnother,
  } = await behindServices(run, spec, observation);
  const older = (await Promise.all(servers.map((server) => olderPods(run, server)))).flat();
  const isOpen =
    servers.some(({ route }) => route.kind === 'noService') ||
    ports.some(
      ({ leadsTo }) => leadsTo === 'unseen' || (leadsTo === 'noSuchPort' && behind.length > 0),
    ) ||
    older.some((pod) => mayReturn(pod) || isLeaving(pod, now)) ||
    newSecrets.length > 0 ||
    mayBringAnother;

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
