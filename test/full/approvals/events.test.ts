import 'reflect-metadata';
import { Pkcs10CertificateRequestGenerator, SubjectAlternativeNameExtension } from '@peculiar/x509';
import { expect, onTestFinished } from 'vitest';
import { encode, type Json } from '../../support/cluster/client.js';
import { type ControlPlane, startControlPlane } from '../../support/cluster/control-plane.js';
import { startSigner } from '../../support/cluster/controller-manager.js';
import { confinedUser } from '../../support/cluster/rbac.js';
import { event, post, startSink } from '../../support/events.js';
import { eventually } from '../../support/eventually.js';
import { createOperator } from '../../support/operator.js';
import { trusts } from '../../support/pki.js';
import { oldControlPlaneBinaries } from '../../support/programs/binaries.js';
import { useCluster } from '../../support/scenario.js';
import { startServe } from '../../support/serve.js';
import { install } from '../../support/webhook/install.js';

const { plane, admin, test } = await useCluster();
const KEY = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const keys = await crypto.subtle.generateKey(KEY, false, ['sign', 'verify']);
const usages = ['digital signature', 'server auth'];

/** A rule, its signer and the user that certrotor runs as, all called `name`. */
async function setUp(
  on: ControlPlane,
  name: string,
  { more = {}, version = 'v1', watch = true } = {},
) {
  const signerName = `example.com/${name}`;
  const rule = {
    name,
    signerName,
    requester: { users: ['admin'] },
    subject: { commonName: 'app-*' },
    sans: { dns: ['*.apps.test'] },
    usages,
    maxDuration: '1d',
    allowUnstatedDuration: true,
    deny: true,
  };
  const { access, grant } = await confinedUser(on, name, { watch });
  const settings = { schedule: 'off', csrApprovals: [rule], ...more };
  const cli = await createOperator(on.folder, { main: access }, settings, grant);
  const requests = `/apis/certificates.k8s.io/${version}/certificatesigningrequests`;
  return {
    cli,
    async ask(csr: string, value = 'a.apps.test') {
      const request = await Pkcs10CertificateRequestGenerator.create({
        name: 'CN=app-a',
        keys,
        signingAlgorithm: KEY,
        extensions: [new SubjectAlternativeNameExtension([{ type: 'dns', value }])],
      });
      const spec = { request: encode(request.toString('pem')), signerName, usages };
      await on.admin.create(requests, { metadata: { name: csr }, spec });
    },
    decision: async (csr: string): Promise<string | undefined> =>
      (await on.admin.get(`${requests}/${csr}`)).status?.conditions?.[0]?.type,
    async serve(env = {}) {
      const server = await startServe(watch ? ['--watch'] : [], { folder: cli.folder, env });
      onTestFinished(async () => void (await server.stop()));
      if (watch) expect(await server.logged(/^watching$/)).toMatchObject({ failing: 0 });
      return server;
    },
  };
}

function changed(url: string, name: string) {
  const about = { apiversion: 'certificates.k8s.io/v1', kind: 'CertificateSigningRequest', name };
  const { headers, body } = post(event({ type: 'dev.knative.apiserver.ref.add', ...about }));
  return fetch(url, { method: 'POST', headers, body }).then(({ status }) => status);
}

test('events have a request approved and another denied, each told and counted once', async () => {
  const { cli, ask, decision, serve } = await setUp(plane, 'told', { watch: false });
  const sink = await startSink();
  const { url } = await serve({ K_SINK: sink.url });
  await ask('told-good');
  await ask('told-bad', 'bank.test');

  for (const name of ['told-good', 'told-bad', 'told-good', 'told-bad', 'gone'])
    expect(await changed(url, name)).toBe(204);

  expect([await decision('told-good'), await decision('told-bad')]).toEqual(['Approved', 'Denied']);
  expect(sink.received).toMatchObject([
    { type: 'certrotor.approved', subject: 'told-good' },
    { type: 'certrotor.denied', subject: 'told-bad' },
  ]);
  const events = await admin.get('/api/v1/events?fieldSelector=involvedObject.name=told-good');
  expect(events.items).toHaveLength(1);
  const metrics = await (await fetch(new URL('/metrics', url))).text();
  expect(metrics).toContain('csr_decisions_total{decision="approved"} 1\n');
  expect(metrics).toContain('csr_decisions_total{decision="denied"} 1\n');
  expect(metrics).toContain('queue_depth{queue="approval"} 0\n');
  expect(metrics).not.toContain('told-');
  expect((await cli.succeed('clusters')).result).toMatchObject({ reason: 'Ready' });
  expect((await cli.run('clusters --watch')).result?.message).toContain(
    'cannot watch certificatesigningrequests',
  );
});

