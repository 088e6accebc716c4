import { randomUUID } from 'node:crypto';
import { rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import type { Result } from '../../../lib/job/result.js';
import { createEventFunction } from '../../../lib/service/cloudevents/function.js';
import { type BrokerOptions, startBroker } from '../../support/broker.js';
import { event, post, result, standInService, startSink } from '../../support/events.js';
import { eventually } from '../../support/eventually.js';
import { listen, temporaryFolder } from '../../support/programs/processes.js';

const PING = event({ type: 'dev.knative.sources.ping' });
const REQUEST = 'certrotor.reconcile';
const never = new Promise<never>(() => undefined);
const started = result({
  actions: [{ verb: 'update', object: 'x', reason: 'CAStaged', message: '' }],
});

/** A function that fans out to `sink`. Tests say what its workers and its rollout step find. */
async function setUp(sink: string, { names = ['prod-eu', 'prod-us'], events = {} } = {}) {
  const settings = { rollout: { maxClusters: 1 }, events: { fanOut: true, sink, ...events } };
  const { service, reconcile, advance } = standInService(settings, names);
  const finds: { worker: (cluster: string) => Promise<Result[]>; rollout: Result[] } = {
    worker: async () => [],
    rollout: [],
  };
  reconcile.mockImplementation(async ({ rollout, clusters }) =>
    rollout ? finds.rollout : finds.worker(clusters[0]!.name),
  );
  const sweep = () => Promise.reject(new Error('a fan-out sweeps nothing'));
  const { handle } = await createEventFunction(service, { env: {}, sweep });
  return {
    finds,
    advance,
    handle,
    ping: (signal?: AbortSignal) => handle(post(PING), { signal }),
    rollouts: () => reconcile.mock.calls.filter(([{ rollout }]) => rollout?.startsOnly).length,
  };
}

async function behindBroker(options: BrokerOptions, settings?: Parameters<typeof setUp>[1]) {
  const broker = await startBroker(options);
  const fleet = await setUp(broker.url, settings);
  const server = createServer(async (request, response) => {
    const { url = '/', headers } = request;
    const { status, body } = await fleet.handle({ url, headers, body: await buffer(request) });
    response.writeHead(status).end(body);
  });
  onTestFinished(() => void server.close().closeAllConnections());
  broker.subscribe(`http://127.0.0.1:${await listen(server)}`);
  return { broker, ...fleet };
}

test('slow clusters are waited for, are asked for once, and keep no other from its turn', async () => {
  // One more than are sent at once. No cluster ends until the last has begun.
  const names = Array.from({ length: 17 }, (_, index) => `cluster-${index}`);
  const { broker, finds, ping, rollouts } = await behindBroker({ knowsAsync: false }, { names });
  const begun = new Set<string>();
  finds.worker = async (name) => {
    begun.add(name);
    await eventually('every cluster has begun', () => begun.size === names.length);
    return [];
  };

  expect((await ping()).status).toBe(204);

  expect(broker.ofType(REQUEST)).toHaveLength(names.length);
  expect([broker.cancelled, rollouts()]).toEqual([[], 1]);
});

test('a cluster that outlasts the ping costs neither the rollout step nor a second fan-out', async () => {
  const fleet = { names: ['stuck'] };
  const { broker, finds, ping, rollouts } = await behindBroker({ knowsAsync: false }, fleet);
  const deadline = new AbortController();
  finds.worker = () => (deadline.abort(), never);

  expect(await ping(deadline.signal)).toMatchObject({
    status: 424,
    body: expect.stringContaining('1 of 1'),
  });

  await broker.idle();
  expect(broker.cancelled).toEqual(broker.ofType(REQUEST));
  expect([broker.cancelled.length, rollouts()]).toEqual([1, 1]);
});

test('with the shipped annotation a ping waits for no cluster', async () => {
  const { broker, finds, ping } = await behindBroker({});
  finds.worker = () => reply.then(() => []);
  const reply = ping();
  expect((await reply).status).toBe(204);
  await broker.idle();
  expect([broker.ofType(REQUEST).length, broker.cancelled]).toEqual([2, []]);
});

test("the Broker's retries are the only ones, for the failing cluster alone", async () => {
  const { broker, finds, ping } = await behindBroker({ knowsAsync: false });
  const visits: string[] = [];
  finds.worker = async (cluster) => {
    visits.push(cluster);
    return cluster === 'prod-us' ? [result({ state: 'Unreachable', reason: 'Timeout' })] : [];
  };
  expect((await ping()).status).toBe(204);
  expect(visits.sort()).toEqual(['prod-eu', ...Array(5).fill('prod-us')]);
  expect(broker.deadLetters).toMatchObject([{ cluster: 'prod-us', knativeerrorcode: 503 }]);
});

test('a failure that was long in coming is not sent again', async () => {
  let requests = 0;
  const server = createServer((_, response) => {
    requests++;
    advance(30_000);
    response.writeHead(500).end();
  });
  onTestFinished(() => void server.close().closeAllConnections());
  const sink = `http://127.0.0.1:${await listen(server)}`;
  const { ping, advance } = await setUp(sink, { names: ['only'] });
  expect([(await ping()).status, requests]).toEqual([424, 1]);
});

test('a ping asks to be sent again only if it did nothing', async () => {
  const { url } = await startSink(400, 400, 400, 400, 400);
  const { finds, ping, rollouts } = await setUp(url);
  expect((await ping()).status).toBe(503);
  finds.rollout = [started];
  expect((await ping()).status).toBe(424);
  finds.rollout = [];
  expect(await ping()).toMatchObject({ status: 424, body: expect.stringContaining('1 of 2') });
  expect(rollouts()).toBe(3);
});

test("the Broker gets the token that is in sinkToken's file at the time", async () => {
  const folder = temporaryFolder();
  onTestFinished(() => rm(folder, { recursive: true }));
  const file = join(folder, 'token');
  let valid = randomUUID();
  const { ping } = await behindBroker(
    { verify: (token) => token === valid, knowsAsync: false },
    { events: { sinkToken: { file } } },
  );
  expect((await ping()).body).toMatch(/events\.sinkToken: .*token/);
  await writeFile(file, valid);
  expect((await ping()).status).toBe(204);
  valid = randomUUID();
  expect((await ping()).body).toContain('answered 401');
  await writeFile(file, valid);
  expect((await ping()).status).toBe(204);
});
