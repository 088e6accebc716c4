import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import * as s from './stand-in.js';

const { at, secrets, object, standIn, failure, json, status, inTurn } = s;
const page = (name: string, next?: string) =>
  json({ metadata: { continue: next }, items: [{ metadata: { name } }] });

test('a read goes under the path prefix, with the token and an encoded name', async () => {
  const { client, url, requests } = await standIn();
  const api = client({ server: `${url}/k8s/c-1/` });
  expect(await api.get(secrets, { ...at, name: 'a?b#c d' })).toEqual(object);
  expect(requests[0]).toMatchObject({
    url: '/k8s/c-1/api/v1/namespaces/shop/secrets/a%3Fb%23c%20d?timeout=30s',
    headers: { authorization: `Bearer ${s.TOKEN}`, 'user-agent': 'certrotor' },
  });
});

test.each(['', '.', '..', 'a/b', '\ud800'])('the name %j is refused unsent', async (name) => {
  const { client, requests } = await standIn();
  expect((await failure(client().get(secrets, { ...at, name }))).code).toBe('Rejected');
  expect((await failure(client().list(secrets, { namespace: name }))).code).toBe('Rejected');
  expect(requests).toEqual([]);
});

test('a patch first sets the version that was read, and names the field manager', async () => {
  const { client, requests } = await standIn();
  await client().patch(secrets, { ...at, resourceVersion: '7' }, [{ op: 'remove', path: '/a' }]);
  expect(requests[0]?.url).toMatch(/\/tls\?fieldManager=certrotor&timeout=34s$/);
  expect(requests[0]?.headers['content-type']).toBe('application/json-patch+json');
  expect(JSON.parse(requests[0]!.body)).toEqual([
    { op: 'replace', path: '/metadata/resourceVersion', value: '7' },
    { op: 'remove', path: '/a' },
  ]);
});

test.each([
  ['8', 'Stale'],
  ['7', 'Rejected'],
])(
  'a patch of version 7 that does not apply to version %s is %s',
  async (resourceVersion, code) => {
    const vague = status(422, 'the server rejected our request due to an error in our request');
    const { client } = await standIn(inTurn(vague, json({ metadata: { resourceVersion } })));
    const error = await failure(client().patch(secrets, { ...at, resourceVersion: '7' }, []));
    expect(error.code).toBe(code);
  },
);

test('a patch without a version is refused unsent', async () => {
  const { client, requests } = await standIn();
  await failure(client().patch(secrets, { ...at, resourceVersion: '' }, []));
  expect(requests).toEqual([]);
});

test('a create gets its kind and version', async () => {
  const { client, requests } = await standIn();
  await client().create(secrets, { namespace: 'shop' }, object);
  expect(requests[0]?.url).toBe(
    '/api/v1/namespaces/shop/secrets?fieldManager=certrotor&timeout=34s',
  );
  expect(JSON.parse(requests[0]!.body)).toEqual({ apiVersion: 'v1', kind: 'Secret', ...object });
});

test('a list follows its pages, and starts again if they expire', async () => {
  const { client, requests } = await standIn(
    inTurn(page('old', 'x'), status(410), page('a', 'y+='), page('b')),
  );
  const items = await client().list(secrets, { labelSelector: 'a=b', metadataOnly: true });
  expect(items.map(({ metadata }) => metadata.name)).toEqual(['a', 'b']);
  expect(requests[3]?.url).toBe(
    '/api/v1/secrets?limit=500&labelSelector=a%3Db&continue=y%2B%3D&timeout=30s',
  );
  expect(requests[3]?.headers.accept).toContain('as=PartialObjectMetadataList');
});

test('a list that repeats a page ends', async () => {
  const { client } = await standIn(page('a', 'again'));
  expect((await failure(client().list(secrets))).code).toBe('BadResponse');
});

test('a missing object or API group is undefined, but a wrong address is not', async () => {
  const { client } = await standIn(inTurn(status(404), (r) => r.writeHead(404).end('not found')));
  const api = client();
  expect(await api.get(secrets, at)).toBeUndefined();
  expect(await api.get({ ...secrets, apiVersion: 'absent.io/v1' }, at)).toBeUndefined();
  expect((await failure(api.get(secrets, at))).code).toBe('BadResponse');
});

test('a gzip reply is read', async () => {
  const body = gzipSync(JSON.stringify(object));
  const { client } = await standIn((r) => r.setHeader('content-encoding', 'gzip').end(body));
  expect(await client().get(secrets, at)).toEqual(object);
});

