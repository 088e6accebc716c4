import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import type { Json } from '../../support/cluster/client.js';
import { writeKubeconfig } from '../../support/cluster/kubeconfig.js';
import { mount } from '../../support/cluster/volume.js';
import { event, post, startSink } from '../../support/events.js';
import { eventually } from '../../support/eventually.js';
import { expectNewPodToWork, useCluster } from '../../support/scenario.js';
import { type Serving, startServe } from '../../support/serve.js';

const { test, plane } = await useCluster();
const NEVER = '0 0 29 2 *';
const PING = { type: 'dev.knative.sources.ping' };
const RELOADED = /was reloaded/;
const REFUSED = /configuration was refused/;

async function send({ url }: Serving, attributes: object = {}, token?: string): Promise<number> {
  const { headers, body } = post(event(attributes), '/', token ? { authorization: token } : {});
  return (await fetch(url, { method: 'POST', headers, body })).status;
}

const scrape = async ({ url }: Serving) => (await fetch(`${url}/metrics`)).text();

async function shown({ url }: Serving): Promise<string[]> {
  const reply = await fetch(`${url}/status`, { headers: { accept: 'application/json' } });
  const { results }: Json = await reply.json();
  return results.map(({ cluster, name, reason }: Json) => `${cluster} ${name} ${reason}`).sort();
}

/** Holds every request that comes while it is shut. */
function createGate() {
  let opened: Promise<undefined> | undefined;
  const gate = {
    held: 0,
    open: () => {},
    shut() {
      opened = new Promise((resolve) => (gate.open = () => resolve((opened = undefined))));
    },
    before: () => (opened && gate.held++, opened),
  };
  return gate;
}

test.concurrent('certificates and watches follow the file', async ({ scenario }) => {
  const [{ shop, cli }, { shop: till }] = [await scenario(), await scenario()];
  await cli.configure({ schedule: 'off', certificates: [shop.certificate] });
  await shop.setBundles('');
  const serve = await startServe(['--watch'], cli);
  await eventually('it is repaired', async () => (await shown(serve))[0] === 'main shop Valid');
  const writes = (await scrape(serve)).match(/^certrotor_writes_total.*/gm);

  const certificates = [{ ...till.certificate, name: 'till', mode: 'monitor' }];
  await cli.configure({ schedule: 'off', certificates });
  await serve.logged(/^watching/, 2);
  await eventually('it is swept', async () => `${await shown(serve)}` === 'main till Valid');
  expect(await scrape(serve)).not.toContain('"shop"');
  expect((await scrape(serve)).match(/^certrotor_writes_total.*/gm)).toEqual(writes);
  expect(serve.matching(/^certificates\/shop is no longer/)).toMatchObject([{ level: 'warn' }]);
  expect(await send(serve, { data: { certificate: 'shop' } })).toBe(422);

  await shop.setBundles('');
  await till.setBundles('');
  await eventually('it is seen', async () => (await scrape(serve)).includes('state="Broken",r'));
  expect(await serve.stop()).toBe(0);
  expect(await shop.bundles()).toContain('');
});

test.concurrent(
  'a bad file is logged once, and the last good one goes on',
  async ({ scenario }) => {
    const { shop, cli } = await scenario();
    const file = join(cli.folder, 'certrotor.yaml');
    const good = await readFile(file, 'utf8');
    const serve = await startServe(['--shard', '0/2'], cli);
    const faults = [
      [good.replace('service:', 'servcie:'), /certrotor.yaml:\d+:\d+: .*servcie/],
      ['', /certrotor.yaml:1:1: the file is empty/],
      [undefined, /there is no certrotor.yaml/],
      [`${good}schedule: off\n`, /--shard cannot be combined/],
      [`${good}events: {auth: {token: {env: UNSET}}}\n`, /events.auth.token/],
      [good.replace('./kubeconfig', './absent'), /absent/],
    ] as const;
    for (const [index, [text, cause]] of faults.entries()) {
      await (text === undefined ? rm(file) : writeFile(file, text));
      expect((await serve.logged(REFUSED, index + 1)).msg).toMatch(cause);
      expect(await scrape(serve)).toMatch(/^certrotor_config_last_reload_successful\S* 0$/m);
    }
    await shop.setBundles('');
    expect(await send(serve)).toBe(204);
    expect(await shop.bundles()).not.toContain('');

    await writeFile(`${file}.new`, good);
    await rename(`${file}.new`, file);
    await serve.logged(RELOADED);
    expect(await scrape(serve)).toMatch(/^certrotor_config_last_reload_successful\S* 1$/m);
    expect(serve.matching(REFUSED)).toHaveLength(faults.length);
    await serve.stop();
  },
);

