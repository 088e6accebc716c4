// The rules for restarts, judged at each write to a workload by what its pods do.
import type { Result } from '../../../../lib/job/result.js';
import type { KubeError } from '../../../../lib/kube/errors.js';
import { sweepMetricsOf } from '../../../../lib/service/observers/sweep-metrics.js';
import { DAY, MINUTE } from '../../../../lib/util/time.js';
import type { MemoryCluster, Request } from '../../../support/memory-api.js';
import { isInert } from './shape.js';
import { endOf, parse } from './tls.js';
import type { Workload } from './workload.js';

/** How near the old leaf's end must be. */
const LEFT = {
  toSkipReload: 6 * MINUTE,
  forGap: 10 * MINUTE,
  toSkipTurn: MINUTE,
  toBeUrgent: 2 * DAY,
};
const LONGEST_WAIT = { usual: 10 * MINUTE, whileFailing: MINUTE };
const LEAST_PAUSE = MINUTE;

interface Restart {
  readonly workload: Workload;
  readonly run: Run;
  /** What the Secret held when the run last read it. */
  readonly chain: string;
  readonly revision: string;
  readonly at: number;
  /** How long its old leaf had left. Below zero if calls failed. */
  readonly left: number;
}

/** A run acts on what it saw, so it is judged by the worst that there was to see in its life. */
interface Run {
  readonly isFrozen: boolean;
  readonly ends: Map<Workload, number>;
  readonly chains: Map<Workload, string>;
  /** For each kind, how many restarts had been made when the run last listed it. */
  readonly listed: Map<string, number>;
  /** The runs that were under way when it began. It may have read the record before they wrote it. */
  readonly beside: ReadonlySet<Run>;
  /** Those with a pod that it failed to reach for a handshake. */
  readonly unasked: Set<Workload>;
  latest: number;
  /** It was killed, or could not find out whether its write had arrived. */
  isExcused: boolean;
  /** One of its requests failed, which may have been the note of a restart. */
  hasFailed: boolean;
  /** A list of workloads failed. */
  isBlind: boolean;
}

export const restartedIn = (results: readonly Result[]) =>
  results
    .flatMap(({ actions }) => actions)
    .flatMap(({ reason, object }) => (reason === 'Restarted' ? object : []))
    .sort();

export class Restarts {
  readonly made: Restart[] = [];
  readonly #taken = new Set<string>();
  readonly #runs = new Set<Run>();

  constructor(
    readonly cluster: MemoryCluster,
    readonly workloads: readonly Workload[],
  ) {
    for (const workload of workloads)
      workload.onGap = (revision) => {
        const cause = this.made.findLast((each) => each.revision === revision);
        if (!cause || workload.revision !== revision) return;
        if (workload.shape.admitsOwnPods) this.#fail(workload, 'lost the pod that admits its next');
        if (cause.left > LEFT.forGap) this.#fail(workload, 'lost its last pod');
      };
  }

  /** An applier has taken a restart back, and pods still need it. */
  isUndone(wanted: Workload | undefined): boolean {
    return this.made.some(
      ({ workload, chain, revision }) =>
        workload === wanted &&
        chain === workload.server.loadable &&
        revision !== workload.revision &&
        workload.lagging.length > 0,
    );
  }

