import { pino } from 'pino';
import { expect, test } from 'vitest';
import { listen, plain } from '../../../functions/server/http.js';

test('a large reply is compressed for a client that takes that', async ({ onTestFinished }) => {
  const text = 'result '.repeat(20_000);
  const routes = new Map([['/', { GET: () => plain(200, text) }]]);
  const server = await listen(routes, {
    host: '127.0.0.1',
    port: 0,
    log: pino({ enabled: false }),
  });
  onTestFinished(server.close);
  for (const [accepted, encoding] of [
    ['br, gzip', 'gzip'],
    ['identity', null],
  ] as const) {
    const reply = await fetch(server.url, { headers: { 'accept-encoding': accepted } });
    expect([reply.headers.get('content-encoding'), await reply.text()]).toEqual([
      encoding,
      `${text}\n`,
    ]);
  }
});
