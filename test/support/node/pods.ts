import type { Json } from '../cluster/client.js';
import type { ControlPlane } from '../cluster/control-plane.js';
import { CONTAINER_PORT } from '../cluster/network.js';
import { eventually } from '../eventually.js';
import type { Pair } from '../pki.js';
import { type Pod, startPod } from '../webhook/pod.js';
import { IMAGES } from './images.js';

/** A pod of test/fixtures/webhook, which serves the `tls.crt` and `tls.key` of this volume. */
export function webhookPod(volume: object, changes: object = {}) {
  const container = {
    name: 'main',
    image: IMAGES.webhook,
    env: [{ name: 'PORT', value: String(CONTAINER_PORT) }],
    ports: [{ name: 'https', containerPort: CONTAINER_PORT }],
    readinessProbe: { tcpSocket: { port: 'https' }, periodSeconds: 1, timeoutSeconds: 30 },
    // With no request, a busy node serves these last.
    resources: { requests: { cpu: '20m' } },
    volumeMounts: [{ name: 'tls', mountPath: '/tls' }],
    ...changes,
  };
  return {
    // A token needs the namespace's root CA ConfigMap, which a failing webhook can refuse.
    automountServiceAccountToken: false,
    terminationGracePeriodSeconds: 1,
    containers: [container],
    volumes: [{ name: 'tls', ...volume }],
  };
}

const FAILING = {
  refuses: {
    command: ['sleep', 'infinity'],
    readinessProbe: { exec: { command: ['sleep', '0'] }, periodSeconds: 1, timeoutSeconds: 30 },
  },
  silent: {
    command: [
      'node',
      '-e',
      'net.createServer((s) => s.resume().on("error", () => {})).listen(process.env.PORT)',
    ],
  },
};

/** Real pods, as the stand-in plays them. Each has its pair in annotations, and so in no Secret. */
export function realKubelet({ admin }: ControlPlane, namespace: string): Kubelet {
  const pods = `/api/v1/namespaces/${namespace}/pods`;
  const items = ['tls.crt', 'tls.key'].map((path) => ({
    path,
    fieldRef: { fieldPath: `metadata.annotations['${path}']` },
  }));

  async function run(name: string, container: Container, { ready = true } = {}): Promise<void> {
    const [changes, annotations] =
      typeof container === 'string'
        ? [FAILING[container], {}]
        : [{}, { 'tls.crt': container.cert, 'tls.key': container.key }];
    const spec = {
      ...webhookPod({ downwardAPI: { items } }, changes),
      readinessGates: ready ? [] : [{ conditionType: 'example.com/never' }],
    };
    await admin.send('DELETE', `${pods}/${name}`);
    await eventually(`the pod ${name} can be made`, () =>
      admin.create(pods, { metadata: { name, labels: { app: 'webhook' }, annotations }, spec }),
    );
    const goal = ready ? 'Ready' : 'ContainersReady';
    await eventually(`the pod ${name} runs`, async () => {
      const { conditions } = (await admin.get(`${pods}/${name}`)).status;
      return conditions.some(({ type, status }: Json) => type === goal && status === 'True');
    });
    // A Service without a ready endpoint has a verdict of its own, and the slices follow the pods.
    await eventually(`the pod ${name} is an endpoint`, async () => {
      const slices = `/apis/discovery.k8s.io/v1/namespaces/${namespace}/endpointslices`;
      return (await admin.get(slices)).items
        .flatMap(({ endpoints }: Json) => endpoints ?? [])
        .some((each: Json) => each.targetRef.name === name && each.conditions.ready === ready);
    });
  }

  return { run, stop: () => admin.delete(pods) };
}

/** The pair that a container serves, or a way for it to fail. */
export type Container = Pair | 'refuses' | 'silent';

/** Runs pods with the label `app=webhook` in one namespace. */
export interface Kubelet {
  /** Takes the place of any pod of that name, and resolves once the container runs. */
  run(name: string, container: Container, options?: { ready?: boolean }): Promise<void>;
  stop(): Promise<void>;
}

export function playedKubelet({ network }: ControlPlane, namespace: string): Kubelet {
  const started: Pod[] = [];
  return {
    async run(name, container, options) {
      const pod =
        typeof container === 'string' ? container : await startPod(async () => container, 'never');
      if (typeof pod === 'object') started.push(pod);
      await network.run(namespace, name, typeof pod === 'object' ? pod.port : pod, options);
    },
    stop: async () => void (await Promise.all(started.map((pod) => pod.stop()))),
  };
}
