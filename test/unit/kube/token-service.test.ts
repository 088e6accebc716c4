import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test, vi } from 'vitest';
import { signIn } from '../../../lib/kube/auth/providers/gke/token.js';
import { sharedToken } from '../../../lib/kube/auth/provider.js';
import { MINUTE, SECOND, systemClock } from '../../../lib/util/time.js';
import { failure, listen } from './stand-in.js';

function request(now: number, afterRefusal = false) {
  const clock = { ...systemClock, now: () => now };
  return { env: {}, clock, timeout: 0, signal: new AbortController().signal, afterRefusal };
}

test('a token is kept until shortly before its end, or until a 401 once it is a minute old', async () => {
  const identity = { name: randomUUID() };
  let count = 0;
  const at = async (now: number, afterRefusal?: boolean) => {
    const obtain = async () => ({ authorization: String(++count), expiresAt: now + 60 * MINUTE });
    return (await sharedToken(identity, request(now, afterRefusal), obtain)).authorization;
  };
  expect(await Promise.all([at(0), at(0)])).toEqual(['1', '1']);
  expect([await at(30 * SECOND, true), await at(2 * MINUTE, true)]).toEqual(['1', '2']);
  expect([await at(61 * MINUTE), await at(62 * MINUTE - SECOND)]).toEqual(['2', '3']);
});

test('a failure is shared for a moment, and then the service is asked again', async () => {
  const identity = { name: randomUUID() };
  let count = 0;
  const obtain = () => Promise.reject(new Error(String(++count)));
  const seen = [];
  for (const now of [0, SECOND, 11 * SECOND])
    seen.push((await failure(sharedToken(identity, request(now), obtain))).message);
  expect(seen).toEqual(['1', '1', '2']);
});

test('a service that never answers is hung up on at the deadline', async () => {
  const server = createServer();
  const { port } = await listen(server);
  vi.stubEnv('GCE_METADATA_HOST', `127.0.0.1:${port}`);
  // There the library has no time limit of its own.
  vi.stubEnv('K_SERVICE', 'certrotor');
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers().unstubAllEnvs());

  const failed = failure(signIn(request(0)));
  const [{ socket }] = await once(server, 'request');
  const closed = new Promise((resolve) => socket.once('close', resolve));
  vi.advanceTimersByTime(15 * SECOND);
  expect(await failed).toMatchObject({
    code: 'BadCredentials',
    message: expect.stringContaining('Google token for GKE: no answer within 15'),
  });
  await closed;
});
