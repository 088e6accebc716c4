import { X509Certificate } from 'node:crypto';
import { expect } from 'vitest';
import { decode, encode } from '../../support/cluster/client.js';
import { eventually } from '../../support/eventually.js';
import { createOperator } from '../../support/operator.js';
import { DAY, fingerprints, makeCa, makeLeaf } from '../../support/pki.js';
import { holdInHub, HUB, reconcilePastEveryWait } from '../../support/runs.js';
import { type Scenario, useSharedCluster } from '../../support/scenario.js';
import { RECONCILE, startServe } from '../../support/serve.js';
import { addService, admissionChecks } from '../../support/webhook/callers.js';

const { plane, admin, test } = await useSharedCluster();
const { expectAdmitted, expectOldAndNewPodAdmitted } = admissionChecks(admin);

const DUE = { days: [-300, 10] } as const;

/** Planning, reconciling and rotating give one of these reasons, and leave all as it was. */
async function expectLeftAlone({ shop, cli, observe }: Scenario, reason: RegExp, named = '') {
  const { outcome: outcomes, written } = await observe(async () => {
    const early = [await cli.run('plan'), await cli.run('reconcile')];
    cli.advance();
    return [...early, await cli.run('reconcile'), await cli.run('rotate shop')];
  });

  await expectOldAndNewPodAdmitted(shop);
  expect(written).toEqual([]);
  for (const { result } of outcomes) {
    expect(result).toMatchObject({ state: 'Broken', reason: expect.stringMatching(reason) });
    expect(result?.message).toContain(named);
  }
  expect(outcomes.slice(1).map(({ code }) => code)).toEqual([1, 1, 1]);
}

test.concurrent.for([
  ['name', 'plain', 'NAMESPACE/gatekeper'],
  ['name', 'cert-controller', 'NAMESPACE/gatekeper'],
  ['namespace', 'plain', 'default/gatekeeper'],
] as const)(
  'a wrong Service %s writes nothing to a %s Secret, and the Service that uses it is named',
  async ([, layout, typo], { scenario }) => {
    const given = await scenario({ layout, service: 'gatekeeper' });
    await given.configure({ service: typo.replace('NAMESPACE', given.shop.namespace) });

    await expectLeftAlone(given, /^WrongService$/, 'gatekeeper');
  },
);

test.concurrent("naming another product's Service harms neither product", async ({ scenario }) => {
  const [given, other] = await Promise.all([scenario({ service: 'gatekeeper' }), scenario()]);
  await given.configure({ service: other.shop.certificate.service });

  await expectLeftAlone(given, /^WrongService$/, 'gatekeeper');
  await expectOldAndNewPodAdmitted(other.shop);
});

test.concurrent(
  'the pair that an upgrade ships for a renamed Service is kept, and the new name is given',
  async ({ scenario }) => {
    const given = await scenario({ secret: 'empty', targets: ['validating'] });
    const { shop, cli } = given;
    await cli.succeed('reconcile');

    const shipped = await shop.render({ leaf: { names: [`renamed.${shop.namespace}.svc`] } });
    await addService(plane, shop, 'renamed');
    await admin.delete(shop.servicePath);
    await shop.writePair(shipped);
    await admin.patch(shop.target('validating').path, [
      { op: 'add', path: '/webhooks/0/clientConfig/service/name', value: 'renamed' },
      { op: 'add', path: '/webhooks/0/clientConfig/caBundle', value: encode(shipped.ca.cert) },
    ]);
    await shop.pod.restart();
    await expectAdmitted(shop);

    await expectLeftAlone(given, /^WrongService$/, 'renamed');
  },
);

test.concurrent("an Ingress's Secret is not taken for the webhook's", async ({ scenario }) => {
  const given = await scenario();
  const { namespace } = given.shop;
  const { cert, key } = await makeLeaf(await makeCa(), { names: ['www.example.com'] });
  await admin.create(`/api/v1/namespaces/${namespace}/secrets`, {
    metadata: { name: 'ingress' },
    type: 'kubernetes.io/tls',
    stringData: { 'tls.crt': cert, 'tls.key': key },
  });
  await given.configure({ secret: `${namespace}/ingress` });

  await expectLeftAlone(given, /^WrongSecret$/);
});

