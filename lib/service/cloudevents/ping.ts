import { formatShard } from '../../clusters/selection.js';
import type { Result } from '../../job/result.js';
import type { Environment } from '../../kube/auth/credentials.js';
import { UsageError } from '../../util/errors.js';
import { shuffled } from '../../util/values.js';
import type { Service } from '../service.js';
import { scheduledSweep } from '../triggers/scheduled-sweep.js';
import { HttpError } from './message.js';
import { makeRequestEvent } from './request-event.js';
import { createSink } from './sink.js';

export type StartSweep = (
  signal?: AbortSignal,
) => Promise<{ readonly results: readonly Result[]; readonly unreached: readonly string[] }>;

type Ping = (signal?: AbortSignal) => Promise<readonly Result[]>;

/** What a PingSource event does. One that comes during another shares its outcome. */
export function createPing(service: Service, env: Environment, sweep: StartSweep): Ping {
  const work = service.config.events?.fanOut ? fanOut(service, env) : sweepHere(service, sweep);
  let running: Promise<readonly Result[]> | undefined;
  return (signal) => (running ??= work(signal).finally(() => (running = undefined)));
}

function sweepHere({ shard }: Service, sweep: StartSweep): Ping {
  return async (signal) => {
    if (shard) {
      throw new HttpError(
        422,
        `a ping would sweep only the shard ${formatShard(shard)}; set events.fanOut, or leave sweeps to the schedule`,
      );
    }
    const { results, unreached } = await sweep(signal);
    if (unreached.length > 0)
      throw new HttpError(503, `the sweep ended early; clusters not reached: ${unreached.length}`);
    return results;
  };
}

function fanOut(service: Service, env: Environment): Ping {
  const sink = createSink(service, env);
  if (!sink) throw new UsageError('events.fanOut needs a sink; set K_SINK or events.sink');
  const { config } = service;

  /** Whether it wrote anything. Its failures are the workers' too, so they are theirs to answer for. */
  async function rollOut(signal?: AbortSignal): Promise<boolean> {
    if (!config.rollout) return false;
    const { results } = await scheduledSweep(service, { signal, startsOnly: true });
    return results.some(({ actions }) => actions.length > 0);
  }

  return async (signal) => {
    const clusters = await service.clustersOfEveryShard();
    // So that a slow sink does not always cut off the same clusters.
    const events = shuffled(clusters).map(({ name }) => makeRequestEvent(name));
    const timeout = AbortSignal.timeout(config.sweepTimeout);
    // Side by side, since a Broker may keep us waiting for one cluster until the time is up.
    const [lost, rolledOut] = await Promise.all([
      sink(events, AbortSignal.any([timeout, signal ?? []].flat())),
      rollOut(signal),
    ]);
    const [first] = lost;
    if (!first) return [];
    // A ping that is sent again reconciles every cluster again, and starts more rotations.
    const didNothing = !rolledOut && lost.filter(({ held }) => !held).length === events.length;
    throw new HttpError(
      didNothing ? 503 : 424,
      `${lost.length} of ${events.length} requests were not delivered: ${first.cause}`,
    );
  };
}
