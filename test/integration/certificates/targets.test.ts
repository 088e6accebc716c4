import { expect } from 'vitest';
import { decode, encode } from '../../support/cluster/client.js';
import { eventually } from '../../support/eventually.js';
import { trusts } from '../../support/pki.js';
import { expectNewPodToWork, useCluster } from '../../support/scenario.js';
import { crdManifest, CRDS, webhookEntry } from '../../support/webhook/targets.js';

const { admin, test } = await useCluster();

test.concurrent(
  'webhooks, CRD conversion and APIServices are found by their service',
  async ({ scenario }) => {
    const { shop, cli, writesDuring } = await scenario({
      targets: ['validating', 'mutating', 'crd', 'apiservice'],
      leaf: { days: [-10, -1] },
    });
    await expect(shop.calls.conversion()).rejects.toThrow(/certificate has expired/);
    await expect(shop.calls.aggregation()).rejects.toThrow();

    await cli.repair();

    await expectNewPodToWork(shop);
    expect((await cli.succeed('reconcile')).result?.state).toBe('Healthy');
    expect(await writesDuring(() => cli.succeed('reconcile'))).toEqual([]);
  },
);

test.concurrent(
  'a listed URL webhook is injected, and the entry beside it is not',
  async ({ scenario }) => {
    const { shop, cli, configure } = await scenario({ secret: 'empty', targets: ['validating'] });
    const { path } = shop.target('validating');
    const url = `https://127.0.0.1:${shop.pod.port}/validating`;
    const other = webhookEntry('other.example.com', 'elsewhere', {
      url,
      caBundle: encode('theirs'),
    });
    await admin.merge(path, {
      webhooks: [other, webhookEntry('url.example.com', shop.namespace, { url })],
    });
    await configure({
      ipAddresses: ['127.0.0.1'],
      targets: [`validatingwebhookconfiguration/${shop.namespace}/url.example.com`],
    });

    await cli.succeed('reconcile');

    await expectNewPodToWork(shop);
    expect(await shop.bundle('validating')).toBe('theirs');
  },
);

test.concurrent('a listed Gatekeeper Provider is injected', async ({ scenario }) => {
  const group = 'externaldata.gatekeeper.sh';
  const providers = `/apis/${group}/v1beta1/providers`;
  const { shop, cli } = await scenario({
    secret: 'empty',
    targets: [],
    settings: { targets: ['provider/scanner'] },
  });
  const spec = { url: `https://${shop.dnsName}:${shop.pod.port}/scan`, timeout: 3 };
  await admin.create(CRDS, crdManifest(group, 'Provider', ['v1beta1', 'v1alpha1']));
  await eventually('Providers are served', () =>
    admin.create(providers, {
      apiVersion: `${group}/v1beta1`,
      kind: 'Provider',
      metadata: { name: 'scanner' },
      spec,
    }),
  );

  await cli.succeed('reconcile');

  const { caBundle, ...rest } = (await admin.get(`${providers}/scanner`)).spec;
  expect(trusts(decode(caBundle), (await shop.stored()).cert)).toBe(true);
  expect(rest).toEqual(spec);
});

test.concurrent(
  "another controller's selectors and another service's entry are kept",
  async ({ scenario }) => {
    const { shop, cli, writesDuring } = await scenario({
      secret: 'empty',
      targets: ['validating'],
    });
    const { path } = shop.target('validating');
    const select = (team: string) =>
      admin.patch(path, [
        { op: 'add', path: '/webhooks/0/objectSelector', value: { matchLabels: { team } } },
      ]);
    const service = { namespace: shop.namespace, name: 'other' };
    await admin.patch(path, [
      {
        op: 'add',
        path: '/webhooks/-',
        value: webhookEntry('other.example.com', 'elsewhere', { service }),
      },
    ]);
    const { webhooks } = await select('a');

    await cli.succeed('reconcile');

    const caBundle = await shop.bundle('validating');
    expect(trusts(caBundle, (await shop.stored()).cert)).toBe(true);
    webhooks[0].clientConfig.caBundle = encode(caBundle);
    expect((await admin.get(path)).webhooks).toEqual(webhooks);
    await select('b');
    expect(await writesDuring(() => cli.succeed('reconcile'))).toEqual([]);
  },
);

test.concurrent(
  'a GitOps tool can still remove an injected entry by server-side apply',
  async ({ scenario }) => {
    const { shop, cli } = await scenario({ secret: 'empty', targets: [] });
    const { path, manifest } = shop.target('validating');
    const [entry] = manifest.webhooks;
    const apply = (...webhooks: object[]) =>
      admin.apply(path, 'gitops', {
        ...manifest,
        apiVersion: 'admissionregistration.k8s.io/v1',
        kind: 'ValidatingWebhookConfiguration',
        webhooks,
      });
    await apply(entry, { ...entry, name: 'doomed.example.com' });
    await cli.succeed('reconcile');
    expect((await admin.get(path)).webhooks[1].clientConfig.caBundle).toBeDefined();

    expect((await apply(entry)).webhooks).toHaveLength(1);
    expect(trusts(await shop.bundle('validating'), (await shop.stored()).cert)).toBe(true);
  },
);

test.concurrent(
  'an APIService that skips verification and a CRD without conversion are reported and passed over',
  async ({ scenario }) => {
    const { shop, cli, configure } = await scenario({ targets: ['validating', 'apiservice'] });
    const { path, manifest } = shop.target('apiservice');
    await admin.merge(path, { spec: { caBundle: null, insecureSkipTLSVerify: true } });
    const crd = (await admin.create(CRDS, crdManifest('plain.example.com', 'Gadget', ['v1'])))
      .metadata.name;
    await configure({
      targets: [
        `apiservice/${manifest.metadata.name}`,
        `crd/${crd}`,
        `validatingwebhookconfiguration/${shop.namespace}`,
      ],
    });

    await cli.succeed('rotate shop --ca');
    await cli.settle();

    const { result } = await cli.succeed('status');
    expect(result?.message).toContain('insecureSkipTLSVerify');
    expect(result?.message).toContain(crd);
    expect((await shop.stored()).cert).not.toBe(shop.original.leaf.cert);
    await expectNewPodToWork(shop);
  },
);

test.concurrent(
  'a target that cannot be written holds back the switch until it can',
  async ({ scenario, proxy }) => {
    let locked = true;
    const access = await proxy({
      before: ({ mutates, path }) =>
        locked && mutates && path.includes('/mutating') ? 403 : undefined,
    });
    const { shop, cli } = await scenario({ access });

    await cli.run('rotate shop --ca');
    cli.advance();
    expect((await cli.run('reconcile')).result?.reason).toBe('TargetUnwritable');
    expect((await shop.stored()).cert).toBe(shop.original.leaf.cert);

    locked = false;
    await cli.settle();
    expect((await shop.stored()).cert).not.toBe(shop.original.leaf.cert);
    await expectNewPodToWork(shop);
  },
);

test.concurrent(
  'an unlisted entry for the same service holds back the switch',
  async ({ scenario }) => {
    const { shop, cli, configure } = await scenario();
    await configure({ targets: [`validatingwebhookconfiguration/${shop.namespace}`] });

    await cli.run('rotate shop --ca');
    cli.advance();

    expect((await cli.run('reconcile')).result?.reason).toBe('UnlistedTarget');
    expect((await shop.stored()).cert).toBe(shop.original.leaf.cert);
    expect(await shop.bundle('mutating')).toBe(shop.original.ca.cert);
  },
);
