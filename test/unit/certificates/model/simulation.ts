// One cluster's life under whole sweeps, with every check made after every write.
import { expect } from 'vitest';
import type { Result } from '../../../../lib/job/result.js';
import { KubeError } from '../../../../lib/kube/errors.js';
import { DAY, HOUR, MINUTE, SECOND } from '../../../../lib/util/time.js';
import { DELAY, Shop } from '../../../support/certificates.js';
import { type Gate, isWrite } from '../../../support/memory-api.js';
import { Happenings } from './happenings.js';
import type { Blunder, Install, Source, Start } from './install.js';
import { followAdvice } from './operator.js';
import { checkHealthy, checkRotated, checkWrite } from './promises.js';
import { Restarts } from './restarts.js';
import { drawRotation, interleave, type Random, type World } from './scheduler.js';
import { reaches, type Server } from './server.js';
import { drawShape, type Shape } from './shape.js';
import { type Command, sweepOnce } from './sweep.js';
import { endOf, parse, startOf } from './tls.js';
import { TrustOrder } from './trust-order.js';
import type { Workload } from './workload.js';

export const WEATHERS = ['calm', 'copier', 'vandals'] as const;
export type Weather = (typeof WEATHERS)[number];

const STORMY_REQUESTS = 450;
const REQUESTS_FOR_A_CHANGE = 40;
/** Six for the certificates, and one for each of two workloads to take its turn. */
const SWEEPS_TO_CONVERGE = 8;
/** Fewer looks than `serve` takes at a rollout, and enough for one in a leaf's last minute. */
const LEAST_PAUSE = 45 * SECOND;
const MOST_WAKE_UPS = 100;
const JUMPS = [SECOND, DELAY / 2, DELAY, DELAY, DELAY, HOUR, 100 * DAY, 250 * DAY, 1000 * DAY];
const SKEWS = [0, 0, 2 * DELAY, -2 * DELAY, 3 * HOUR];

const open: Gate = async (_, act) => act();

export class Simulation {
  readonly cluster = new Shop();
  readonly install: Install;
  readonly workloads: Workload[];
  readonly servers: Server[];
  readonly restarts: Restarts;
  readonly orders: TrustOrder[];
  /** The verdicts on its servers by runs that had the cluster to themselves, and so were checked. */
  readonly verdicts: Result[] = [];
  readonly #happenings: Happenings;
  /** While it lasts, `rollout` holds back whatever can wait. */
  isFrozen = false;
  /** Done as a part of each of the product's writes, to show that the checks can fail. */
  sabotage?: () => void;

  constructor(
    source: Source,
    start: Start,
    readonly weather: Weather,
    readonly random: Random,
    shape: (random: Random) => Shape = drawShape,
  ) {
    this.install = source(this.cluster, start, random, () => shape(random));
    this.workloads = [...this.install.workloads.values()];
    this.servers = this.workloads.map(({ server }) => server);
    this.restarts = new Restarts(this.cluster, this.workloads);
    this.orders = this.servers.map((server) => new TrustOrder(server, weather !== 'vandals'));
    this.#happenings = new Happenings(random);
    this.#catchUp();
  }