  /** For a run that starts now. */
  begin(isFrozen: boolean) {
    const run: Run = {
      isFrozen,
      ends: new Map(),
      chains: new Map(),
      listed: new Map(),
      beside: new Set(this.#runs),
      unasked: new Set(),
      latest: -Infinity,
      isExcused: false,
      hasFailed: false,
      isBlind: false,
    };
    this.#runs.add(run);
    this.observe();
    return {
      carryOut: <T>({ verb, plural, name }: Request, act: () => T): T => {
        const before = verb === 'patch' ? this.workloads.map(({ revision }) => revision) : [];
        const reply = act();
        if (verb === 'list') run.listed.set(plural, this.made.length);
        for (const [place, each] of this.workloads.entries()) {
          const { secret, service } = each.server;
          if (plural === 'secrets' && name === secret) run.chains.set(each, each.server.loadable);
          if (verb === 'patch' && plural === each.plural && name === service)
            this.#judge(run, each, before[place]!);
          // After a lost reply, a restart that has been written over leaves no trace of whose it was.
          const isReadBack = run.hasFailed && verb === 'get' && plural === each.plural;
          run.isExcused ||=
            isReadBack &&
            this.made.some(
              (made) =>
                made.run === run && made.workload === each && made.revision !== each.revision,
            );
        }
        return reply;
      },
      failed: ({ verb, plural, name = '' }: Request, { code }: KubeError) => {
        for (const each of this.workloads)
          if (plural === 'pods/portforward' && name.startsWith(each.server.service))
            run.unasked.add(each);
        const isOfWorkloads = /^(deployment|statefulset|daemonset)s$/.test(plural);
        run.isExcused ||= code === 'Cancelled' || (isOfWorkloads && verb === 'get');
        run.isBlind ||= isOfWorkloads && verb === 'list';
        run.hasFailed = true;
      },
      end: (results: Result[]) => {
        this.#runs.delete(run);
        const own = this.made.filter((each) => each.run === run);
        if (run.isExcused || own.length === 0) return;
        const { restarts } = sweepMetricsOf({ results, unreached: [], startedAt: 0, endedAt: 0 });
        for (const { workload } of own)
          if (!this.#takeEvent(workload)) this.#fail(workload, 'was restarted with no Event');
        if (restarts < own.length) this.#fail(own[0]!.workload, 'was restarted, and not counted');
      },
    };
  }

  /** To be called whenever anything has changed. */
  observe() {
    for (const workload of this.#runs.size > 0 ? this.workloads : []) {
      const end = endFor(workload);
      for (const run of this.#runs) {
        run.ends.set(workload, Math.min(end, run.ends.get(workload) ?? end));
        run.latest = Math.max(run.latest, this.cluster.now);
      }
    }
  }

  checkForetold(plan: readonly Result[], results: readonly Result[]) {
    const [foretold, made] = [plan, results].map((each) => restartedIn(each).join());
    const said = plan.map(
      ({ name, reason, actions }) => `${name}: ${reason}, ${actions.length} writes`,
    );
    if (foretold !== made)
      throw new Error(
        `the plan restarts [${foretold}], and the sweep [${made}]: ${said.join('; ')}`,
      );
  }

  /** At rest, a listed workload has been restarted for the leaf that replaced its first. */
  checkNoneIsOwed() {
    for (const workload of this.workloads) {
      const { loadable, everLoadable } = workload.server;
      const isOwed =
        workload.shape.restart === 'listed' && !workload.needsHelp && everLoadable.length > 1;
      if (isOwed && !this.#madeFor(workload, loadable).length && !workload.shape.admitsOwnPods)
        this.#fail(workload, 'lost its restart');
    }
  }

  /** Each Event stands for one restart. */
  #takeEvent({ object }: Workload): boolean {
    const event = this.cluster
      .all('events')
      .findLast(
        ({ metadata, reason, message }) =>
          reason === 'Restarted' && message.includes(object) && !this.#taken.has(metadata.name),
      );
    if (event) this.#taken.add(event.metadata.name);
    return event !== undefined;
  }

  #madeFor(workload: Workload, chain: string): Restart[] {
    return this.made.filter((each) => each.workload === workload && each.chain === chain);
  }

  /** `replaced` is the revision that its pod template had. */
  #judge(run: Run, workload: Workload, replaced: string) {
    const { shape, revision, server } = workload;
    const chain = run.chains.get(workload) ?? '';
    const left = run.ends.get(workload)! - run.latest;
    // A pod that could not be asked may have any leaf that the Secret has had.
    const { everLoadable } = server;
    const earlier = everLoadable.slice(0, everLoadable.indexOf(chain));
    const leftOf = (chains: string[]) => Math.min(left, soonestEnd(chains) - run.latest);
    const feared = leftOf(run.unasked.has(workload) ? earlier : []);
    const owed = leftOf(shape.restart === 'listed' ? earlier.slice(-1) : []);
    const restart = { workload, run, chain, revision, at: this.cluster.now, left };
    const ahead = this.made.find((other, place) =>
      isInTheWay(other, place, { ...restart, left: feared }),
    );

    if (shape.restart === 'never' || shape.restart === 'denied' || isInert(shape))
      this.#fail(workload, 'may not be restarted');
    if (
      shape.loading === 'reloads' &&
      shape.restart !== 'listed' &&
      left >= LEFT.toSkipReload &&
      !(feared < left && feared <= LEFT.toBeUrgent)
    )
      this.#fail(workload, 'was restarted, although it reloads');
    if (run.isFrozen && Math.min(feared, owed) > LEFT.toBeUrgent)
      this.#fail(workload, 'was restarted in a freeze');
    const last = this.#madeFor(workload, chain).at(-1);
    if (last && (shape.applier === 'Flux' || replaced === last.revision))
      this.#fail(workload, 'was restarted twice for one leaf');
    if (
      last &&
      !last.run.hasFailed &&
      run.latest - last.at < LEAST_PAUSE &&
      !run.beside.has(last.run) &&
      !last.run.beside.has(run)
    )
      this.#fail(workload, 'is restarted in a loop');
    if (ahead) this.#fail(workload, `was restarted during ${ahead.workload.object}`);
    this.made.push(restart);
  }

  #fail({ object, shape, server }: Workload, what: string): never {
    throw new Error(`${object} ${what}, as ${JSON.stringify(shape)}, after ${server.history}`);
  }
}

const soonestEnd = (chains: string[]) =>
  Math.min(...chains.map((chain) => endOf(parse(chain)[0]!)));

/** When calls to a workload fail, unless its pods load the Secret. */
function endFor({ server, lagging }: Workload): number {
  const chains = lagging.map(({ chain }) => chain);
  if (server.pods.length === 0 || !chains.every((chain) => server.worksWith(chain)))
    return -Infinity;
  return soonestEnd(chains);
}

function isInTheWay(other: Restart, place: number, { workload, run, left }: Restart): boolean {
  const ahead = other.workload;
  if (ahead === workload || ahead.revision !== other.revision) return false;
  if (!ahead.isRollingOut || ahead.refusal) return false;
  // Separate processes share no lock.
  if (other.run !== run && place >= (run.listed.get(ahead.plural) ?? Infinity)) return false;
  const waited = run.latest - other.at;
  // Pods that fail wait for no list that the API server has failed to give.
  if (left < 0 && run.isBlind) return false;
  if (left < 0) return waited < LONGEST_WAIT.whileFailing;
  return waited < LONGEST_WAIT.usual && left > LEFT.toSkipTurn;
}
