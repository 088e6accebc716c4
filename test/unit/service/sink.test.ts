import { expect, test } from 'vitest';
import type { Result } from '../../../lib/job/result.js';
import { publishResults } from '../../../lib/service/observers/sink.js';
import { result, standInService, startSink } from '../../support/events.js';

const wrote = (reason: string) =>
  result({ actions: [{ verb: 'update', object: 'x', reason, message: '' }] });
const failed = result({ state: 'Unreachable', reason: 'Timeout' });

async function publish(env: Record<string, string>, results: Result[]) {
  const { service, listeners, logged } = standInService();
  publishResults(service, env);
  for (const listener of listeners) await listener(results, { clusters: [] });
  return logged.join();
}

test('rotations, repairs and failures are sent, and nothing else', async () => {
  const { url, received } = await startSink();
  const quiet = [result(), wrote('CAStaged'), { ...failed, reason: 'Cancelled' }];
  await publish({ K_SINK: url }, [wrote('CASwitched'), wrote('TrustRepaired'), failed, ...quiet]);
  expect(received.map(({ type }) => type).sort()).toEqual([
    'certrotor.failed',
    'certrotor.repaired',
    'certrotor.rotated',
  ]);
});

test('overrides add extensions, but cannot rename the cluster', async () => {
  const { url, received } = await startSink();
  await publish({ K_SINK: url, K_CE_OVERRIDES: '{"extensions":{"Team":"a","cluster":"hub"}}' }, [
    failed,
  ]);
  expect(received).toMatchObject([
    { team: 'a', cluster: 'prod-eu', subject: 'shop', data: { reason: 'Timeout' } },
  ]);
});

test('a retry sends the same event', async () => {
  const { url, received } = await startSink(503);
  expect(await publish({ K_SINK: url }, [failed])).toBe('');
  expect(received).toEqual([received[0], received[0]]);
});

test("a sink that keeps failing gets three tries, and its address's token is not logged", async () => {
  const { url, received } = await startSink(500, 500, 500, 500);
  const logged = await publish({ K_SINK: `${url}?token=hidden` }, [failed]);
  expect(received).toHaveLength(3);
  expect(logged).toContain('answered 500');
  expect(logged).not.toContain('hidden');
});

test('an unusable environment is refused by name', async () => {
  await expect(publish({ K_SINK: 'broker' }, [])).rejects.toThrow('K_SINK must be');
  const { url } = await startSink();
  await expect(publish({ K_SINK: url, K_CE_OVERRIDES: '{' }, [])).rejects.toThrow('K_CE_OVERRIDES');
});

test("a bundle's writes are one event, of a size that a broker takes", async () => {
  const { service, listeners } = standInService();
  const sink = await startSink();
  publishResults(service, { K_SINK: sink.url });
  const write = {
    verb: 'create',
    object: 'ConfigMap/a/b',
    reason: 'BundleWritten',
    message: '',
  } as const;
  const actions = Array.from({ length: 1000 }, () => write);
  await listeners[0]!([result({ kind: 'TrustBundle', actions })], { clusters: [] });
  expect(sink.received).toMatchObject([
    {
      type: 'certrotor.distributed',
      data: { actions: actions.slice(0, 100), omittedActions: 900 },
    },
  ]);
});

test('the events that a sweep lost are one warning, however many clusters they came from', async () => {
  const { service, listeners, logged } = standInService();
  publishResults(service, { K_SINK: (await startSink(400, 400)).url });
  const request = { clusters: [] };
  for (const cluster of ['a', 'b', 'c'])
    await listeners[0]!([{ ...failed, cluster }], request, true);
  await listeners[0]!([], request);
  expect(logged).toEqual([expect.stringContaining('2 of 3 result events')]);
});
