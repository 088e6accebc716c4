import { PassThrough } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { exchange, type Traffic } from '../../../lib/kube/transport/exchange.js';
import type { Route } from '../../../lib/kube/transport/route.js';
import type { Outgoing, Wire } from '../../../lib/kube/transport/wire.js';

/** A reply that arrives piece by piece, in an order that no socket would keep to. */
function arriving(traffic: Traffic) {
  const body = new PassThrough();
  const send: Wire = (_, receiver) => {
    queueMicrotask(() => receiver.onResponse({ status: 200, headers: {}, body }));
    return (reason) => reason;
  };
  const outcome = exchange({ server: 'api', send } as Route, {} as Outgoing, traffic).then(
    (reply) => reply.body.length,
    (error) => error.message,
  );
  return {
    async add(bytes: number) {
      body.write(Buffer.alloc(bytes));
      await setImmediate();
    },
    end() {
      body.end();
      return outcome;
    },
  };
}

test('of replies that pass the limit together, the largest is refused and frees its share', async () => {
  const traffic: Traffic = {
    timeout: 60_000,
    maxBytes: 100,
    inFlight: new Set(),
    buffered: new Map(),
    onMultiplexed() {},
  };
  const [large, small] = [arriving(traffic), arriving(traffic)];
  await large.add(95);
  await small.add(10);
  await small.add(90);
  expect(await small.end()).toBe(100);
  expect(await large.end()).toBe('api sent a reply of over 100 bytes');

  const next = arriving(traffic);
  await next.add(100);
  expect(await next.end()).toBe(100);
});
