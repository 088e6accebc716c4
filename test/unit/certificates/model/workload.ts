// A workload behind a Service, with its controller and its kubelets. It shares no code with lib.
import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { SECOND } from '../../../../lib/util/time.js';
import type { Stored } from '../../../support/memory-api.js';
import {
  endpointsOf,
  manifestOf,
  podOf,
  PORT,
  type Replica,
  serviceOf,
  statusOf,
} from './objects.js';
import type { Random } from './scheduler.js';
import type { Pod, Server } from './server.js';
import { isInert, LAGS, leavesGap, type Shape } from './shape.js';

export const BY_KUBECTL = 'kubectl.kubernetes.io/restartedAt';
const BACKOFF = 30 * SECOND;

const revisionOf = (template: Stored) =>
  createHash('sha256').update(JSON.stringify(template)).digest('hex').slice(0, 8);

export class Workload {
  readonly plural: string;
  /** As results and Events name it. */
  readonly object: string;
  /** Why its controller could not make its last pod. */
  refusal: string | undefined;
  /** Hears that a rollout to this revision has stopped the last ready pod. */
  onGap?: (revision: string) => void;
  readonly #at: string;
  #pods: Replica[] = [];
  /** What its controller goes by. */
  #seen: { generation: number; template: Stored; revision: string };
  #noticeAt = Infinity;
  #retryAt = Infinity;
  /** Up to when it has caught up. */
  #time: number;
  #made = 0;
  #hasChanged = true;