test.concurrent.for([
  ['its keys named', 'ca-cert.pem', 'ca-key.pem', true, /^SecretHoldsCA$/],
  ['no keys named', 'ca-cert.pem', 'ca-key.pem', false, /^(SecretHoldsCA|WrongKeys)$/],
  ['the usual keys', 'tls.crt', 'tls.key', false, /^SecretHoldsCA$/],
] as const)(
  "a mesh's intermediate CA that has the Service's name is never written, with %s",
  async ([, cert, key, named, reason], { scenario }) => {
    const given = await scenario({ service: 'istiod', ca: { days: [-3000, 3650] } });
    const { shop } = given;
    const root = shop.original.ca;
    const mesh = await makeCa(
      { subject: 'O=Istio, CN=Intermediate CA', names: [shop.dnsName], days: [-2500, 1150] },
      root,
    );
    await admin.create(`/api/v1/namespaces/${shop.namespace}/secrets`, {
      metadata: { name: 'cacerts' },
      stringData: {
        [cert]: mesh.cert,
        [key]: mesh.key,
        'root-cert.pem': root.cert,
        'cert-chain.pem': mesh.cert + root.cert,
      },
    });
    // istiod signs a leaf for itself, which is in no Secret that certrotor knows of.
    const leaf = await makeLeaf(mesh, { names: [shop.dnsName] });
    await shop.writePair({ ca: root, leaf: { ...leaf, cert: leaf.cert + mesh.cert } });
    await shop.pod.restart();
    await given.configure({
      secret: `${shop.namespace}/cacerts`,
      ...(named && { keys: { cert, key } }),
    });

    await expectLeftAlone(given, reason);
  },
);

test.concurrent.for([
  ['swap the certificate and the CA', { cert: 'ca.crt', ca: 'tls.crt' }],
  ['swap the certificate and its key', { cert: 'tls.key', key: 'tls.crt' }],
  ['miss the pair', { cert: 'server.crt', key: 'server.key' }],
] as const)('keys that %s write nothing', async ([, keys], { scenario }) => {
  await expectLeftAlone(await scenario({ leaf: DUE, settings: { keys } }), /^WrongKeys$/);
});

async function selfSign({ shop }: Scenario, isCa: boolean): Promise<string> {
  const options = { ...DUE, names: [shop.dnsName] };
  const pair = await (isCa ? makeCa(options) : makeLeaf(undefined, options));
  await shop.writePair({ ca: pair, leaf: pair });
  await shop.setBundles(pair.cert);
  await shop.pod.restart();
  await expectAdmitted(shop);
  return pair.cert;
}

test.concurrent.for([true, false])(
  'a self-signed certificate with CA:%s that is its own ca.crt is renewed with no failed call',
  async (isCa, { scenario }) => {
    const given = await scenario();
    const { shop, cli } = given;
    const selfSigned = await selfSign(given, isCa);

    await cli.succeed('reconcile');
    await expectOldAndNewPodAdmitted(shop);
    await cli.settle();

    await expectOldAndNewPodAdmitted(shop);
    expect((await shop.stored()).cert).not.toBe(selfSigned);
  },
);

test.concurrent(
  'swapped keys write nothing, though tls.crt and ca.crt are the same certificate',
  async ({ scenario }) => {
    const given = await scenario({ settings: { keys: { cert: 'ca.crt', ca: 'tls.crt' } } });
    await selfSign(given, true);

    await expectLeftAlone(given, /^WrongKeys$/);
  },
);

test.concurrent(
  'the first foreign pair that is replaced stays in the record, through later renewals',
  async ({ scenario }) => {
    const { shop, cli } = await scenario({ leaf: DUE });

    await reconcilePastEveryWait(cli);
    await cli.succeed('rotate shop');

    await expectOldAndNewPodAdmitted(shop);
    const { data } = await admin.get(shop.recordPath);
    const { cert, key } = shop.original.leaf;
    expect(fingerprints(decode(data['replaced.crt']))).toEqual(fingerprints(cert));
    expect(decode(data['replaced.key']) === key, 'the key is kept').toBe(true);
  },
);

const confinedTo = (name: string) => ({ ca: { nameConstraints: true }, dnsNames: [name] });
const organisation = async () => ({ issuer: await holdInHub(admin, await makeCa()) });
const DISAGREEMENTS = {
  algorithm: async () => [{ algorithm: 'ecdsa-p256' }, { algorithm: 'ecdsa-p384' }],
  issuer: async () => [await organisation(), await organisation()],
  names: async () => [confinedTo('a.example.com'), confinedTo('b.example.com')],
};