const large = JSON.stringify({ ...object, padding: 'x'.repeat(5000) });
test.each<[string, s.Handler, RegExp]>([
  ['too large', (r) => r.end(large), /over 1000 bytes/],
  [
    'too large once unpacked',
    (r) => r.setHeader('content-encoding', 'gzip').end(gzipSync(large)),
    /over 1000 bytes/,
  ],
  ['damaged gzip', (r) => r.setHeader('content-encoding', 'gzip').end('{}'), /damaged gzip/],
  ['a login page', (r) => r.end('<html>'), /not a Secret$/],
  ['the wrong shape', json({ metadata: { name: 1 } }), /metadata\.name/],
  ['a redirect', (r) => r.writeHead(302, { location: '/elsewhere' }).end(), /HTTP 302/],
])('a reply that is %s is a BadResponse', async (_, handler, message) => {
  const { client, requests } = await standIn(handler);
  const error = await failure(client({}, { maxReplyBytes: 1000 }).get(secrets, at));
  expect(error).toMatchObject({ code: 'BadResponse', message: expect.stringMatching(message) });
  expect(requests).toHaveLength(1);
});

test.each([
  [{ denied: true }, 'Rejected', 'an authorizer does not let bot patch'],
  [{}, 'Forbidden', 'bot needs permission to patch'],
])("an authorizer's reason is kept, and a review of %j makes it %s", async (more, code, words) => {
  const said =
    'is forbidden: User "bot" cannot patch resource "apps/status" in API group "a.io" in the namespace "shop": see: the rules';
  const answer = json({ status: { allowed: false, ...more } });
  const { client, requests } = await standIn(inTurn(status(403, said), answer));
  const apps = { ...secrets, apiVersion: 'a.io/v1', plural: 'apps' };
  const where = { ...at, subresource: 'status' };
  const error = await failure(client().patch(apps, { ...where, resourceVersion: '1' }, []));
  expect([error.code, error.message]).toEqual([
    code,
    `${words} apps.a.io/status in namespace shop: see: the rules`,
  ]);
  expect(JSON.parse(requests[1]!.body).spec.resourceAttributes).toEqual({
    ...where,
    verb: 'patch',
    group: 'a.io',
    resource: 'apps',
  });
});

test.each([
  [500, 'failed calling webhook "x": Post "https://x/?timeout=10s": context deadline exceeded', 1],
  [504, 'Timeout: request did not complete within requested timeout', 1],
  [500, 'failed calling webhook "x": Post "https://x/?timeout=10s": connection refused', 4],
])('a write that meets %i %j is tried %i times', async (http, said, tries) => {
  const { client, requests } = await standIn(status(http, said));
  expect((await failure(client().create(secrets, {}, {}))).code).toBe('ServerError');
  expect(requests).toHaveLength(tries);
});

test('once slow writes have used up their allowance, a write has to be prompt', async () => {
  let now = 0;
  const clock = { now: () => now, sleep: async () => undefined };
  const takes = [0, 0, 30_000, 30_000, 30_000, 0];
  const { client, requests } = await standIn((response, _, count) => {
    now += takes[count - 1]!;
    s.ok(response);
  });
  const api = client({}, { clock, admissionAllowance: 70_000 });
  await api.create(secrets, {}, {});
  now += 600_000;
  while (requests.length < takes.length) await api.create(secrets, {}, {});
  expect(requests.map(({ url }) => /timeout=(\d+)s/.exec(url)?.[1]).join()).toBe(
    '34,34,34,34,34,2',
  );
});

test.each([
  [
    403,
    'secrets is forbidden: User "bot" cannot create resource "secrets" in API group ""',
    'Forbidden',
    'bot needs permission to create secrets in namespace shop',
  ],
  [403, 'User "bot" cannot impersonate resource "users"', 'Forbidden', 'impersonate'],
  [403, 'admission webhook "x" denied the request: need {"owner"}', 'Rejected', 'need {"owner"}'],
  [500, 'admission webhook "x" denied the request', 'Rejected', 'denied'],
  [403, 'secrets "tls" is forbidden: exceeded quota', 'Rejected', 'quota'],
  [401, `${s.TOKEN} has expired`, 'Unauthorized', ': [omitted] has expired'],
  [409, 'already exists', 'Stale', 'already exists'],
  [422, 'cannot use "hunter2" or aHVudGVyMg==', 'Rejected', 'cannot use "[omitted]" or [omitted]'],
  [500, 'failed calling webhook "x":\n\x1bEOF', 'ServerError', 'failed calling webhook "x": EOF'],
])('%i %j is %s', async (http, said, code, message) => {
  const { client } = await standIn(status(http, said));
  const body = { data: { password: btoa('hunter2') } };
  const error = await failure(client().create(secrets, { namespace: 'shop' }, body));
  expect(error).toMatchObject({ code, message: expect.stringContaining(message) });
});
