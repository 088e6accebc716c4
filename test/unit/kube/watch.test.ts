import { setImmediate as nextTurn } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { KubeError } from '../../../lib/kube/errors.js';
import { keepWatching } from '../../../lib/kube/transport/watch-loop.js';
import type { WatchOptions } from '../../../lib/kube/transport/watch.js';
import { type Handler, inTurn, json, secrets, standIn, status } from './stand-in.js';

const list = (resourceVersion: string) => json({ metadata: { resourceVersion }, items: [] });
const event = (type: string, resourceVersion: string) =>
  `${JSON.stringify({ type, object: { metadata: { name: 'tls', resourceVersion } } })}\n`;

/** What the loop asks for and tells, until the handlers have run out. */
async function story(...handlers: Handler[]) {
  const end = new AbortController();
  const { client, requests } = await standIn(inTurn(...handlers, () => end.abort()));
  const told: string[] = [];
  const pauses: number[] = [];
  await keepWatching(
    { resource: secrets, namespace: 'shop', name: 'tls' },
    {
      api: client({}, { signal: end.signal, requestTimeout: 3000 }),
      clock: { now: () => 0, sleep: async (time) => void pauses.push(time) },
      signal: end.signal,
      takeTurn: async () => () => undefined,
      phase: 0,
      lifetime: 100,
      onChange: (name) => told.push(name),
      onOpen: (afterGap) => told.push(afterGap ? 'gap' : 'resumed'),
      onLost: ({ code }) => told.push(code),
    },
  );
  const from = requests.map(({ url }) => /resourceVersion=(\d+)/.exec(url)?.[1] ?? 'list');
  return { told, from, pauses };
}

test('a watch goes on from its last bookmark after an end, a drop or silence', async () => {
  const { told, from } = await story(
    list('1'),
    (response) => response.end(event('MODIFIED', '2') + event('BOOKMARK', '3')),
    (response) => response.write(`${event('BOOKMARK', '4')}{"ty`, () => response.socket?.end()),
    (response) => response.write(event('BOOKMARK', '5')),
  );
  expect(from).toEqual(['list', '1', '3', '4', '5']);
  expect(told).toEqual(['gap', 'tls', 'resumed', 'resumed']);
}, 30_000);

test('a success that is no stream ends the watch, which goes on from where it was', async () => {
  const { from } = await story(list('1'), (response) => response.writeHead(204).end());
  expect(from).toEqual(['list', '1', '1']);
});

test('after a 410 it starts from now, and tells of the gap', async () => {
  const { told, from } = await story(
    list('1'),
    (response) => response.end('{"type":"ERROR","object":{"code":410}}\n'),
    list('9'),
    (response) => response.end('<html>\n'),
  );
  expect(from).toEqual(['list', '1', 'list', '9', 'list']);
  expect(told).toEqual(['gap', 'Stale', 'gap', 'BadResponse']);
});

test('after a 429 it pauses as asked, and goes on from where it was', async () => {
  const { told, from, pauses } = await story(
    list('1'),
    status(429, 'busy', { 'retry-after': '7' }),
    (response) => response.end(event('BOOKMARK', '2')),
    status(429, 'busy', { 'retry-after': '9' }),
    (response) =>
      response.end('{"type":"ERROR","object":{"code":429,"details":{"retryAfterSeconds":20}}}\n'),
    (response) => response.end(event('BOOKMARK', '3')),
  );
  expect(from).toEqual(['list', '1', '1', '2', '2', '2', '3']);
  expect(told.filter((each) => each !== 'ServerError')).toEqual(['gap', 'resumed', 'resumed']);
  expect(pauses.slice(0, 4).map((pause) => Math.floor(pause / 1000))).toEqual([7, 0, 9, 21]);
});

test('a watch that is open again keeps nothing of the error that ended the last', async () => {
  const end = new AbortController();
  let failure: WeakRef<KubeError> | undefined;
  let finish: (() => void) | undefined;
  async function watch(_: unknown, { onEnd }: WatchOptions) {
    if (failure) return void (finish = onEnd);
    const error = new KubeError('ConnectionFailed', 'the server went away');
    failure = new WeakRef(error);
    throw error;
  }
  const loop = keepWatching(
    { resource: secrets },
    {
      api: { watch },
      clock: { now: () => 0, sleep: async () => undefined },
      signal: end.signal,
      takeTurn: async () => () => undefined,
      phase: 0,
      onChange: () => undefined,
      onOpen: () => undefined,
      onLost: () => undefined,
    },
  );
  await nextTurn();
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
  expect(failure!.deref()).toBeUndefined();
  end.abort();
  finish!();
  await loop;
});