  constructor(
    readonly server: Server,
    readonly shape: Shape,
    readonly random: Random,
  ) {
    const { cluster, service } = server;
    this.plural = `${shape.kind.toLowerCase()}s`;
    this.#at = `shop/${service}`;
    this.object = `${shape.kind}/${this.#at}`;
    if (shape.restart === 'denied') cluster.denied.add(`patch ${this.plural}/${this.#at}`);
    cluster.put('services', serviceOf(server));
    const { template } = cluster.put(this.plural, manifestOf(server, shape)).spec;
    this.#seen = { generation: 1, template, revision: revisionOf(template) };
    this.#time = cluster.now - shape.startup;
    // A chart makes its webhooks last, so nothing is asked about the first pods.
    while (this.#pods.length < shape.replicas) this.#create();
  }

  get stored(): Stored {
    return this.server.cluster.get(this.plural, this.#at);
  }

  /** That of the pod template in the API server, which its controller may not have seen. */
  get revision(): string {
    return revisionOf(this.stored.spec.template);
  }

  get isRollingOut(): boolean {
    const { revision } = this;
    const done = this.#pods.filter((pod) => pod.revision === revision && !pod.isStarting);
    return done.length !== this.shape.replicas || done.length !== this.#pods.length;
  }

  get lagging(): Pod[] {
    const { readyPods, loadable } = this.server;
    return readyPods.filter(({ chain }) => chain !== loadable);
  }

  /** certrotor is not to restart it, even at the end of its leaf. */
  get isHeldForGood(): boolean {
    const { shape } = this;
    const isForbidden = shape.restart === 'never' || shape.restart === 'denied';
    return isForbidden || isInert(shape) || (leavesGap(shape) && shape.admitsOwnPods);
  }

  /** It is held as things stand, or its own webhook may refuse its new pods. */
  get needsHelp(): boolean {
    const { server, shape } = this;
    const working = server.readyPods.filter(({ chain }) => server.worksWith(chain)).length;
    const fails = working === 0 || working < server.readyPods.length;
    if (this.isHeldForGood) return true;
    if (shape.admitsOwnPods) return shape.strategy === 'surge' ? working === 0 : fails;
    return leavesGap(shape) && !fails;
  }

  evictOne() {
    if (this.#pods.length > 0) this.deletePod(this.random.pick(this.#pods).name);
  }

  deletePod(name: string) {
    const pod = this.#pods.find((each) => each.name === name);
    if (pod) this.#delete(pod);
  }

  /** What its owner does by hand is in Git too. */
  applyManifest() {
    const { applier } = this.shape;
    this.edit(({ template: { metadata } }) => {
      const own = metadata.annotations?.[BY_KUBECTL];
      if (applier === 'Argo CD') metadata.annotations = own && { [BY_KUBECTL]: own };
    });
  }

  edit(change: (spec: Stored) => void) {
    this.server.cluster.edit(this.plural, this.#at, ({ metadata, spec }) => {
      const before = JSON.stringify(spec);
      change(spec);
      if (JSON.stringify(spec) !== before) metadata.generation++;
    });
  }

  /** What the kubelets, the pods and the controller have done by now, each at its own time. */
  catchUp() {
    const { cluster, loadable } = this.server;
    const { stored } = this;
    const from = (this.#time = Math.min(this.#time, cluster.now));
    if (stored.metadata.generation !== this.#seen.generation)
      this.#noticeAt = Math.min(this.#noticeAt, from + this.shape.reaction);
    this.#retryAt = Math.min(this.#retryAt, this.refusal ? from + BACKOFF : Infinity);

    for (let next = from; next <= cluster.now; next = this.#nextEvent()) {
      this.#time = next;
      if (next >= this.#noticeAt) this.#notice(stored);
      do for (const pod of this.#pods) this.#run(pod, loadable);
      while (this.#takeStep(stored.spec.paused, from));
    }
    this.#time = cluster.now;
    if (this.#hasChanged) this.#publish(stored);
  }

  #nextEvent(): number {
    const ofPods = this.#pods.flatMap(({ startedAt = Infinity, staleSince = Infinity, lag }) => [
      startedAt + this.shape.startup,
      staleSince + lag,
    ]);
    const all = [...ofPods, this.#noticeAt, this.#retryAt];
    return Math.min(...all.filter((time) => time > this.#time));
  }

  #notice({ metadata: { generation }, spec: { template, paused } }: Stored) {
    const next = paused ? this.#seen : { template, revision: revisionOf(template) };
    this.#seen = { ...next, generation };
    [this.#noticeAt, this.#retryAt, this.#hasChanged] = [Infinity, Infinity, true];
  }

  #run(pod: Replica, loadable: string) {
    const now = this.#time;
    if (loadable && pod.startedAt === undefined)
      [pod.chain, pod.startedAt, this.#hasChanged] = [loadable, now, true];
    if (pod.isStarting && now >= (pod.startedAt ?? Infinity) + this.shape.startup)
      [pod.isStarting, this.#hasChanged] = [false, true];
    // A pod keeps what it has when the Secret is deleted.
    pod.staleSince = loadable && loadable !== pod.chain ? (pod.staleSince ?? now) : undefined;
    if (now >= (pod.staleSince ?? Infinity) + pod.lag)
      [pod.chain, pod.staleSince] = [loadable, undefined];
  }

  /** Stops or starts one pod, if its strategy has it do so. */
  #takeStep(isPaused: boolean, from: number): boolean {
    const { strategy, replicas } = this.shape;
    const [pods, { revision }] = [this.#pods, this.#seen];
    const old = pods.filter((pod) => pod.revision !== revision);
    const ready = pods.filter(({ isStarting }) => !isStarting).length;
    const rolls = strategy !== 'OnDelete' && !isPaused && old.length > 0;
    const surges = rolls && (strategy === 'surge' || strategy === 'paused');
    const mustStay = strategy === 'Recreate' ? 0 : replicas - (surges ? 0 : 1);
    const leaving = old.find(({ isStarting }) => isStarting) ?? (ready > mustStay && old.at(-1));
    if (rolls && leaving) {
      this.#delete(leaving);
      if (ready === 1 && !leaving.isStarting) this.onGap?.(revision);
      return true;
    }

    const lacksOne =
      pods.length < replicas + (surges ? 1 : 0) && pods.length - old.length < replicas;
    if (lacksOne && this.#time < this.#retryAt && this.#retryAt < Infinity) return false;
    const refusal = lacksOne ? this.server.refusalAt(this.#time) : undefined;
    this.#hasChanged ||= refusal !== this.refusal;
    this.refusal = refusal;
    this.#retryAt = refusal ? this.#time + Math.max(BACKOFF, this.#time - from) : Infinity;
    if (lacksOne && !refusal) this.#create();
    return lacksOne && !refusal;
  }

  #create() {
    const { server, shape } = this;
    const { template, revision } = this.#seen;
    const isFree = (name: string) => !this.#pods.some((pod) => pod.name === name);
    const uid = `${server.service}-${++this.#made}`;
    const ordinals = Array.from({ length: shape.replicas }, (_, n) => `${server.service}-${n}`);
    const pod = {
      name: shape.kind === 'StatefulSet' ? ordinals.find(isFree)! : uid,
      uid,
      address: `192.0.2.${(this.#made % 250) + 1}`,
      template,
      revision,
      createdAt: this.#time,
      lag: this.random.pick(LAGS[shape.loading]),
      chain: '',
      isStarting: true,
    };
    for (const pods of [this.#pods, server.pods]) pods.push(pod);
    this.#hasChanged = true;
  }

  #delete(pod: Replica) {
    const { cluster, pods } = this.server;
    this.#pods = this.#pods.filter((each) => each !== pod);
    pods.splice(pods.indexOf(pod), 1);
    cluster.delete('pods', `shop/${pod.name}`);
    [this.#retryAt, this.#hasChanged] = [Infinity, true];
  }

  #ownerOf({ revision, template }: Replica, { metadata: { name, uid } }: Stored) {
    const owner = { apiVersion: 'apps/v1', kind: this.shape.kind, name, uid, controller: true };
    if (owner.kind !== 'Deployment') return owner;
    const set = { name: `${name}-${revision}`, uid: `${uid}-${revision}` };
    const metadata = { namespace: 'shop', ...set, ...template.metadata, ownerReferences: [owner] };
    this.server.cluster.put('replicasets', { metadata });
    return { ...owner, kind: 'ReplicaSet', ...set };
  }

  #publish(stored: Stored) {
    const { server } = this;
    const { cluster } = server;
    for (const pod of this.#pods) {
      cluster.put('pods', podOf(pod, this.#ownerOf(pod, stored)));
      const port = `shop/${pod.name}:${PORT.containerPort}`;
      if (pod.isStarting) cluster.listeners.delete(port);
      else cluster.listeners.set(port, () => server.pairOf(pod.chain));
    }
    cluster.put('endpointslices', endpointsOf(server, this.#pods));
    const { generation: observedGeneration, revision } = this.#seen;
    const status = {
      observedGeneration,
      ...statusOf(this.shape, this.#pods, revision, this.refusal),
    };
    if (!isDeepStrictEqual(status, stored.status)) cluster.put(this.plural, { ...stored, status });
    this.#hasChanged = false;
  }
}
