import { expect } from 'vitest';
import { hostOf } from '../../../functions/server/address.js';
import { runCli } from '../../support/cli.js';
import { eventually } from '../../support/eventually.js';
import { useCluster } from '../../support/scenario.js';
import { startServe } from '../../support/serve.js';

const { test, plane, admin } = await useCluster();
const ping = (url: string) =>
  fetch(url, {
    method: 'POST',
    headers: {
      'ce-specversion': '1.0',
      'ce-id': '1',
      'ce-source': 'test',
      'ce-type': 'dev.knative.sources.ping',
    },
  });

test('an address beyond loopback needs authentication', () => {
  for (const host of ['0.0.0.0', '::', '192.0.2.1'])
    expect(() => hostOf(host, false)).toThrow(/events\.auth/);
  expect(hostOf('[::1]', false)).toBe('::1');
  expect(hostOf('0.0.0.0', true)).toBe('0.0.0.0');
});

test.concurrent('serve sweeps at start, and wakes for a staged rotation', async ({ scenario }) => {
  const { shop, cli } = await scenario();
  const certificates = [{ ...shop.certificate, propagationDelay: '8s' }];
  await cli.configure({ schedule: '0 0 29 2 *', certificates });
  const before = (await shop.stored()).cert;
  await cli.succeed('rotate shop --ca');
  // The wait then begins with serve's own sweep, however long serve takes to start.
  await shop.setBundles(shop.original.ca.cert);
  const serve = await startServe([], cli);

  await serve.logged(/^swept/);
  await eventually('the leaf is replaced', async () => (await shop.stored()).cert !== before);
  const metrics = await (await fetch(`${serve.url}/metrics`)).text();
  expect(metrics).toContain('certrotor_sweep_results{state="Rotating"} 1');
  const body = Buffer.alloc(2 ** 21);
  expect((await fetch(serve.url, { method: 'POST', body })).status).toBe(413);
  const chunked = { method: 'POST', body: new Blob([body]).stream(), duplex: 'half' } as const;
  expect((await fetch(serve.url, chunked)).status).toBe(413);
  expect((await fetch(serve.url, { method: 'PUT' })).status).toBe(405);
  expect((await fetch(serve.url)).url).toBe(`${serve.url}/status`);
  expect((await runCli(['serve', '--port', 'http'], cli)).code).toBe(2);
  expect(await serve.stop()).toBe(0);
  expect(serve.logs.filter(({ level }) => level === 'not JSON')).toEqual([]);
});

test.concurrent('SIGTERM lets a ping finish, then exits with 0', async ({ scenario, proxy }) => {
  let held = 0;
  let release = () => {};
  const gate = new Promise<undefined>((resolve) => (release = () => resolve(undefined)));
  const { shop, cli } = await scenario({ access: await proxy({ before: () => (held++, gate) }) });
  await cli.configure({ schedule: 'off', certificates: [shop.certificate] });
  await shop.setBundles('');
  const serve = await startServe([], cli);
  expect((await fetch(`${serve.url}/readyz`)).status).toBe(200);
  expect(held).toBe(0);

  const reply = ping(serve.url);
  await eventually('the sweep has begun', () => held);
  const exit = serve.stop();
  await serve.logged(/draining/);
  expect((await fetch(`${serve.url}/readyz`)).status).toBe(503);
  release();

  expect([(await reply).status, await exit]).toEqual([204, 0]);
  expect(await shop.bundles()).not.toContain('');
});

test.concurrent('a forbidden watch is logged once, with its verb', async ({ scenario }) => {
  const rule = { apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list', 'create', 'patch'] };
  const { cli } = await scenario({ access: await plane.limitedUser('blind', [rule]) });
  const serve = await startServe(['--watch'], cli);
  await eventually('it has tried several times', async () => {
    const requests = await plane.requests('system:serviceaccount:default:blind');
    return requests.filter((r) => r.verb === 'watch' && r.resource === 'apiservices').length > 2;
  });
  expect(serve.matching(/needs permission to watch apiservices/)).toHaveLength(1);
  await serve.stop();
});

test('--watch repairs changes, across an API server restart', async ({ scenario }) => {
  const { shop, cli } = await scenario();
  await cli.configure({ schedule: 'off', certificates: [shop.certificate] });
  const serve = await startServe(['--watch'], cli);
  const repaired = () => eventually('repair', async () => !(await shop.bundles()).includes(''));
  await serve.logged(/^swept/);

  await shop.setBundles('');
  await repaired();
  await admin.delete(shop.secretPath);
  await eventually('the Secret is back', async () => (await shop.stored()).cert);

  await plane.restart(async () => void (await serve.logged(/cannot watch/)));
  await shop.setBundles('');
  await repaired();
  await serve.logged(/^watching/, 2);
  await shop.setBundles('');
  await repaired();

  const wide = (await plane.requests(shop.namespace)).filter(
    ({ verb, resource }) => resource === 'secrets' && ['list', 'watch'].includes(verb),
  );
  expect(wide.length).toBeGreaterThan(0);
  for (const { uri } of wide) expect(uri).toContain('fieldSelector=metadata.name%3Dtls');
  expect(await serve.stop()).toBe(0);
});
