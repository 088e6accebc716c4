import { describe, expect, it } from 'vitest';
import {
  countsOf,
  failureOf,
  inertiaOf,
  isRollingOut,
  paceOf,
  type Workload,
  workloadId,
  workloadOf,
} from '../../../lib/servers/workloads.js';
import { podWith, workloadWith } from './sample-workloads.js';

describe('the pace of a rollout', () => {
  it.for<[Workload['kind'], number, number, object | undefined, string]>([
    ['Deployment', 1, 1, undefined, 'surge'],
    ['Deployment', 3, 3, undefined, 'surge'],
    ['Deployment', 4, 4, undefined, 'rolling'],
    ['Deployment', 4, 1, undefined, 'rolling'],
    ['Deployment', 1, 1, { maxUnavailable: 1 }, 'gap'],
    ['Deployment', 2, 2, { maxSurge: 0, maxUnavailable: 1 }, 'rolling'],
    ['Deployment', 2, 2, { maxUnavailable: '100%' }, 'gap'],
    ['Deployment', 1, 1, { maxUnavailable: '99%' }, 'surge'],
    // Where both come to zero, the controller lets one pod go.
    ['Deployment', 1, 1, { maxSurge: 0 }, 'gap'],
    ['Deployment', 2, 2, { maxSurge: '0%' }, 'rolling'],
    ['StatefulSet', 1, 1, undefined, 'gap'],
    ['StatefulSet', 2, 2, undefined, 'rolling'],
    ['StatefulSet', 3, 1, undefined, 'gap'],
    ['StatefulSet', 3, 3, { maxUnavailable: 3 }, 'gap'],
    ['DaemonSet', 1, 1, undefined, 'gap'],
    ['DaemonSet', 1, 1, { maxSurge: 1, maxUnavailable: 0 }, 'surge'],
    ['DaemonSet', 3, 3, { maxUnavailable: '50%' }, 'rolling'],
    ['DaemonSet', 3, 3, { maxUnavailable: '70%' }, 'gap'],
  ])('of a %s of %i with %i ready and %j is %s', ([kind, replicas, ready, rollingUpdate, way]) => {
    const strategy = { type: 'RollingUpdate', rollingUpdate };
    const spec =
      kind === 'Deployment' ? { replicas, strategy } : { replicas, updateStrategy: strategy };
    const workload = workloadWith({ kind, spec, status: { desiredNumberScheduled: replicas } });
    expect(paceOf(workload, ready).way).toBe(way);
  });

  it('has a gap under Recreate, however many pods there are', () => {
    const workload = workloadWith({ spec: { replicas: 9, strategy: { type: 'Recreate' } } });
    expect(paceOf(workload, 9)).toEqual({ way: 'gap', why: 'has the strategy Recreate' });
  });
});

describe("a pod's workload", () => {
  const all = [
    workloadWith(),
    workloadWith({ name: 'hook-audit' }),
    workloadWith({ kind: 'StatefulSet' }),
    workloadWith({ kind: 'DaemonSet', name: 'agent' }),
  ];
  const found = (metadata: object) => {
    const workload = workloadOf(podWith(metadata), all);
    return workload && workloadId(workload);
  };

  it.for<[string, string, string | undefined]>([
    ['ReplicaSet', 'hook-5d4f', 'deployment/hook'],
    ['ReplicaSet', 'hook-audit-5d4f', 'deployment/hook-audit'],
    ['ReplicaSet', 'hooks-5d4f', undefined],
    ['StatefulSet', 'hook', 'statefulset/hook'],
    ['StatefulSet', 'hook-audit', undefined],
    ['DaemonSet', 'agent', 'daemonset/agent'],
    ['Job', 'hook', undefined],
  ])('by the owner %s %s is %s', ([kind, name, expected]) => {
    expect(found({ ownerReferences: [{ kind, name }] })).toBe(expected);
  });

  it('needs both an owner and a selector that matches', () => {
    const ownerReferences = [{ kind: 'ReplicaSet', name: 'hook-5d4f' }];
    expect(found({})).toBeUndefined();
    expect(found({ ownerReferences, labels: { app: 'other' } })).toBeUndefined();
  });
});

it.for<[object, string | undefined]>([
  [{}, undefined],
  [{ paused: false }, undefined],
  [{ paused: true }, 'is paused'],
  [{ updateStrategy: { type: 'OnDelete' } }, 'has the strategy OnDelete'],
  [{ updateStrategy: { rollingUpdate: { partition: 1 } } }, 'has a partition'],
  [{ updateStrategy: { rollingUpdate: { partition: 0 } } }, undefined],
])('what keeps a workload with %j from replacing its pods is: %s', ([spec, why]) => {
  expect(inertiaOf(workloadWith({ spec }))).toBe(why);
});

describe("a workload's status", () => {
  const ofSets = { replicas: 4, updatedReplicas: 1, readyReplicas: 2 };
  const ofNodes = { desiredNumberScheduled: 5, updatedNumberScheduled: 4, numberReady: 3 };

  it.for<[Workload['kind'], object, object | undefined, number[]]>([
    ['Deployment', {}, undefined, [1, 0, 0]],
    ['Deployment', { replicas: 0 }, {}, [0, 0, 0]],
    ['Deployment', { replicas: 3 }, ofSets, [3, 3, 2]],
    ['StatefulSet', { replicas: 4 }, ofSets, [4, 3, 2]],
    ['DaemonSet', {}, ofNodes, [5, 1, 3]],
  ])('gives the counts of a %s with %j and %j', ([kind, spec, status, [wanted, old, ready]]) => {
    expect(countsOf(workloadWith({ kind, spec, status }))).toEqual({ wanted, old, ready });
  });

  const settled = { observedGeneration: 2, replicas: 1, updatedReplicas: 1, readyReplicas: 1 };
  it.for<[string, object, boolean]>([
    ['all is done', settled, false],
    ['no controller has written it', {}, false],
    ['the controller has yet to see a change', { ...settled, observedGeneration: 1 }, true],
    ['an old pod is left', { ...settled, replicas: 2 }, true],
    ['the new pod is not ready', { ...settled, readyReplicas: 0 }, true],
  ])('tells whether a rollout is under way when %s', ([, status, expected]) => {
    expect(isRollingOut(workloadWith({ generation: 2, status }))).toBe(expected);
  });

  it('blames no template for the failure of the one before it', () => {
    const conditions = [{ type: 'Progressing', status: 'False', message: 'timed out' }];
    const status = { observedGeneration: 1, conditions };
    expect(failureOf(workloadWith({ status }))).toBe('Progressing is False: timed out');
    expect(failureOf(workloadWith({ generation: 2, status }))).toBeUndefined();
  });
});
