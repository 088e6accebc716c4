import { expect, test } from 'vitest';
import { fanOut, type SendBatch } from '../../../functions/lambda/fan-out.js';
import { createLog } from '../../../lib/service/service.js';

const names = Array.from({ length: 25 }, (_, index) => `cluster-${index}`);
const service = {
  clusters: async () => names.map((name) => ({ name })),
  clock: { now: () => 0, sleep: async () => undefined },
  log: createLog({ write: () => undefined }),
};

/** A queue that refuses a cluster's message for as long as `refuses` says. */
function standIn(refuses: (cluster: string, attempt: number) => boolean) {
  const offered: string[] = [];
  const taken: string[] = [];
  const queue: SendBatch = async (bodies) => {
    if (bodies.length > 10) throw new Error('TooManyEntriesInBatchRequest');
    const failed = new Map<number, string>();
    for (const [index, body] of bodies.entries()) {
      const { cluster } = JSON.parse(body);
      offered.push(cluster);
      const attempt = offered.filter((each) => each === cluster).length;
      if (refuses(cluster, attempt)) failed.set(index, 'Throttled');
      else taken.push(cluster);
    }
    return failed;
  };
  return { queue, taken };
}

test('only the refused part of a batch is sent again', async () => {
  const { queue, taken } = standIn((cluster, attempt) => cluster.endsWith('3') && attempt < 3);
  await fanOut(service, queue, 60_000);
  expect(taken.sort()).toEqual(names.toSorted());
});

test('a batch whose call fails is sent again', async () => {
  const { queue, taken } = standIn(() => false);
  let calls = 0;
  const flaky: SendBatch = (...call) =>
    ++calls === 2 ? Promise.reject(new Error('reset')) : queue(...call);
  await fanOut(service, flaky, 60_000);
  expect(taken.sort()).toEqual(names.toSorted());
});

test('a cluster that is never taken fails the run by name, after the others are queued', async () => {
  const { queue, taken } = standIn((cluster) => cluster === 'cluster-12');
  await expect(fanOut(service, queue, 60_000)).rejects.toThrow(
    /24 of 25.*cluster-12 \(Throttled\)/,
  );
  expect(taken).toHaveLength(24);
});