test('requests that are waiting at shutdown are still decided', async () => {
  const { ask, decision, serve } = await setUp(plane, 'drained', { watch: false });
  const { url, stop } = await serve();
  const names = Array.from({ length: 60 }, (_, n) => `drained-${n}`);
  for (const name of names) await ask(name);

  const replies = Promise.all(names.map((name) => changed(url, name)));
  await eventually('requests are waiting', async () =>
    /queue_depth\{queue="approval"\} [1-9]\d/.test(
      await (await fetch(new URL('/metrics', url))).text(),
    ),
  );
  expect(await stop()).toBe(0);

  const statuses = await replies;
  const taken = names.filter((_, n) => statuses[n] === 204);
  expect(taken.length).toBeGreaterThanOrEqual(10);
  for (const name of taken) expect(await decision(name)).toBe('Approved');
});

test("a watch collects a certificate as soon as the cluster's signer has signed it", async () => {
  const shop = await install(plane, {});
  onTestFinished(shop.remove);
  onTestFinished((await startSigner(plane)).stop);
  const issuer = {
    signerName: 'kubernetes.io/kubelet-serving',
    caBundle: { configMap: `${shop.namespace}/signer`, key: 'ca.crt' },
    subject: { commonName: 'system:node:shop', organization: 'system:nodes' },
  };
  await admin.create(`/api/v1/namespaces/${shop.namespace}/configmaps`, {
    metadata: { name: 'signer' },
    data: { 'ca.crt': plane.ca.cert },
  });
  const certificates = [{ ...shop.certificate, issuer, propagationDelay: '1s' }];
  const { serve } = await setUp(plane, 'ordering', { more: { certificates, csrApprovals: [] } });
  await serve();
  const requests = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
  const { metadata } = await eventually('there is a request', async () =>
    (await admin.get(requests)).items.find(({ spec }: Json) => spec.username === 'ordering'),
  );

  await admin.merge(`${requests}/${metadata.name}/approval`, {
    status: { conditions: [{ type: 'Approved', status: 'True' }] },
  });

  await eventually('the leaf is stored', async () =>
    trusts(plane.ca.cert, (await shop.stored()).cert),
  );
});

/** Makes a request once the first reconcile is over, so that only the watch can tell of it. */
async function askWhileWatched(on: ControlPlane, version: string) {
  const { ask, decision, serve } = await setUp(on, 'watched', { version });
  await ask('watched-early');
  const { logs } = await serve();
  const handled = (csr: string) =>
    eventually(`${csr} is handled`, () => logs.find(({ name }) => name === csr));
  await handled('watched-early');
  await ask('watched-late');
  await handled('watched-late');
  return decision('watched-late');
}

test('a watch has a new request approved', async () => {
  expect(await askWhileWatched(plane, 'v1')).toBe('Approved');
});

test('a watch has a new request approved where only v1beta1 is served', async () => {
  const old = await startControlPlane(await oldControlPlaneBinaries());
  onTestFinished(old.stop);
  expect(await askWhileWatched(old, 'v1beta1')).toBe('Approved');
});

test.for([true, false])(
  'clusters names the right that renewal lacks (token: %s)',
  async (token) => {
    const { access, grant } = await confinedUser(plane, `renewed-${token}`, { token });
    const clusters = [{ kubeconfig: './kubeconfig', renew: { approve: true } }];
    const cli = await createOperator(
      plane.folder,
      { main: access },
      { clusters, csrApprovals: [] },
    );
    const { result } = await cli.run('clusters');
    expect(result?.message).toContain(
      token ? 'cannot create serviceaccounts/token' : 'cannot approve signers',
    );

    await grant(cli.folder);

    expect((await cli.succeed('clusters')).result).toMatchObject({ reason: 'Ready' });
  },
);
