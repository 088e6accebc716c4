import { formatShard } from '../../clusters/shard.js';
import type { Result } from '../../job/result.js';
import type { Environment } from '../../kube/auth/credentials.js';
import { UsageError } from '../../util/errors.js';
import { SECOND } from '../../util/time.js';
import { shuffled } from '../../util/values.js';
import { createSink } from '../observers/sink.js';
import type { Service } from '../service.js';
import { scheduledSweep } from '../triggers/scheduled-sweep.js';
import { HttpError } from './message.js';
import { makeRequestEvent } from './request-event.js';

const FAN_OUT_DEADLINE = 60 * SECOND;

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
  return async (signal) => {
    const clusters = await service.clustersOfEveryShard();
    // So that a slow sink does not always cut off the same clusters.
    const events = shuffled(clusters).map(({ name }) => makeRequestEvent(name));
    const timeout = AbortSignal.timeout(FAN_OUT_DEADLINE);
    const [cause, ...others] = await sink(events, AbortSignal.any([timeout, signal ?? []].flat()));
    if (cause === undefined) {
      // Its failures are the workers' too, and a ping that is sent again would start more.
      if (service.config.rollout) await scheduledSweep(service, { signal, startsOnly: true });
      return [];
    }
    const share = `${others.length + 1} of ${events.length}`;
    throw new HttpError(503, `${share} requests did not reach the sink: ${cause}`);
  };
}
