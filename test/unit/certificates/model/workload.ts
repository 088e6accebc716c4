// A Deployment behind a Service, whose pods each load the Secret in their own way.
import { MINUTE, SECOND } from '../../../../lib/util/time.js';
import type { Random } from './scheduler.js';
import type { Pod, Server } from './server.js';

const LAGS = [0, 20 * SECOND, 90 * SECOND, 10 * MINUTE, Infinity, Infinity];
const PORT = { name: 'https', containerPort: 9443 };
const MOUNT = { name: 'cert', mountPath: '/tmp/k8s-webhook-server/serving-certs', readOnly: true };

export class Workload {
  readonly #labels: Record<string, string>;
  readonly #metadata: { namespace: string; name: string };
  readonly #podSpec: object;
  #rolledTo: string;
  #started = 0;
  /** A change to its template replaces no pod. */
  isPaused = false;

  constructor(
    readonly server: Server,
    readonly random: Random,
  ) {
    const { cluster, service: name, secret: secretName } = server;
    const labels = (this.#labels = { app: name });
    const metadata = (this.#metadata = { namespace: 'shop', name });
    const spec = (this.#podSpec = {
      containers: [{ name: 'server', ports: [PORT], volumeMounts: [MOUNT] }],
      volumes: [{ name: MOUNT.name, secret: { secretName } }],
    });
    const replicas = random.pick([2, 3]);
    const ports = [{ name: PORT.name, port: 443, targetPort: PORT.containerPort }];
    cluster.put('services', { metadata, spec: { type: 'ClusterIP', selector: labels, ports } });
    cluster.put('deployments', {
      metadata,
      spec: {
        replicas,
        selector: { matchLabels: labels },
        strategy: { type: 'RollingUpdate' },
        template: { metadata: { labels }, spec },
      },
    });
    cluster.put('replicasets', {
      metadata: { ...metadata, labels, ownerReferences: [this.#owner('Deployment')] },
    });
    this.#rolledTo = this.#template();
    for (let place = 0; place < replicas; place++) this.#start(place, random.pick(LAGS));
  }

  restartOne() {
    const [place, { lag }] = this.random.pick([...this.server.pods.entries()]);
    this.#start(place, lag);
  }

  /** As someone would who reads this message. */
  restartNamed(message: string) {
    const { pods, loadable } = this.server;
    for (const [place, { name, lag, chain }] of pods.entries()) {
      if (chain !== loadable && message.includes(`pod shop/${name}:`)) this.#start(place, lag);
    }
  }

  /** A further replica, which reads the Secret once. */
  addFrozen() {
    this.#start(this.server.pods.length, Infinity);
  }

  /** What the kubelets, the pods and the Deployment's controller have done by now. */
  catchUp() {
    const { cluster, pods, loadable } = this.server;
    if (this.#template() !== this.#rolledTo && loadable && !this.isPaused) {
      this.#rolledTo = this.#template();
      for (const [place, { lag }] of pods.entries()) this.#start(place, lag);
    }
    for (const pod of pods) {
      // A pod keeps what it has when the Secret is deleted.
      const isStale = loadable !== '' && loadable !== pod.chain;
      pod.staleSince = isStale ? (pod.staleSince ?? cluster.now) : undefined;
      if (!isStale || !this.#isReadyToLoad(pod)) continue;
      const wasPending = !pod.chain;
      [pod.chain, pod.staleSince] = [loadable, undefined];
      if (wasPending) this.#publish(pod);
    }
  }

  #isReadyToLoad({ chain, lag, staleSince = 0 }: Pod): boolean {
    return !chain || this.server.cluster.now - staleSince >= lag;
  }

  #template(): string {
    const { spec } = this.server.cluster.get('deployments', `shop/${this.#metadata.name}`);
    return JSON.stringify(spec.template);
  }

  #owner(kind: string) {
    const { name } = this.#metadata;
    const { uid } = this.server.cluster.get(`${kind.toLowerCase()}s`, `shop/${name}`).metadata;
    return { apiVersion: 'apps/v1', kind, name, uid, controller: true };
  }

  #start(place: number, lag: number) {
    const { cluster, pods, service, loadable } = this.server;
    if (pods[place]) cluster.delete('pods', `shop/${pods[place].name}`);
    this.#publish((pods[place] = { name: `${service}-${++this.#started}`, lag, chain: loadable }));
  }

  #publish(pod: Pod) {
    const { cluster, pods, service } = this.server;
    const startedAt = new Date(cluster.now).toISOString().replace(/\.\d+/, '');
    const addressOf = (each: Pod) => `192.0.2.${pods.indexOf(each) + 1}`;
    const ready = pod.chain !== '';
    const state = ready ? { running: { startedAt } } : { waiting: { reason: 'ContainerCreating' } };
    const ownerReferences = [this.#owner('ReplicaSet')];
    const present = () => this.server.pairOf(pod.chain);
    if (ready) cluster.listeners.set(`shop/${pod.name}:${PORT.containerPort}`, present);
    cluster.put('pods', {
      metadata: { namespace: 'shop', name: pod.name, labels: this.#labels, ownerReferences },
      spec: this.#podSpec,
      status: {
        phase: ready ? 'Running' : 'Pending',
        podIP: addressOf(pod),
        startTime: startedAt,
        conditions: [{ type: 'Ready', status: ready ? 'True' : 'False' }],
        containerStatuses: [{ name: 'server', ready, state }],
      },
    });
    cluster.put('endpointslices', {
      metadata: { ...this.#metadata, labels: { 'kubernetes.io/service-name': service } },
      addressType: 'IPv4',
      ports: [{ name: PORT.name, port: PORT.containerPort }],
      endpoints: pods.map((each) => ({
        addresses: [addressOf(each)],
        conditions: { ready: each.chain !== '' },
        targetRef: { kind: 'Pod', namespace: 'shop', name: each.name },
      })),
    });
  }
}
