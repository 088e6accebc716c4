import { randomUUID } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { afterAll, expect, test } from 'vitest';
import { createEventFunction } from '../../../lib/service/cloudevents/function.js';
import { clusterToken, sinkAddress } from '../../../lib/service/cloudevents/tokens.js';
import { event, post, result, standInService } from '../../support/events.js';

const folder = await mkdtemp(join(tmpdir(), 'certrotor-auth-'));
afterAll(() => rm(folder, { recursive: true }));

const env = { TOKEN: randomUUID(), KEY: randomUUID(), READ: randomUUID(), SHORT: 'abc' };
const BOTH = { token: { env: 'TOKEN' }, clusterTokenKey: { env: 'KEY' } };
const PING = event({ type: 'dev.knative.sources.ping' });
const address = (cluster?: string) => sinkAddress('http://127.0.0.1/', cluster, env.KEY);
const bearer = (token: string) => ({ authorization: `Bearer ${token}` });
const about = (cluster: string) => event({ cluster });

async function setUp(auth: object = BOTH, others: object = {}) {
  const standIn = standInService({ events: { auth, ...others } });
  const sweep = async () => ({ results: [], unreached: [] });
  const events = await createEventFunction(standIn.service, { env, sweep });
  const status = async (...args: Parameters<typeof post>) =>
    (await events.handle(post(...args))).status;
  const reading = async (headers: Record<string, string>, url = '/') =>
    (await events.authorize({ url, headers }, { toRead: true }))?.status ?? 200;
  return { ...standIn, ...events, status, reading };
}

test('it says whether anyone has decided who may send', async () => {
  expect((await setUp({})).authenticates).toBe(false);
  expect((await setUp({ insecureAllowAnonymous: true })).authenticates).toBe(true);
  expect((await setUp()).authenticates).toBe(true);
});

test('fleet-wide credentials may sweep, and wrong ones may do nothing', async () => {
  const { status, logged } = await setUp();
  expect(await status(PING, '/', bearer(env.TOKEN))).toBe(204);
  expect(await status(PING, address())).toBe(204);
  expect(await status(PING)).toBe(401);
  expect(await status(PING, '/', bearer(env.KEY))).toBe(401);
  expect(await status(about('prod-us'), address('prod-eu').replace('-eu', '-us'))).toBe(401);
  expect(await status(PING, address('prod-eu').replace('cluster=prod-eu&', ''))).toBe(401);
  expect(logged).toHaveLength(4);
  for (const secret of [env.KEY, clusterToken('prod-eu', env.KEY)])
    expect(logged.join()).not.toContain(secret);
});

test("a cluster's token speaks for it alone, in a batch too", async () => {
  const { status, reconcile, authorize } = await setUp();
  const url = address('prod-eu');
  expect(await status([about('prod-eu'), about('prod-us')], url)).toBe(403);
  expect(await status(PING, url)).toBe(403);
  expect(await authorize({ url, headers: {} })).toBeUndefined();
  expect(await authorize({ url, headers: {} }, { toRead: true })).toMatchObject({ status: 401 });
  expect(reconcile).not.toHaveBeenCalled();
  expect(await status(event(), url)).toBe(204);
  expect(reconcile.mock.calls).toMatchObject([[{ clusters: [{ name: 'prod-eu' }] }]]);
});

test("a cluster's token cannot find out which others exist", async () => {
  const { handle, service, logged } = await setUp();
  const ask = (name: string) => handle(post(about(name), address('prod-eu')));
  const [real, invented] = [await ask('prod-us'), await ask('prod-xx')];
  expect({ ...invented, body: invented.body.replace('-xx', '-us') }).toEqual(real);
  service.clustersOfEveryShard = () => Promise.reject(new Error('two contexts are named prod-us'));
  expect(await ask('prod-eu')).toMatchObject({
    status: 503,
    body: expect.not.stringContaining('prod-us'),
  });
  expect(logged.join()).toContain('two contexts');
});

const ALL = { ...BOTH, readToken: { env: 'READ' } };
const password = (token: string) => ({ authorization: `Basic ${btoa(`anyone:${token}`)}` });

test('nothing reads from a URL, and a derived token does not read from a header either', async () => {
  const { reading } = await setUp(ALL);
  const derived = clusterToken(undefined, env.KEY);
  for (const token of [env.READ, env.TOKEN, derived])
    expect(await reading({}, `/?token=${token}`)).toBe(401);
  for (const header of [bearer, password]) {
    expect(await reading(header(env.READ))).toBe(200);
    expect(await reading(header(env.TOKEN))).toBe(200);
    expect(await reading(header(derived))).toBe(403);
    expect(await reading(header('wrong'), `/?token=${env.READ}`)).toBe(401);
  }
});

test('a password sends no event, since a browser would lend it to any page', async () => {
  expect(await (await setUp()).status(PING, '/', password(env.TOKEN))).toBe(401);
});

