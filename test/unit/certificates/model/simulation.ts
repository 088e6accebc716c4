// One cluster's life under whole sweeps, with every check made after every write.
import { expect } from 'vitest';
import type { Result } from '../../../../lib/job/result.js';
import { KubeError } from '../../../../lib/kube/errors.js';
import { DAY, HOUR, SECOND } from '../../../../lib/util/time.js';
import { DELAY, Shop } from '../../../support/certificates.js';
import { type Gate, isWrite } from '../../../support/memory-api.js';
import { Happenings } from './happenings.js';
import type { Blunder, Install, Source, Start } from './install.js';
import { checkHealthy, checkWrite } from './promises.js';
import { drawRotation, interleave, type Random, type World } from './scheduler.js';
import { reaches, type Server } from './server.js';
import { type Command, sweepOnce } from './sweep.js';
import { endOf, parse, startOf } from './tls.js';
import { TrustOrder } from './trust-order.js';

export const WEATHERS = ['calm', 'copier', 'vandals'] as const;
export type Weather = (typeof WEATHERS)[number];

const STORMY_REQUESTS = 450;
const REQUESTS_FOR_A_CHANGE = 40;
const SWEEPS_TO_CONVERGE = 6;
const JUMPS = [SECOND, DELAY / 2, DELAY, DELAY, DELAY, HOUR, 100 * DAY, 250 * DAY, 1000 * DAY];
const SKEWS = [0, 0, 2 * DELAY, -2 * DELAY, 3 * HOUR];

const POD_LAGS = ['StaleCertificateServed', 'BadCertificateServed'];

const open: Gate = async (_, act) => act();

export class Simulation {
  readonly cluster = new Shop();
  readonly install: Install;
  readonly servers: Server[];
  readonly orders: TrustOrder[];
  /** The verdicts on its servers by runs that had the cluster to themselves, and so were checked. */
  readonly verdicts: Result[] = [];
  readonly #happenings: Happenings;
  /** Done as a part of each of the product's writes, to show that the checks can fail. */
  sabotage?: () => void;

  constructor(
    source: Source,
    start: Start,
    readonly weather: Weather,
    readonly random: Random,
  ) {
    this.install = source(this.cluster, start, random);
    this.servers = [...this.install.workloads.values()].map(({ server }) => server);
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
    await this.sweep(open, { onlyLooks: true });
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
   * It comes to a sweep that writes nothing and finds every server Healthy, with no help but a
   * restart of the pods that it names.
   */
  async converge() {
    const { cluster, install } = this;
    for (let round = 1; ; round++) {
      const written = cluster.writes.length;
      const results = await this.sweep();
      const unsettled = [
        ...results
          .filter(({ state, actions }) => state !== 'Healthy' || actions.length > 0)
          .map(({ name, reason, message }) => `${name}: ${reason}: ${message}`),
        ...cluster.writes.slice(written),
      ];
      if (unsettled.length === 0) {
        const names = results.map(({ name }) => name);
        expect(names).toEqual(expect.arrayContaining([...install.workloads.keys()]));
        break;
      }
      if (round === SWEEPS_TO_CONVERGE) throw new Error(`not converged: ${unsettled.join('; ')}`);
      this.pass(HOUR);
      for (const { name, reason, message } of results)
        if (POD_LAGS.includes(reason)) install.workloads.get(name)?.restartNamed(message);
    }
    for (const order of this.orders) order.damaged.clear();
    this.#catchUp();
  }

  pass(time: number) {
    this.cluster.now += time;
    this.#catchUp();
  }

  async sweep(outer = open, command?: Command): Promise<Result[]> {
    const { gate, wasAlone } = this.#happenings.witness(outer);
    const checked: Gate = (request, act) =>
      gate(request, () => {
        if (!isWrite(request)) return act();
        const reply = checkWrite(this.servers, () => {
          const reply = act();
          this.sabotage?.();
          return reply;
        });
        for (const order of this.orders) order.written(request);
        for (const workload of this.install.workloads.values()) workload.catchUp();
        return reply;
      });
    // The product would turn a check's error into a result.
    const violations: unknown[] = [];
    const watched: Gate = (request, act) =>
      checked(request, act).catch((error: unknown) => {
        if (!(error instanceof KubeError)) violations.push(error);
        throw error;
      });
    const results = await sweepOnce(this.cluster, this.install.file, watched, command);
    if (violations.length > 0) throw violations[0];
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
    if (state === 'Healthy') checkHealthy(server, `${name} (${reason})`);
  }

  async #absorb() {
    await this.#race(REQUESTS_FOR_A_CHANGE);
    await this.converge();
  }

  async #race(steps: number, disturb?: () => void, request?: (step: number) => Command['request']) {
    const { chance, pick } = this.random;
    const world: World = {
      run: (gate, step) => this.sweep(gate, { skew: pick(SKEWS), request: request?.(step) }),
      disturb: () => {
        if (chance(0.01)) pick([...this.install.workloads.values()]).restartOne();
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

  #catchUp() {
    for (const workload of this.install.workloads.values()) workload.catchUp();
    for (const order of this.orders) order.check();
  }
}