  get #names(): string[] {
    return [...this.install.workloads.keys()].concat(this.install.root ?? []);
  }

  async live() {
    await this.#storm();
    await this.#refuseRepair();
    for (const blunder of this.install.blunders ?? []) await this.#holdBack(blunder);
    await this.#rotateRenewAndRetire();
    await this.#outlivePods();
  }

  /** A life in which only the leaves change, so that most of it is about the pods. */
  async followLeaves(withFreeze: boolean) {
    const { pick } = this.random;
    await this.converge();
    await this.replaceLeaves();
    this.pass(pick([0, MINUTE, 4 * MINUTE]));
    await this.#race(3 * REQUESTS_FOR_A_CHANGE, () => {
      this.#sometimes(0.05, () => (this.cluster.now += pick([SECOND, 20 * SECOND, MINUTE])));
    });
    await this.converge();

    const end = Math.max(...this.servers.map(({ loadable }) => endOf(parse(loadable)[0]!)));
    this.pass(pick([HOUR, 200 * DAY]));
    this.isFrozen = withFreeze;
    await this.replaceLeaves();
    await this.serveUntil(end + MINUTE);
    this.isFrozen = false;
    await this.converge();
  }

  async replaceLeaves() {
    const requestId = `at-${this.cluster.writes.length}`;
    const intent = { kind: 'rotate', scope: 'leaf', requestId } as const;
    for (const certificate of this.install.workloads.keys())
      await this.sweep(open, { request: { certificate, intent } });
  }

  /** Sweeps only when a result asks for it. No pod that may be restarted outlives its leaf. */
  async serveUntil(end: number) {
    const { cluster } = this;
    for (let wakeUps = 0; cluster.now < end; wakeUps++) {
      const results = await this.#planAndSweep();
      if (wakeUps === MOST_WAKE_UPS)
        throw new Error(`never at rest: ${results.map(({ message }) => message).join('; ')}`);
      const times = results.flatMap(({ resumeAt = end, revisitAt = end }) => [resumeAt, revisitAt]);
      this.pass(Math.max(Math.min(end, ...times) - cluster.now, LEAST_PAUSE));
      for (const { server, isHeldForGood } of this.workloads) {
        const failing = server.readyPods.find(({ chain }) => !server.worksWith(chain));
        if (failing && !isHeldForGood)
          throw new Error(
            `${failing.name} outlived its leaf, after ${results.map(({ message }) => message).join('; ')}`,
          );
      }
    }
  }

  /** Everything at once: rotations, edits, jumps in time and the weather. */
  async #storm() {
    const { random } = this;
    await this.#race(STORMY_REQUESTS, this.#disturb.bind(this), (step) => {
      const intent = drawRotation(random, step);
      return intent && { certificate: random.pick(this.#names), intent };
    });
    await this.converge();
  }

  /** Chance may pass any of these by, since a certificate's fingerprint decides when it is due. */
  async #rotateRenewAndRetire() {
    const { cluster, servers } = this;
    for (const certificate of this.#names) {
      const intent = { kind: 'rotate', scope: 'ca', requestId: 'last' } as const;
      await this.sweep(open, { request: { certificate, intent } });
    }
    const earlier = servers.flatMap(({ everLoadable }) => everLoadable.flatMap(parse));
    await this.#absorb();

    const leaf = parse(servers[0]!.loadable)[0]!;
    this.pass(endOf(leaf) - (endOf(leaf) - startOf(leaf)) / 10 - cluster.now);
    await this.#absorb();

    this.pass(Math.max(cluster.now, ...earlier.map(endOf)) + DAY - cluster.now);
    await this.#absorb();
  }

  /** The Secret is renewed, and nobody restarts a pod before the leaf that it serves has expired. */
  async #outlivePods() {
    const leaf = parse(this.servers[0]!.loadable)[0]!;
    for (const left of [DAY, -SECOND]) {
      this.pass(endOf(leaf) - left - this.cluster.now);
      await this.sweep();
    }
    await this.converge();
  }

  /** A run that is left alone mends all that it can, and so seldom has a fault to own up to. */
  async #refuseRepair() {
    const { server, damaged } = this.random.pick(this.orders);
    const caller = this.random.pick(server.callers);
    server.setBundle(caller, '');
    damaged.add(caller);
    await this.sweep(open, { only: 'status' });
    await this.sweep(async (request, act) => {
      if (isWrite(request) && reaches(request, caller)) throw new KubeError('Forbidden', '403');
      return act();
    });
    await this.converge();
  }

  /** The leaf works throughout, since nothing holds a harmful edit back once it does not. */
  async #holdBack(blunder: Blunder) {
    const undo = blunder();
    await this.#race(REQUESTS_FOR_A_CHANGE);
    await this.sweep();
    undo();
    await this.converge();
  }

  /**
   * It comes to a sweep that writes nothing and finds every server Healthy, with no help but the
   * commands that it prints for a workload that it may not restart.
   */
  async converge() {
    const { cluster, install } = this;
    for (let round = 1; ; round++) {
      const written = cluster.writes.length;
      const results = await this.#planAndSweep();
      const unsettled = [
        ...results
          .filter(({ state, actions }) => state !== 'Healthy' || actions.length > 0)
          .map(({ name, reason, message }) => `${name}: ${reason}: ${message}`),
        ...cluster.writes.slice(written),
      ];
      if (unsettled.length === 0) {
        const names = results.map(({ name }) => name);
        expect(names).toEqual(expect.arrayContaining([...install.workloads.keys()]));
        this.restarts.checkNoneIsOwed();
        break;
      }
      if (round === SWEEPS_TO_CONVERGE) throw new Error(`not converged: ${unsettled.join('; ')}`);
      for (const { name, message } of results) {
        const workload = install.workloads.get(name);
        if (workload?.needsHelp) followAdvice(message, workload, (time) => this.pass(time));
      }
      this.pass(this.restarts.isAnyUndone ? DAY : HOUR);
    }
    for (const order of this.orders) order.damaged.clear();
    this.#catchUp();
  }

  pass(time: number) {
    this.cluster.now += time;
    this.#catchUp();
  }

  /** Where pods have yet to follow, a plan comes first, and must name the sweep's restarts. */
  async #planAndSweep(): Promise<Result[]> {
    const { cluster } = this;
    if (!this.workloads.some(({ lagging }) => lagging.length > 0)) return this.sweep();
    const stored = () => [cluster.writes.length, cluster.all('events').length];
    const before = stored();
    const plan = await this.sweep(open, { only: 'plan' });
    expect(stored(), 'a plan wrote').toEqual(before);
    const results = await this.sweep();
    this.restarts.checkForetold(plan, results);
    return results;
  }

  async sweep(outer = open, command?: Command): Promise<Result[]> {
    const run = this.restarts.begin(this.isFrozen && !command?.request);
    const { gate, wasAlone } = this.#happenings.witness(outer);
    const checked: Gate = (request, act) =>
      gate(request, () => {
        if (!isWrite(request)) return run.carryOut(request, act);
        const reply = checkWrite(this.servers, () => {
          const reply = run.carryOut(request, act);
          this.sabotage?.();
          return reply;
        });
        for (const order of this.orders) order.written(request);
        this.#movePods();
        return reply;
      });
    // The product would turn a check's error into a result.
    const violations: unknown[] = [];
    const watched: Gate = (request, act) =>
      checked(request, act).catch((error: unknown) => {
        if (error instanceof KubeError) run.failed(request, error);
        else violations.push(error);
        throw error;
      });
    const rollout = this.isFrozen ? { freezeUntil: '2999-01-01' } : undefined;
    const file = { ...this.install.file, rollout };
    const results = await sweepOnce(this.cluster, file, watched, command);
    if (violations.length > 0) throw violations[0];
    run.end(results);
    for (const result of results) this.#judge(result, wasAlone());
    return results;
  }

  #judge(result: Result, wasAlone: boolean) {
    const { name, state, reason, message } = result;
    if (reason === 'InternalError' || (reason === 'Conflict' && this.weather === 'calm'))
      throw new Error(`${name}: ${reason}: ${message}`);
    const server =
      this.install.workloads.get(name)?.server ??
      this.servers.find(({ service }) => name === `shop/${service}`);
    if (!server || !wasAlone) return;
    this.verdicts.push(result);
    if (state !== 'Healthy') return;
    checkHealthy(server, `${name} (${reason})`);
    checkRotated(server, `${name} (${reason})`);
  }

  async #absorb() {
    await this.#race(REQUESTS_FOR_A_CHANGE);
    await this.converge();
  }

  async #race(steps: number, disturb?: () => void, request?: (step: number) => Command['request']) {
    const { pick } = this.random;
    const world: World = {
      run: (gate, step) => this.sweep(gate, { skew: pick(SKEWS), request: request?.(step) }),
      disturb: () => {
        this.#sometimes(0.01, () => pick(this.workloads).evictOne());
        this.#sometimes(0.03, () => pick(this.workloads).applyManifest());
        this.#sometimes(0.01, () => (this.cluster.now += DELAY));
        disturb?.();
      },
      failed: (failed) => this.orders.forEach((order) => order.failed(failed)),
    };
    await interleave(world, this.random, steps);
  }

  #disturb() {
    const { cluster, install, weather } = this;
    const { pick } = this.random;
    const { server, damaged } = pick(this.orders);
    const caller = pick(server.callers);
    const touch = (plural: string, name: string) => cluster.edit(plural, name, () => undefined);

    this.#sometimes(0.02, () => (cluster.now += pick(JUMPS)));
    this.#sometimes(0.01, () => touch(caller.plural, caller.target.name));
    this.#sometimes(0.005, () =>
      touch('secrets', `shop/${server.secret}${pick(['', '-certrotor'])}`),
    );
    if (install.edit) this.#sometimes(0.008, install.edit);
    if (weather === 'copier') {
      const entry = cluster.secret(server.secret)['ca.crt'];
      const differs = entry && server.callers.some((each) => server.bundleOf(each) !== entry);
      if (differs) this.#sometimes(0.1, () => server.setBundles(entry));
    }
    if (weather !== 'vandals') return;
    this.#sometimes(0.005, () => (cluster.now -= pick([SECOND, DELAY])));
    this.#sometimes(0.004, () => {
      if (server.hasRecord || !install.needsRecord)
        cluster.delete('secrets', `shop/${server.secret}`);
    });
    this.#sometimes(0.008, () => {
      if (!server.hasRecord) return;
      server.setBundle(caller, '');
      damaged.add(caller);
    });
  }

  #sometimes(p: number, happen: () => void) {
    this.#happenings.sometimes(p, () => {
      happen();
      this.#catchUp();
    });
  }

  #movePods() {
    for (const workload of this.workloads) workload.catchUp();
    this.restarts.observe();
  }

  #catchUp() {
    this.#movePods();
    for (const order of this.orders) order.check();
  }
}
