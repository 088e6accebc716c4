// What is said of a workload whose pods lag, with the commands for whatever certrotor will not do.
import type { Status } from '../../job/result.js';
import { namesOf } from '../../servers/caller.js';
import type { Pod } from '../../servers/pods.js';
import {
  countsOf,
  failureOf,
  templateSelector,
  type Workload,
  workloadId,
  type WorkloadName,
  workloadObject,
} from '../../servers/workloads.js';
import { timestamp } from '../../util/time.js';
import { brief, listOf, plural } from '../../util/words.js';
import { kubectlLine, setFailurePolicy, wayOut } from '../apply/deadlock/advice.js';
import { sentence } from '../plan/checks/remedies.js';
import type { Case } from './case.js';
import { blockersOf } from './guard.js';

const podsOf = ({ lags }: Case): Pod[] => [
  ...new Map(lags.map(({ pod }) => [pod.metadata.name, pod])).values(),
];

function kubectl({ cluster, spec }: Case, ...words: string[]): string {
  return kubectlLine(cluster, '-n', spec.secret.namespace, ...words);
}

/** What is amiss, in one sentence. */
export function needOf(given: Case): string {
  const { workload, spec, lags, isDown, fails, isCertain, end } = given;
  const pods = listOf(podsOf(given).map(({ metadata }) => metadata.name));
  const isMany = !workload && podsOf(given).length > 1;
  const who = workload
    ? `${workloadObject(workload)}${pods && ` (${pods})`}`
    : pods
      ? `${isMany ? 'Each of the pods' : 'The pod'} ${pods} in ${spec.secret.namespace}`
      : listOf(spec.restart.map(workloadId));
  if (isDown) return `${who} has no pod.`;
  if (fails) return `${who} has not loaded the certificate in the Secret.`;
  if (lags.length === 0) return `${who} is owed a restart for the new certificate.`;
  return `${who} ${isCertain ? 'serves' : 'may serve'} an earlier certificate, which works until ${timestamp(end)}.`;
}

/** Only a pod that something makes again is deleted. Any other has its container restarted. */
function toRestartPod(given: Case, { metadata, spec }: Pod): string {
  const { name, ownerReferences } = metadata;
  if (ownerReferences.length > 0) return kubectl(given, 'delete', 'pod', name);
  return spec.restartPolicy === 'Always'
    ? kubectl(given, 'exec', name, '--', 'kill', '1')
    : `  # Start another pod like ${name}, which would not come back.`;
}

function toRestart(given: Case, workload: Workload): string[] {
  const id = workloadId(workload);
  const { paused, updateStrategy } = workload.spec;
  if (updateStrategy?.type === 'OnDelete') {
    const field = workload.kind === 'DaemonSet' ? 'numberReady' : 'readyReplicas';
    const untilUp = `--for=jsonpath={.status.${field}}=${countsOf(workload).wanted}`;
    // With no pod to delete, only a new template makes a controller that was refused try at once.
    if (given.isDown)
      return [
        kubectl(given, 'rollout', 'restart', id),
        kubectl(given, 'wait', untilUp, id, '--timeout=10m'),
      ];
    const selector = templateSelector(workload);
    const untilReady = kubectl(given, 'wait', '--for=condition=Ready', 'pod', '-l', selector);
    return podsOf(given).flatMap((pod) => [toRestartPod(given, pod), untilReady]);
  }
  const whole = JSON.stringify({ spec: { updateStrategy: { rollingUpdate: { partition: 0 } } } });
  return [
    ...(paused ? [kubectl(given, 'rollout', 'resume', id)] : []),
    ...(updateStrategy?.rollingUpdate?.partition ? [kubectl(given, 'patch', id, '-p', whole)] : []),
    ...toRoll(given, workload),
  ];
}

function toRoll(given: Case, workload: WorkloadName): string[] {
  return ['restart', 'status'].map((verb) => kubectl(given, 'rollout', verb, workloadId(workload)));
}

/** A webhook that would keep the new pods out is set aside meanwhile. */
function byHand(given: Case): string[] {
  const { workload, cluster, spec, isListed } = given;
  const blockers = blockersOf(given);
  return [
    ...setFailurePolicy(cluster, blockers, 'Ignore'),
    ...(workload
      ? toRestart(given, workload)
      : podsOf(given).map((pod) => toRestartPod(given, pod))),
    ...(!workload && isListed ? spec.restart.flatMap((each) => toRoll(given, each)) : []),
    ...setFailurePolicy(cluster, blockers, 'Fail'),
  ];
}

export function heldOf(given: Case, cause: string): Status {
  const { isCertain, fails, lags } = given;
  const said = `${needOf(given)} certrotor does not restart it now, since ${cause}. To do so by hand, run:`;
  const message = [said, ...byHand(given)].join('\n');
  if (!isCertain) return { state: 'Unknown', reason: 'CertificateUnseen', message };
  if (fails) return { state: 'Broken', reason: 'BadCertificateServed', message };
  return {
    state: 'Due',
    reason: lags.length > 0 ? 'StaleCertificateServed' : 'RestartPending',
    message,
  };
}

export function stuckOf(given: Case, workload: Workload, begunAt: number): Status {
  const { wanted, old, ready } = countsOf(workload);
  const cause =
    failureOf(workload) ?? `it has ${plural(old, 'old pod')}, and ${ready} of ${wanted} are ready`;
  const said = `${needOf(given)} Its restart of ${timestamp(begunAt)} is stuck: ${sentence(brief(cause))} For more, run:`;
  const message = `${said}\n${kubectl(given, 'describe', workloadId(workload))}`;
  return { state: 'Broken', reason: 'RestartFailed', message };
}

export function deadlockOf(given: Case): Status {
  const said = `${needOf(given)} It gets no new pod past ${namesOf(blockersOf(given))}, which fails closed. ${wayOut(given.spec)}`;
  return {
    state: 'Broken',
    reason: 'AdmissionDeadlock',
    message: [said, ...byHand(given)].join('\n'),
  };
}