test('events.auth.token is refused in a URL, whatever the header holds', async () => {
  const { handle, status, reconcile, logged } = await setUp();
  for (const headers of [{}, bearer(env.TOKEN), bearer(clusterToken(undefined, env.KEY))]) {
    expect(await handle(post(about('prod-eu'), `/?token=${env.TOKEN}`, headers))).toMatchObject({
      status: 401,
      body: expect.stringContaining('not accepted in a URL'),
    });
  }
  expect(reconcile).not.toHaveBeenCalled();
  expect(logged.join()).not.toContain(env.TOKEN);
  expect(await status(PING, '/?token=wrong', bearer(env.TOKEN))).toBe(204);
});

test.each(['?token=', '?token=other&token=', '?access_token='])(
  'events.auth.token after %s neither sends nor reads, even beside a good header',
  async (query) => {
    const { status, reading } = await setUp(ALL);
    expect(await status(PING, `/${query}${env.TOKEN}`, bearer(env.TOKEN))).toBe(401);
    expect(await reading(bearer(env.READ), `/${query}${env.TOKEN}`)).toBe(401);
    expect(await reading(bearer(env.READ), `/${query}other`)).toBe(200);
  },
);

test('events.auth.token reads under fanOut too', async () => {
  const { reading } = await setUp(ALL, { fanOut: true, sink: 'http://127.0.0.1:1/' });
  expect(await reading(bearer(env.TOKEN))).toBe(200);
});

test('a token for URLs is not told what is failing', async () => {
  const { handle, reconcile, logged } = await setUp();
  reconcile.mockResolvedValue([result({ state: 'Unreachable', reason: 'Timeout' })]);
  expect(await handle(post(about('prod-eu'), address()))).toMatchObject({
    status: 503,
    body: expect.not.stringContaining('shop'),
  });
  expect(logged.join()).toContain('shop');
  expect((await handle(post(about('prod-eu'), '/', bearer(env.TOKEN)))).body).toContain('shop');
});

test('a token file is read again, and each of its lines is valid', async () => {
  const [file, old, next] = [join(folder, 'token'), randomUUID(), randomUUID()];
  await writeFile(file, `\ufeff${old}\r\n`);
  const { status, advance } = await setUp({ token: { file } });
  const both = async (content: string) => {
    await writeFile(file, content);
    advance(6000);
    return [await status(PING, '/', bearer(old)), await status(PING, '/', bearer(next))];
  };
  expect(await status(PING, '/', bearer(old))).toBe(204);
  expect(await both(`${next}\n${old}\n`)).toEqual([204, 204]);
  expect(await both('')).toEqual([503, 503]);
  expect(await both(next)).toEqual([401, 204]);
});

const identity = { issuer: 'https://127.0.0.1', audience: 'certrotor', subject: 'source' };

test.each([
  [{ token: 'inline-secret' }, 'events.auth.token: must be {env: NAME} or {file: PATH}'],
  [{ token: { env: 'UNSET' } }, 'events.auth.token: the environment variable UNSET is not set'],
  [{ clusterTokenKey: { env: 'SHORT' } }, 'under 16 characters'],
  [{ ...BOTH, insecureAllowAnonymous: true }, 'remove it or them'],
  [{ oidc: [identity] }, 'either clusters: [NAME] or fleetWide: true'],
  [{ tokn: {} }, 'did you mean'],
])('%j is refused at the start', async (auth, cause) => {
  await expect(setUp(auth)).rejects.toThrow(cause);
});

test('clusters that share an issuer are told apart by their keys, which may change', async () => {
  async function issuer(name: string) {
    const { publicKey, privateKey } = await generateKeyPair('ES256');
    const [jwksFile, kid] = [join(folder, name), randomUUID()];
    await writeFile(jwksFile, JSON.stringify({ keys: [{ ...(await exportJWK(publicKey)), kid }] }));
    const usual = {
      iss: identity.issuer,
      aud: 'certrotor',
      sub: 'source',
      exp: Date.now() / 1000 + 600,
    };
    const sign = async (claims = {}) =>
      bearer(
        await new SignJWT({ ...usual, ...claims })
          .setProtectedHeader({ alg: 'ES256', kid })
          .sign(privateKey),
      );
    return { entry: { ...identity, jwksFile, clusters: [name] }, sign };
  }
  const [eu, us] = [await issuer('prod-eu'), await issuer('prod-us')];
  const { status, advance } = await setUp({ oidc: [eu.entry, us.entry] });
  expect(await status(about('prod-us'), '/', await us.sign())).toBe(204);
  expect(await status(about('prod-us'), '/', await eu.sign())).toBe(403);
  for (const claims of [{ aud: 'other' }, { sub: 'other' }, { exp: 1 }, { exp: undefined }])
    expect(await status(about('prod-eu'), '/', await eu.sign(claims))).toBe(401);

  const renewed = await issuer('prod-eu');
  advance(11_000);
  expect(await status(about('prod-eu'), '/', await renewed.sign())).toBe(204);
});

test('a read token that is the event token too is refused at the start', async () => {
  await expect(setUp({ ...BOTH, readToken: BOTH.token })).rejects.toThrow('must differ');
});
