import { expect } from 'vitest';
import { altered, createEstate } from '../../support/discovery.js';
import { event } from '../../support/events.js';
import { eventually } from '../../support/eventually.js';
import { useCluster } from '../../support/scenario.js';
import { type Serving, startServe } from '../../support/serve.js';
import { LAYOUTS } from '../../support/webhook/layouts.js';
import { mounted } from '../../support/webhook/product-shapes.js';

const { plane, admin, test } = await useCluster();
const NEVER = { schedule: '0 0 29 2 *' };
const lasting = mounted({ ...LAYOUTS.plain, ca: { days: [-400, 3000] } });

async function seriesOf({ url }: Serving, name: string): Promise<string[]> {
  const lines = (await (await fetch(`${url}/metrics`)).text()).split('\n');
  return lines.filter((line) => line.includes(`name="${name}"`));
}
const untilShown = (serve: Serving, name: string, state: string) =>
  eventually(`${name} is ${state}`, async () =>
    (await seriesOf(serve, name)).some((line) => line.includes(`state="${state}"`)),
  );
const untilGone = (serve: Serving, name: string) =>
  eventually(`${name} is gone`, async () => (await seriesOf(serve, name)).length === 0);

async function send({ url }: Serving, attributes: object): Promise<number> {
  const headers = { 'content-type': 'application/cloudevents+json' };
  const body = JSON.stringify(event({ cluster: 'main', ...attributes }));
  return (await fetch(url, { method: 'POST', headers, body })).status;
}

test('under --watch, servers come and go with no sweep', async ({ onTestFinished }) => {
  const estate = await createEstate(plane, onTestFinished, { mode: 'manage' }, NEVER);
  const serve = await startServe(['--watch'], estate.cli);
  onTestFinished(serve.kill);
  await serve.logged(/^watching/);

  const shop = await estate.install(
    'shop',
    altered(lasting, () => ({
      secrets: {},
      caBundle: '',
      mounts: [
        { secretName: 'certs', items: ['tls.crt', 'tls.key'].map((key) => ({ key, path: key })) },
      ],
    })),
    0,
  );
  await shop.untilWorking();
  await untilShown(serve, shop.name, 'Healthy');
  expect((await seriesOf(serve, shop.name)).join()).toContain('certrotor_expiry_timestamp_seconds');
  await shop.setBundle('');
  await eventually('the caBundle is back', () => shop.bundle());

  const team = await estate.tenant('team');
  await estate.ask(team.namespace, 'api', 'tls');
  await untilShown(serve, `${team.namespace}/api`, 'Skipped');
  await admin.get(`${team.base}/secrets/tls`);
  await admin.delete(`${team.base}/services/api`);
  await untilGone(serve, `${team.namespace}/api`);
  expect(await seriesOf(serve, shop.name)).not.toEqual([]);

  await admin.delete(shop.targetPath);
  await untilGone(serve, shop.name);
  expect(await serve.stop()).toBe(0);
});

test('events find a server, and an outage keeps its expiry', async ({ onTestFinished }) => {
  const estate = await createEstate(plane, onTestFinished, {}, { schedule: 'off' });
  const serve = await startServe([], estate.cli);
  onTestFinished(serve.kill);
  const shop = await estate.install('shop', lasting);
  const changed = {
    type: 'dev.knative.apiserver.ref.add',
    apiversion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    name: shop.namespace,
  };
  expect(await send(serve, changed)).toBe(204);
  await untilShown(serve, shop.name, 'Healthy');
  expect(await send(serve, { data: { certificate: shop.name } })).toBe(204);
  expect(await send(serve, { data: { certificate: 'shop' } })).toBe(422);

  await plane.restart(async () => {
    expect(await send(serve, changed)).toBe(503);
    const series = (await seriesOf(serve, shop.name)).join('\n');
    expect(series).toContain('state="Unreachable"');
    expect(series).toContain('certrotor_expiry_timestamp_seconds');
  });
  await eventually('the event is handled', async () => (await send(serve, changed)) === 204);
  await untilShown(serve, shop.name, 'Healthy');
  expect(await seriesOf(serve, '*')).toEqual([]);
});
