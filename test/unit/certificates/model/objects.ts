// What the API server shows of a workload and its pods.
import { type Stored, toTheSecond } from '../../../support/memory-api.js';
import type { Pod, Server } from './server.js';
import type { Shape } from './shape.js';

export const PORT = { name: 'https', containerPort: 9443 };
const FOLDER = '/tmp/k8s-webhook-server/serving-certs';
const ENTRIES = ['tls.crt', 'tls.key'];

export interface Replica extends Pod {
  readonly uid: string;
  readonly address: string;
  readonly template: Stored;
  readonly revision: string;
  readonly createdAt: number;
  /** How long it takes to load a new Secret. `Infinity` for one that reads it once. */
  readonly lag: number;
  startedAt?: number;
  staleSince?: number | undefined;
}

export function serviceOf({ service: name }: Server) {
  const ports = [{ name: PORT.name, port: 443, targetPort: PORT.containerPort }];
  const spec = { type: 'ClusterIP', selector: { app: name }, ports };
  return { metadata: { namespace: 'shop', name }, spec };
}

function podSpecOf(secretName: string, { loading }: Shape) {
  const container = { name: 'server', ports: [PORT], readinessProbe: {} };
  if (loading === 'env') {
    const env = ENTRIES.map((key) => ({ valueFrom: { secretKeyRef: { name: secretName, key } } }));
    return { containers: [{ ...container, env }] };
  }
  const volumeMounts =
    loading === 'subPath'
      ? ENTRIES.map((subPath) => ({ name: 'cert', mountPath: `${FOLDER}/${subPath}`, subPath }))
      : [{ name: 'cert', mountPath: FOLDER }];
  return {
    containers: [{ ...container, volumeMounts }],
    volumes: [{ name: 'cert', secret: { secretName } }],
  };
}

function strategyOf({ kind, strategy }: Shape) {
  const type = strategy === 'Recreate' || strategy === 'OnDelete' ? strategy : 'RollingUpdate';
  if (kind === 'Deployment') {
    const rollingUpdate = strategy === 'rolling' ? { maxSurge: 0, maxUnavailable: 1 } : undefined;
    return { strategy: { type, rollingUpdate }, paused: strategy === 'paused' };
  }
  const rollingUpdate = strategy === 'surge' ? { maxSurge: 1, maxUnavailable: 0 } : undefined;
  return { updateStrategy: { type, rollingUpdate } };
}

export function manifestOf({ service: name, secret, cluster }: Server, shape: Shape) {
  const labels = { app: name };
  const creationTimestamp = toTheSecond(cluster.now);
  return {
    metadata: { namespace: 'shop', name, generation: 1, creationTimestamp },
    spec: {
      replicas: shape.kind === 'DaemonSet' ? undefined : shape.replicas,
      selector: { matchLabels: labels },
      ...strategyOf(shape),
      template: { metadata: { labels }, spec: podSpecOf(secret, shape) },
    },
  };
}

export function statusOf(
  { kind, replicas }: Shape,
  pods: readonly Replica[],
  revision: string,
  refusal: string | undefined,
) {
  const updated = pods.filter((pod) => pod.revision === revision).length;
  const ready = pods.filter(({ isStarting }) => !isStarting).length;
  if (kind === 'DaemonSet') {
    // Of a node's two pods, the older counts.
    const updatedNumberScheduled = Math.min(updated, replicas - (pods.length - updated));
    return { desiredNumberScheduled: replicas, updatedNumberScheduled, numberReady: ready };
  }
  const failure = { type: 'ReplicaFailure', status: 'True', message: refusal };
  const conditions = kind === 'Deployment' && refusal ? [failure] : [];
  return { replicas: pods.length, updatedReplicas: updated, readyReplicas: ready, conditions };
}

export function podOf(pod: Replica, owner: Stored) {
  const { name, uid, template, revision, createdAt, startedAt, isStarting } = pod;
  const label = owner.kind === 'ReplicaSet' ? 'pod-template-hash' : 'controller-revision-hash';
  const state =
    startedAt === undefined
      ? { waiting: { reason: 'ContainerCreating' } }
      : { running: { startedAt: toTheSecond(startedAt) } };
  return {
    metadata: {
      namespace: 'shop',
      name,
      uid,
      labels: { ...template.metadata.labels, [label]: revision },
      annotations: template.metadata.annotations,
      creationTimestamp: toTheSecond(createdAt),
      ownerReferences: [owner],
    },
    spec: template.spec,
    status: {
      phase: startedAt === undefined ? 'Pending' : 'Running',
      podIP: pod.address,
      startTime: toTheSecond(createdAt),
      conditions: [{ type: 'Ready', status: isStarting ? 'False' : 'True' }],
      containerStatuses: [{ name: 'server', ready: !isStarting, state }],
    },
  };
}

export function endpointsOf({ service: name }: Server, pods: readonly Replica[]) {
  return {
    metadata: { namespace: 'shop', name, labels: { 'kubernetes.io/service-name': name } },
    addressType: 'IPv4',
    ports: [{ name: PORT.name, port: PORT.containerPort }],
    endpoints: pods.map(({ name, address, isStarting }) => ({
      addresses: [address],
      conditions: { ready: !isStarting },
      targetRef: { kind: 'Pod', namespace: 'shop', name },
    })),
  };
}
