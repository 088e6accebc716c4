// Whether a caller calls at all, and whether its call can arrive.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { runCli } from '../../support/cli.js';
import { encode } from '../../support/cluster/client.js';
import { createEstate } from '../../support/discovery.js';
import { eventually } from '../../support/eventually.js';
import { certificatesIn, fingerprints, makeLeaf } from '../../support/pki.js';
import { useCluster } from '../../support/scenario.js';
import { tlsData } from '../../support/webhook/product-shapes.js';
import { RIGHTS, scanner } from '../../support/webhook/scan.js';
import { aggregatedGroup, crdManifest, CRDS, targetFor } from '../../support/webhook/targets.js';
import { allSay, stage, verdictIn } from '../../support/webhook/verdicts.js';

const { plane, admin, test } = await useCluster();
const owner = await scanner(plane, { main: plane.product });

test.concurrent(
  'a Service that is deleted while its webhook stays is Broken',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    await shop.cli.succeed('reconcile');
    await admin.delete(`${shop.base}/services/hook`);
    expect(await shop.verdicts()).toEqual(allSay('Broken ServiceMissing', 'fail'));
  },
);

test.concurrent.for(['without targets', 'under targets'])(
  'a listed webhook that points at the wrong Service is Broken, %s',
  async (how, { onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    if (how === 'under targets')
      await shop.cli.configure({
        certificates: [
          { ...shop.certificate, targets: [`validatingwebhookconfiguration/${shop.namespace}`] },
        ],
      });
    await shop.set('clientConfig/service/name', 'hoook');
    expect(await shop.verdicts(`${shop.namespace}/hoook`)).toEqual(
      allSay('Broken ServiceMissing', 'fail'),
    );
  },
);

test.concurrent(
  'a listed webhook whose namespace is gone is Broken, and without a webhook that is said',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    await shop.cli.configure({
      certificates: [{ name: 'shop', secret: 'gone/tls', service: 'gone/hook' }],
    });
    const { stdout } = await runCli(['status'], shop.cli);
    expect(stdout).toMatch(/shop +Skipped +NamespaceMissing/);

    await shop.set('clientConfig/service/namespace', 'gone');
    expect(await shop.cli.run('reconcile')).toMatchObject({
      code: 1,
      result: { state: 'Broken', reason: 'ServiceMissing' },
    });
  },
);

test.concurrent(
  'a webhook with no rules and no caBundle is no fault',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished, { settings: { mode: 'monitor' } });
    await shop.set('rules', []);
    await shop.setBundle('');
    expect(await shop.verdicts()).toEqual(allSay('Skipped NotCalled', 'not called'));
  },
);

test.concurrent(
  "a webhook that calls the API server itself has its APIService's verdict",
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    const api = targetFor(
      'apiservice',
      { namespace: shop.namespace, name: 'hook', port: 443 },
      encode(shop.ca.cert),
    );
    await admin.create(api.collection, api.manifest);
    onTestFinished(async () => void (await admin.send('DELETE', api.path)));
    await eventually('the API is served', () =>
      admin.get(`/apis/${aggregatedGroup(shop.namespace)}/v1/prices`),
    );
    const path = `/apis/${aggregatedGroup(shop.namespace)}/v1/reviews`;
    await shop.set('clientConfig', { service: { namespace: 'default', name: 'kubernetes', path } });

    const verdict = async () => verdictIn(await owner.json(), 'default/kubernetes');
    expect(await verdict()).toBe('Healthy Valid');
    await shop.start('web-0', await shop.issue({ days: [-9, -1] }));
    expect(await verdict()).toMatch(/^Broken/);
    await admin.delete(api.path);
    expect(await verdict()).toBe('Broken Unavailable');
  },
);

async function crd(group: string, versions: string[], namespace: string) {
  const clientConfig = { service: { namespace, name: 'webhook-service', path: '/convert' } };
  const conversion = {
    strategy: 'Webhook',
    webhook: { conversionReviewVersions: ['v1'], clientConfig },
  };
  await admin.create(CRDS, crdManifest(group, 'Widget', versions, conversion));
  return {
    verdict: async () => verdictIn(await owner.json(), `${namespace}/webhook-service`),
    create: (version: string) =>
      admin.create(`/apis/${group}/${version}/widgets`, {
        apiVersion: `${group}/${version}`,
        kind: 'Widget',
        metadata: { generateName: 'w-' },
      }),
  };
}

test.concurrent('a CRD with one version converts nothing, and is no fault', async () => {
  const { verdict, create } = await crd('single.example.com', ['v1'], 'single');
  await eventually('an object can be made', () => create('v1'));
  expect(await verdict()).toBe('Skipped NotCalled');
});

