// What is said of a workload whose pods lag, with the commands for whatever certrotor will not do.
import { INDENT, kubectl } from '../../job/remedy.js';
import type { Status } from '../../job/result.js';
import { namesOf } from '../../servers/caller.js';
import type { Pod } from '../../servers/pods.js';
import {
  countsOf,
  failureOf,
  type Workload,
  workloadId,
  type WorkloadName,
  workloadObject,
} from '../../servers/workloads.js';
import { timestamp } from '../../util/time.js';
import { brief, listOf, plural } from '../../util/words.js';
import { setFailurePolicy, wayOut } from '../apply/deadlock/advice.js';
import { sentence } from '../plan/checks/remedies.js';
import type { Case } from './case.js';
import { blockersOf } from './guard.js';

const podsOf = ({ lags }: Case): Pod[] => [
  ...new Map(lags.map(({ pod }) => [pod.metadata.name, pod])).values(),
];

function kubectlIn({ spec }: Case, ...words: string[]): string {
  return kubectl('-n', spec.secret.namespace, ...words);
}

/** What is amiss, in one sentence. */
export function needOf(given: Case): string {
  const { workload, spec, lags, isDown, isBetweenPods, fails, isCertain, end } = given;
  const pods = listOf(podsOf(given).map(({ metadata }) => metadata.name));
  const isMany = !workload && podsOf(given).length > 1;
  const who = workload
    ? `${workloadObject(workload)}${pods && ` (${pods})`}`
    : pods
      ? `${isMany ? 'Each of the pods' : 'The pod'} ${pods} in ${spec.secret.namespace}`
      : listOf(spec.restart.map(workloadId));
  if (isDown) return `${who} has no pod.`;
  if (isBetweenPods) return `Calls do not reach ${who}.`;
  if (fails) return `${who} has not loaded the certificate in the Secret.`;
  if (lags.length === 0) return `${who} is owed a restart for the new certificate.`;
  return `${who} ${isCertain ? 'serves' : 'may serve'} an earlier certificate, which works until ${timestamp(end)}.`;
}

/** Only a pod that something makes again is deleted. No command restarts any other in every image. */
function toRestartPods(given: Case): string[] {
  const untilReady = [
    // A successor is made only once its predecessor has gone.
    '  sleep 10',
    kubectlIn(given, 'wait', '--for=condition=Ready', 'pod', '-l', given.selector, '--timeout=10m'),
  ];
  return podsOf(given).flatMap(({ metadata: { name, ownerReferences } }) =>
    ownerReferences.length > 0
      ? [kubectlIn(given, 'delete', 'pod', name), ...untilReady]
      : `Nothing would make ${name} again. Start a pod like it, and remove ${name} once that is ready.`,
  );
}

/** An operator that has undone one change to the pod template would undo the next. */
function goesByPods({ workload, retryAt, begunAt, isDown }: Case): boolean {
  if (!workload) return true;
  const isUndone =
    retryAt !== undefined && begunAt === undefined && workload.metadata.ownerReferences.length > 0;
  return !isDown && (isUndone || workload.spec.updateStrategy?.type === 'OnDelete');
}

function toRestart(given: Case, workload: Workload): string[] {
  const id = workloadId(workload);
  const { paused, updateStrategy } = workload.spec;
  if (updateStrategy?.type === 'OnDelete') {
    const field = workload.kind === 'DaemonSet' ? 'numberReady' : 'readyReplicas';
    const untilUp = `--for=jsonpath={.status.${field}}=${countsOf(workload).wanted}`;
    // With no pod to delete, only a new template makes a controller that was refused try at once.
    return [
      kubectlIn(given, 'rollout', 'restart', id),
      kubectlIn(given, 'wait', untilUp, id, '--timeout=10m'),
    ];
  }
  const whole = JSON.stringify({ spec: { updateStrategy: { rollingUpdate: { partition: 0 } } } });
  return [
    ...(paused ? [kubectlIn(given, 'rollout', 'resume', id)] : []),
    ...(updateStrategy?.rollingUpdate?.partition
      ? [kubectlIn(given, 'patch', id, '-p', whole)]
      : []),
    ...toRoll(given, workload),
  ];
}

function toRoll(given: Case, workload: WorkloadName): string[] {
  return ['restart', 'status'].map((verb) =>
    kubectlIn(given, 'rollout', verb, workloadId(workload)),
  );
}

/** A webhook that would keep the new pods out is set aside meanwhile. */
function byHand(given: Case): string[] {
  const { workload, spec, isListed } = given;
  const byPods = goesByPods(given);
  const leavesNone = given.serving <= (byPods ? 1 : 0);
  const blockers = [...new Set([...blockersOf(given), ...(leavesNone ? given.guards.pods : [])])];
  return [
    ...setFailurePolicy(blockers, 'Ignore'),
    ...(workload && !byPods ? toRestart(given, workload) : toRestartPods(given)),
    ...(!workload && isListed ? spec.restart.flatMap((each) => toRoll(given, each)) : []),
    ...setFailurePolicy(blockers, 'Fail'),
  ];
}

export function heldOf(given: Case, cause: string): Status {
  const { isCertain, fails, lags } = given;
  const steps = byHand(given);
  const said = `${needOf(given)} certrotor does not restart it now, since ${cause.replace(/\.$/, '')}. To do so by hand${steps[0]?.startsWith(INDENT) ? ', run' : ''}:`;
  const message = [said, ...steps].join('\n');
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
  const hint =
    given.pace.way === 'surge'
      ? ' If the old pod keeps the new one from its node or port, allow a maxUnavailable of 1.'
      : '';
  const said = `${needOf(given)} Its restart of ${timestamp(begunAt)} is stuck: ${sentence(brief(cause))}${hint} For more, run:`;
  const message = `${said}\n${kubectlIn(given, 'describe', workloadId(workload))}`;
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
