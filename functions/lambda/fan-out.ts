import pLimit from 'p-limit';
import { redact } from '../../lib/kube/redact.js';
import { makeRequestEvent } from '../../lib/service/cloudevents/request-event.js';
import type { Service } from '../../lib/service/service.js';
import { messageOf } from '../../lib/util/errors.js';
import { SECOND } from '../../lib/util/time.js';
import { plural } from '../../lib/util/words.js';

/** The most that SQS takes in one call. */
const BATCH_SIZE = 10;
const BATCHES_AT_ONCE = 8;
const RETRY_PAUSES = [200, 1000];
const RESERVE = SECOND;
const NAMES_SHOWN = 10;

/** Sends one batch, and resolves with the cause for each index that the queue did not take. */
export type SendBatch = (
  bodies: readonly string[],
  signal: AbortSignal,
) => Promise<ReadonlyMap<number, string>>;

interface Unsent {
  readonly name: string;
  readonly cause: string;
}

/** Queues a request for each cluster. Rejects if any is left out, once all the others are sent. */
export async function fanOut(
  service: Pick<Service, 'clusters' | 'clock' | 'log'>,
  queue: SendBatch,
  deadline: number,
): Promise<void> {
  const { clock, log } = service;
  const names = (await service.clusters()).map(({ name }) => name);
  const signal = AbortSignal.timeout(Math.max(Math.floor(deadline - RESERVE - clock.now()), 0));

  async function sendBatch(batch: readonly string[]): Promise<Unsent[]> {
    try {
      const bodies = batch.map((name) => JSON.stringify(makeRequestEvent(name)));
      const causes = await queue(bodies, signal);
      return batch.flatMap((name, index) => {
        const cause = causes.get(index);
        return cause === undefined ? [] : { name, cause };
      });
    } catch (error) {
      // AWS refuses a bad signature by quoting the request, with its session token.
      const cause = redact(messageOf(error), [process.env.AWS_SESSION_TOKEN ?? '']);
      return batch.map((name) => ({ name, cause }));
    }
  }

  async function send(all: readonly string[]): Promise<Unsent[]> {
    const batches = Array.from({ length: Math.ceil(all.length / BATCH_SIZE) }, (_, index) =>
      all.slice(index * BATCH_SIZE, (index + 1) * BATCH_SIZE),
    );
    return (await pLimit(BATCHES_AT_ONCE).map(batches, sendBatch)).flat();
  }

  let unsent = await send(names);
  for (const pause of RETRY_PAUSES) {
    if (unsent.length === 0) break;
    await clock.sleep(pause, signal).catch(() => undefined);
    if (signal.aborted) break;
    unsent = await send(unsent.map(({ name }) => name));
  }

  const queued = `queued ${names.length - unsent.length} of ${plural(names.length, 'cluster')}`;
  if (unsent.length > 0) {
    const shown = unsent.slice(0, NAMES_SHOWN).map(({ name, cause }) => `${name} (${cause})`);
    throw new Error(`${queued}; among those left out: ${shown.join(', ')}`);
  }
  log.info({ clusters: names.length }, queued);
}
