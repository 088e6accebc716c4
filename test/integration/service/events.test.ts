import { randomUUID } from 'node:crypto';
import { mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { loadConfig } from '../../../lib/config/load.js';
import { createEventFunction } from '../../../lib/service/cloudevents/function.js';
import { clusterToken } from '../../../lib/service/cloudevents/tokens.js';
import { publishResults } from '../../../lib/service/observers/sink.js';
import { createLog, createService } from '../../../lib/service/service.js';
import { systemClock } from '../../../lib/util/time.js';
import { shippedKnative, startBroker } from '../../support/broker.js';
import { isWrite } from '../../support/cluster/audit.js';
import { event, post, replay, startSink } from '../../support/events.js';
import { writeFleet } from '../../support/operator.js';
import { freePort } from '../../support/programs/processes.js';
import { expectNewPodToWork, useCluster } from '../../support/scenario.js';
import { startServe } from '../../support/serve.js';

const { plane, admin, test } = await useCluster();

async function start(folder: string, env: Record<string, string> = {}) {
  const config = await loadConfig(join(folder, 'certrotor.yaml'));
  const log = createLog({ write: () => undefined });
  const service = createService({ config, clock: systemClock, log, env });
  publishResults(service, env);
  return createEventFunction(service, { env, sweep: () => Promise.reject(new Error('unused')) });
}

test("Knative's events repair a caBundle and a Secret, and their echoes write nothing", async ({
  scenario,
}) => {
  const { shop, cli } = await scenario({ secret: 'empty' });
  const sink = await startSink();
  const { handle } = await start(cli.folder, { K_SINK: sink.url });
  const name = shop.target('validating').path.split('/').at(-1);
  const inShop = { 'ce-cluster': 'main', 'ce-namespace': shop.namespace };
  const webhookChanged = replay(0, { 'ce-cluster': 'main', 'ce-name': name });
  const requests = () => plane.requests(shop.namespace);

  expect((await handle(replay(2, inShop))).status).toBe(204);
  expect(await requests()).toEqual([]);
  expect((await handle(replay(1, inShop))).status).toBe(204);
  await expectNewPodToWork(shop);
  const installed = (await requests()).length;

  await shop.setBundles('', ['validating']);
  await shop.untilRefused();
  expect((await handle(webhookChanged)).status).toBe(204);
  await shop.untilWorking();
  const toTarget = (await requests())
    .slice(installed)
    .filter(isWrite)
    .filter(({ uri }) => uri.includes('webhookconfigurations'));
  expect(toTarget).toHaveLength(1);
  expect(sink.received.at(-1)).toMatchObject({ type: 'certrotor.repaired', cluster: 'main' });

  await admin.delete(shop.secretPath);
  expect((await handle(replay(1, inShop))).status).toBe(204);
  expect((await shop.stored()).cert).toContain('BEGIN CERTIFICATE');
  expect(sink.received.at(-1)).toMatchObject({ type: 'certrotor.rotated', subject: 'shop' });

  const before = (await requests()).length;
  const record = replay(1, { ...inShop, 'ce-name': 'tls-certrotor' });
  for (const echo of [webhookChanged, replay(1, inShop), record, post(sink.received)])
    expect((await handle(echo)).status).toBe(204);
  const since = (await requests()).slice(before);
  expect(since).not.toEqual([]);
  expect(since.filter(isWrite)).toEqual([]);
});

test("a service account's token is verified by discovery from its API server", async ({
  scenario,
}) => {
  const { shop, cli } = await scenario();
  const accounts = `/api/v1/namespaces/${shop.namespace}/serviceaccounts`;
  for (const name of ['source', 'other']) await admin.create(accounts, { metadata: { name } });
  async function tokenOf(name: string, audiences?: string[]): Promise<string> {
    return (await admin.create(`${accounts}/${name}/token`, { spec: { audiences } })).status.token;
  }
  await writeFile(join(cli.folder, 'ca.crt'), plane.product.ca);
  const sender = {
    issuer: 'https://127.0.0.1',
    audience: 'certrotor',
    subject: `system:serviceaccount:${shop.namespace}:source`,
    clusters: ['main'],
    discoveryUrl: `${plane.product.server}/.well-known/openid-configuration`,
    discoveryToken: { env: 'OWN_TOKEN' },
  };
  async function statusOf(entry: object, token: string, cluster = 'main') {
    await cli.configure({ certificates: [shop.certificate], events: { auth: { oidc: [entry] } } });
    const { handle } = await start(cli.folder, { OWN_TOKEN: await tokenOf('other') });
    return (await handle(post(event({ cluster }), '/', { authorization: `Bearer ${token}` })))
      .status;
  }
  const trusting = { ...sender, caFile: 'ca.crt' };
  const token = await tokenOf('source', ['certrotor']);

  expect(await statusOf(trusting, token)).toBe(204);
  expect(await statusOf(trusting, token, 'elsewhere')).toBe(403);
  expect(await statusOf(trusting, await tokenOf('source'))).toBe(401);
  expect(await statusOf(trusting, await tokenOf('other', ['certrotor']))).toBe(401);
  expect(await statusOf(sender, token)).toBe(503);
});

test("the shipped fan-out repairs through a Broker that demands OIDC, and a dead letter's token cannot read", async ({
  scenario,
  onTestFinished,
}) => {
  const { shop } = await scenario();
  await shop.setBundles('');
  await shop.untilRefused();

  // What the kubelet does for the Service's projected volume.
  const [{ events }] = shippedKnative('certrotor.yaml');
  const { volumes, containers } = shippedKnative('service.yaml')[0].spec.template.spec;
  const { name, projected } = volumes.find((each) => each.projected);
  const { audience, path } = projected.sources[0].serviceAccountToken;
  const { mountPath } = containers[0].volumeMounts.find((each) => each.name === name);
  expect(events.sinkToken.file).toBe(`${mountPath}/${path}`);
  const accounts = `/api/v1/namespaces/${shop.namespace}/serviceaccounts`;
  await admin.create(accounts, { metadata: { name: 'function' } });
  const request = { spec: { audiences: [audience] } };
  const { token } = (await admin.create(`${accounts}/function/token`, request)).status;
  const folder = await mkdtemp(join(plane.folder, 'knative-'));
  await writeFile(join(folder, path), token);

  const broker = await startBroker({
    knowsAsync: false,
    async verify(token, audience) {
      const review = { spec: { token, audiences: [audience] } };
      const { status } = await admin.create('/apis/authentication.k8s.io/v1/tokenreviews', review);
      return status.authenticated === true;
    },
  });
  const down = { ...plane.product, server: `https://127.0.0.1:${await freePort()}` };
  await writeFleet(
    folder,
    { main: plane.product, down },
    {
      ...{ schedule: 'off', requestTimeout: '60s', certificates: [shop.certificate] },
      events: { ...events, sinkToken: { file: path } },
    },
  );
  const env = { CERTROTOR_CLUSTER_KEY: randomUUID(), CERTROTOR_READ_TOKEN: randomUUID() };
  const serve = await startServe([], { folder, env: { ...env, K_SINK: broker.url } });
  onTestFinished(serve.kill);
  broker.subscribe(serve.url, clusterToken(undefined, env.CERTROTOR_CLUSTER_KEY));

  const ping = post(event({ type: 'dev.knative.sources.ping' }));
  const headers = { ...ping.headers, authorization: `Bearer ${token}` };
  expect((await fetch(broker.url, { method: 'POST', headers, body: ping.body })).status).toBe(202);

  await shop.untilWorking();
  expect(broker.ofType('certrotor.reconcile')).toHaveLength(2);
  expect(broker.deadLetters).toMatchObject([{ type: 'certrotor.reconcile', cluster: 'down' }]);
  const leaked = new URL(broker.deadLetters[0].knativeerrordest).searchParams.get('token');
  for (const page of [`${serve.url}/status`, `${serve.url}/metrics`]) {
    const read = (secret: unknown) =>
      fetch(page, { headers: { authorization: `Bearer ${secret}` } });
    expect((await fetch(`${page}?token=${leaked}`)).status).toBe(401);
    expect((await read(leaked)).status).toBe(403);
    expect((await read(env.CERTROTOR_READ_TOKEN)).status).toBe(200);
  }
});
