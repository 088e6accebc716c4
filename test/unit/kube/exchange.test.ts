import { expect, test } from 'vitest';
import { exchange, type Traffic } from '../../../lib/kube/transport/exchange.js';
import type { Route } from '../../../lib/kube/transport/route.js';
import type { Outgoing, Receiver, Wire } from '../../../lib/kube/transport/wire.js';

/** A reply that arrives piece by piece, in an order that no socket would keep to. */
function arriving(traffic: Traffic) {
  let receiver: Receiver;
  const send: Wire = (_, given) => {
    receiver = given;
    return (reason) => reason;
  };
  const outcome = exchange({ server: 'api', send } as Route, {} as Outgoing, traffic).then(
    (reply) => reply.body.length,
    (error) => error.message,
  );
  receiver!.onResponse(200, {});
  return {
    add: (bytes: number) => receiver.onData(Buffer.alloc(bytes)),
    end() {
      receiver.onEnd();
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
  large.add(95);
  small.add(10);
  small.add(90);
  expect(await small.end()).toBe(100);
  expect(await large.end()).toBe('api sent a reply of over 100 bytes');

  const next = arriving(traffic);
  next.add(100);
  expect(await next.end()).toBe(100);
});