test.concurrent.for(Object.entries(DISAGREEMENTS))(
  'two configurations that disagree about the %s end in a Conflict that lasts',
  async ([, disagreement], { scenario }) => {
    const { shop } = await scenario({ secret: 'empty', targets: ['validating'] });
    const [first, second] = await Promise.all(
      (await disagreement()).map((settings) =>
        createOperator(
          plane.folder,
          { main: plane.product },
          { hub: HUB, certificates: [{ ...shop.certificate, ...settings }] },
        ),
      ),
    );
    const advance = (time?: number) => [first, second].forEach((cli) => cli.advance(time));
    const objects = () =>
      Promise.all([shop.secretPath, shop.target('validating').path].map(admin.get));
    const versions = async () => (await objects()).map(({ metadata }) => metadata.resourceVersion);
    await first.succeed('reconcile');
    await shop.pod.restart();

    const leaves = new Set([(await shop.stored()).cert]);
    for (const cli of [second, first, second, first, second]) {
      if ((await cli.run('reconcile')).result?.state === 'Rotating') {
        advance();
        await cli.run('reconcile');
      }
      await expectOldAndNewPodAdmitted(shop);
      leaves.add((await shop.stored()).cert);
    }

    expect(leaves.size - 1, 'replacements').toBeLessThanOrEqual(3);
    const before = await versions();
    advance(DAY / 4);
    const later = [await first.run('reconcile'), await second.run('reconcile')];
    expect(later.find(({ result }) => result?.reason === 'Conflict')).toMatchObject({
      code: 1,
      result: { state: 'Broken', actions: [] },
    });
    expect(await versions()).toEqual(before);
  },
);

test.concurrent.for(Object.entries(DISAGREEMENTS))(
  'a server that is being replaced does not undo the %s of its successor',
  async ([, disagreement], { scenario }) => {
    const { shop } = await scenario({ secret: 'empty', targets: ['validating'], lag: 0 });
    const [earlier, later] = await Promise.all(
      (await disagreement()).map((settings) =>
        createOperator(
          plane.folder,
          { main: plane.product },
          {
            hub: HUB,
            schedule: 'off',
            certificates: [{ ...shop.certificate, ...settings, propagationDelay: '0s' }],
          },
        ),
      ),
    );
    await earlier.run('reconcile');
    const first = (await shop.stored()).cert;
    const leaving = await startServe([], earlier);

    // Its clock is a little ahead.
    later.advance(5000);
    await later.run('reconcile');
    const second = (await shop.stored()).cert;
    expect(second).not.toBe(first);
    expect((await fetch(leaving.url, { method: 'POST', headers: RECONCILE })).status).toBe(204);
    const status = await fetch(`${leaving.url}/status`, {
      headers: { accept: 'application/json' },
    });
    expect((await status.json()).results).toMatchObject([{ state: 'Rotating' }]);
    await leaving.stop();

    expect((await shop.stored()).cert).toBe(second);
    await shop.untilReloaded();
    expect((await later.succeed('reconcile')).result.state).toBe('Healthy');
  },
);

test.concurrent("a server takes its own last write for no other's", async ({ scenario }) => {
  const { shop } = await scenario({ secret: 'empty', targets: ['validating'], lag: 0 });
  const holdNewCa = async (subject: string) =>
    holdInHub(admin, await makeCa({ subject }), shop.namespace);
  const certificate = { ...shop.certificate, propagationDelay: '0s' };
  const certificates = [{ ...certificate, issuer: await holdNewCa('CN=first') }];
  const settings = { hub: HUB, schedule: 'off', certificates };
  const server = await startServe(
    [],
    await createOperator(plane.folder, { main: plane.product }, settings),
  );

  for (const subject of ['CN=second', 'CN=third']) {
    await holdNewCa(subject);
    await eventually(`the leaf is from ${subject}`, async () => {
      await fetch(server.url, { method: 'POST', headers: RECONCILE });
      return new X509Certificate((await shop.stored()).cert).issuer === subject;
    });
  }
  expect(await server.stop()).toBe(0);
});