test("a ConfigMap's swap changes the authentication, sink and schedule", async ({ scenario }) => {
  const { shop, cli } = await scenario();
  const [first, second] = [await startSink(), await startSink()];
  const env = { OLD: crypto.randomUUID(), NEW: crypto.randomUUID() };
  const base = await readFile(join(cli.folder, 'certrotor.yaml'), 'utf8');
  const publish = (name: string, sink: string, schedule: string) =>
    mount(join(cli.folder, 'volume'), {
      'config.yaml': `${base.replace('./', '../')}schedule: "${schedule}"\nevents: {sink: "${sink}", auth: {token: {env: ${name}}}}\n`,
    });
  await publish('OLD', first.url, NEVER);
  const serve = await startServe(['--config', 'volume/config.yaml'], { ...cli, env });
  await serve.logged(/^swept/);

  await publish('NEW', second.url, '* * * * * *');
  await serve.logged(/^swept/, 4);
  await shop.setBundles('');
  expect(await send(serve, {}, `Bearer ${env.OLD}`)).toBe(401);
  expect(await send(serve, {}, `Bearer ${env.NEW}`)).toBe(204);
  await serve.stop();
  expect(second.received.map(({ type }) => type)).toContain('certrotor.repaired');
  expect(first.received).toEqual([]);
});

test.concurrent('events that a reload cuts short are still done', async ({ scenario, proxy }) => {
  const gate = createGate();
  const { shop, cli } = await scenario({ access: await proxy(gate) });
  const configure = (mode: string) =>
    cli.configure({ schedule: NEVER, certificates: [{ ...shop.certificate, mode }] });
  await configure('monitor');
  await shop.setBundles('');
  const serve = await startServe([], cli);
  await serve.logged(/^swept/);
  gate.shut();
  const replies = Promise.all([send(serve), send(serve, PING)]);
  await eventually('they have begun', () => gate.held);

  await configure('manage');
  await serve.logged(/^scheduled/, 2);
  expect(await shown(serve)).toEqual(['main shop CABundleMismatch']);
  expect(await scrape(serve)).toContain('certrotor_sweep_results{state="Broken"} 1');
  expect((await fetch(`${serve.url}/readyz`)).status).toBe(200);
  gate.open();

  expect(await replies).toEqual([204, 204]);
  expect(await shop.bundles()).not.toContain('');
  await serve.stop();
});

test.concurrent(
  'a cluster that is dropped is told of, and one out of reach stays',
  async ({ scenario }) => {
    const { shop, cli } = await scenario();
    await writeKubeconfig(join(cli.folder, 'more'), { edge: plane.product });
    const configure = (...files: string[]) =>
      cli.configure({
        schedule: NEVER,
        clusters: files.map((kubeconfig) => ({ kubeconfig })),
        certificates: [{ ...shop.certificate, mode: 'monitor' }],
      });
    await configure('./kubeconfig');
    const serve = await startServe([], cli);
    await serve.logged(/^swept/);
    await configure('./kubeconfig', './more');
    await serve.logged(/^swept 2/);

    await rm(join(cli.folder, 'more'));
    await configure('./more');
    await serve.logged(/^swept/, 3);
    expect(await shown(serve)).toEqual([
      expect.stringContaining('more BadCredentials'),
      'edge shop Valid',
      'main main NoLongerCovered',
    ]);
    await serve.stop();
  },
);

test.concurrent(
  'SIGHUPs harm no rotation or event, and leak no connection',
  async ({ scenario }) => {
    const { shop, cli } = await scenario();
    const certificates = [{ ...shop.certificate, propagationDelay: '8s' }];
    await cli.configure({ schedule: 'off', certificates });
    const before = (await shop.stored()).cert;
    await cli.succeed('rotate shop --ca');
    const serve = await startServe(['--watch'], cli);
    await serve.logged(/^watching/);

    const statuses = new Set<number>();
    for (let round = 1; round <= 12; round++) {
      serve.hangUp();
      while (serve.matching(/^watching/).length <= round) statuses.add(await send(serve));
    }
    expect([...statuses]).toEqual([204]);
    await eventually('the leaf is replaced', async () => (await shop.stored()).cert !== before);
    await expectNewPodToWork(shop);

    const port = Number(new URL(plane.product.server).port).toString(16).toUpperCase();
    function connections(): number {
      const descriptors = `/proc/${serve.pid}/fd`;
      const open = readdirSync(descriptors).map((name) => readlinkSync(join(descriptors, name)));
      return readFileSync('/proc/net/tcp', 'utf8')
        .split('\n')
        .map((line) => line.trim().split(/\s+/))
        .filter((row) => row[2]?.endsWith(`:${port}`) && open.includes(`socket:[${row[9]}]`))
        .length;
    }
    if (process.platform === 'linux') await eventually('one is left', () => connections() === 1);
    expect(await serve.stop()).toBe(0);
    expect(serve.logs.filter(({ level }) => level === 'not JSON')).toEqual([]);
  },
);