test.concurrent(
  'a CRD whose Service is missing is a leftover only while nothing uses it',
  async ({ onTestFinished }) => {
    const { verdict, create } = await crd('placeholder.example.com', ['v1', 'v2'], 'system');
    await eventually('it is a leftover', async () => (await verdict()) === 'Skipped NotInstalled');
    const reader = await scanner(plane, {
      main: await plane.limitedUser('reader', [...RIGHTS.callers, ...RIGHTS.services]),
    });
    expect((await reader.json()).of('system/webhook-service')).toMatchObject({
      state: 'Unknown',
      message: expect.stringContaining('permission to list widgets.placeholder.example.com'),
    });

    const operator = await stage(plane, onTestFinished);
    await operator.set('rules/0/apiGroups', ['placeholder.example.com']);
    expect(await verdict()).toBe('Broken ServiceMissing');
    await expect(create('v2')).rejects.toThrow(/conversion webhook/);

    await operator.set('rules/0/apiGroups', ['']);
    await create('v1');
    expect(await verdict()).toBe('Broken ServiceMissing');
  },
);

test.concurrent(
  'the first end on the way to the CA is the one date of every command',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished, {
      ca: { days: [-1, 200] },
      settings: { mode: 'monitor' },
    });
    const end = new Date(certificatesIn(shop.ca.cert)[0]!.validTo)
      .toISOString()
      .replace('.000', '');
    for (const days of [0, 201]) {
      for (const { cli } of [shop, shop.monitor]) {
        cli.advance(days * 86_400_000);
        for (const command of ['scan', 'status']) {
          const { results } = await cli.run(command);
          expect(results.find(({ name }) => ['shop', shop.id].includes(name))).toMatchObject({
            notAfter: end,
            reason: days ? 'CAExpired' : 'Valid',
          });
        }
      }
    }
  },
);

test.concurrent.for([
  { flaw: 'a SHA-1 signature', cause: 'signed with SHA-1' },
  { flaw: 'a signer that is no CA', cause: 'which is no CA' },
])('$flaw is named as the cause', async ({ flaw, cause }, { onTestFinished }) => {
  const shop = await stage(plane, onTestFinished, { settings: { mode: 'monitor' } });
  const signer = flaw.includes('SHA-1')
    ? shop.ca
    : await makeLeaf(undefined, { subject: 'CN=signer' });
  const leaf = await makeLeaf(signer, {
    names: [shop.host],
    hash: flaw.includes('SHA-1') ? 'SHA-1' : 'SHA-256',
  });
  await shop.setSecret({ ...tlsData(leaf), 'ca.crt': signer.cert });
  await shop.setBundle(signer.cert);
  await shop.start('web-0');
  expect(await shop.verdicts()).toEqual(allSay('Broken', 'fail'));
  for (const { results } of [await shop.cli.run('status'), await shop.monitor.cli.run('scan')]) {
    const { message } = results.find(({ name }) => ['shop', shop.id].includes(name))!;
    expect([message.includes(cause), /no CA in the|any CA in the/.test(message)], message).toEqual([
      true,
      false,
    ]);
  }
});

test.concurrent(
  'the renewal of a new leaf of ten minutes is not overdue',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished, { settings: { duration: '10m' } });
    await shop.cli.succeed('rotate shop');
    await shop.start('web-0');
    expect((await owner.json()).of(shop.id)).toMatchObject({
      state: 'Healthy',
      renewal: { status: 'automatic' },
    });
  },
);

test.concurrent(
  'scan names a webhook that fails closed on what it and the cluster need',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    const hazards = async () => (await owner.json()).of(shop.id).hazards;
    expect(await hazards()).toEqual([]);
    await shop.set('rules/0/resources', ['pods', 'secrets']);
    expect(await hazards()).toEqual([
      expect.stringContaining('its own pods'),
      expect.stringContaining('its own Secret'),
    ]);
    expect((await owner.run([])).stdout).toMatch(/Healthy .* 2 hazards/);
    expect((await owner.run(['-o', 'wide'])).stdout).toMatch(
      /Hazard: +\S+ fails closed on its own pods/,
    );
    await shop.set('failurePolicy', 'Ignore');
    expect(await hazards()).toEqual([]);
  },
);

test.concurrent(
  'verify is Unknown for a fingerprint of which there is no trace, and takes a file',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    const verify = async (ca: string) => {
      const { code, results } = await shop.cli.run(`verify --absent-ca ${ca}`);
      return `${code} ${verdictIn({ results }, 'main')}`;
    };
    await writeFile(join(shop.cli.folder, 'ca.pem'), shop.ca.cert);
    const [fingerprint] = fingerprints(shop.ca.cert);
    expect(await verify('ca.pem')).toBe('1 Broken CAPresent');
    expect(await verify('0'.repeat(64))).toBe('0 Unknown CAUnknown');

    await shop.cli.succeed('rotate shop --ca');
    await shop.cli.settle();
    await shop.start('web-0');
    await shop.cli.succeed('retire shop');
    expect([await verify('ca.pem'), await verify(fingerprint!)]).toEqual([
      '0 Healthy CAAbsent',
      '0 Healthy CAAbsent',
    ]);
    expect(await shop.cli.attempt('verify --absent-ca certrotor.yaml')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('holds no certificate'),
    });
  },
);

test.concurrent('a namespaceSelector that matches nothing is said', async ({ onTestFinished }) => {
  const { cli } = await createEstate(plane, onTestFinished, {
    namespaceSelector: 'estate=mistyped',
  });
  expect((await runCli(['status'], cli)).stdout).toMatch(/discovery +Skipped +NothingMatches/);
});
