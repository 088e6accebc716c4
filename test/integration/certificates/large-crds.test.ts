import { expect } from 'vitest';
import { decode, encode, type Json } from '../../support/cluster/client.js';
import { trusts } from '../../support/pki.js';
import { trustedEverywhere, useCluster } from '../../support/scenario.js';

const { plane, admin, test } = await useCluster();
const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';

function definition(plural: string, clientConfig?: object) {
  const schema = { openAPIV3Schema: { type: 'object' } };
  return {
    metadata: { name: `${plural}.many.example.com` },
    spec: {
      group: 'many.example.com',
      scope: 'Cluster',
      names: { plural, kind: `Kind${plural}` },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
      ...(clientConfig && {
        conversion: {
          strategy: 'Webhook',
          webhook: { conversionReviewVersions: ['v1'], clientConfig },
        },
      }),
    },
  };
}

test('a steady run from a cold process downloads no CRD, and still sees one change', async ({
  scenario,
}) => {
  const { shop, cli, user, writesDuring } = await scenario();
  const caBundle = encode(shop.original.ca.cert);
  const calling = (name: string) => ({ service: { namespace: shop.namespace, name }, caBundle });
  for (const index of [1, 2, 3, 4]) {
    await admin.create(CRDS, definition(`plain${index}`));
    await admin.create(CRDS, definition(`theirs${index}`, calling('other')));
    await admin.create(CRDS, definition(`ours${index}`, calling('webhook')));
  }
  const downloads = async () =>
    (await plane.requests(user))
      .filter(({ verb, uri }) => verb === 'get' && uri.startsWith(CRDS))
      .map(({ uri }) => uri);

  await cli.succeed('rotate shop --ca');
  await cli.settle();
  const before = await downloads();
  expect(before.join()).toContain('theirs');
  expect(before.join()).not.toContain('plain');
  expect(await writesDuring(() => cli.succeed('reconcile'))).toEqual([]);
  expect(await downloads()).toEqual(before);

  const changed = `${CRDS}/theirs1.many.example.com`;
  await admin.merge(changed, {
    spec: { conversion: { webhook: { clientConfig: calling('webhook') } } },
  });
  await cli.succeed('reconcile');
  const { clientConfig } = (await admin.get(changed)).spec.conversion.webhook;
  expect(trusts(decode(clientConfig.caBundle), (await shop.stored()).cert)).toBe(true);
  expect(await trustedEverywhere(shop, (await shop.stored()).cert)).toBe(true);
});

test('a false entry in the cache does not keep a new CA from a CRD', async ({ scenario }) => {
  const { shop, cli } = await scenario();
  const caBundle = encode(shop.original.ca.cert);
  const calling = (name: string) => ({ service: { namespace: shop.namespace, name }, caBundle });
  for (const index of [1, 2, 3])
    await admin.create(CRDS, definition(`others${index}`, calling('other')));
  await admin.create(CRDS, definition('hiddens', calling('webhook')));
  await cli.succeed('reconcile');
  const record = `${shop.secretPath}-certrotor`;
  const groups: Json[] = JSON.parse(decode((await admin.get(record)).data['crds.json']));
  const { clients } = groups.find(({ clients }) => clients[0]?.service.name === 'other');
  const forged = [{ clients, generations: groups.flatMap(({ generations }) => generations) }];
  await admin.merge(record, { data: { 'crds.json': encode(JSON.stringify(forged)) } });
  const before = await shop.stored();

  await cli.succeed('rotate shop --ca');
  for (let run = 0; (await shop.stored()).cert === before.cert; run++) {
    expect(run).toBeLessThan(3);
    cli.advance();
    await cli.succeed('reconcile');
  }

  const { conversion } = (await admin.get(`${CRDS}/hiddens.many.example.com`)).spec;
  const bundle = decode(conversion.webhook.clientConfig.caBundle);
  expect(trusts(bundle, (await shop.stored()).cert)).toBe(true);
});

test('a cached CRD that cannot be downloaded holds the switch to a new CA', async ({
  scenario,
  proxy,
}) => {
  let isFailing = false;
  const access = await proxy({
    before: ({ path }) => (isFailing && path.startsWith(`${CRDS}/distant1.`) ? 500 : undefined),
  });
  const { shop, cli } = await scenario({ access });
  const service = { namespace: shop.namespace, name: 'other' };
  const caBundle = encode(shop.original.ca.cert);
  for (const index of [1, 2, 3])
    await admin.create(CRDS, definition(`distant${index}`, { service, caBundle }));
  await cli.succeed('rotate shop --ca');
  const { cert } = await shop.stored();
  cli.advance();

  isFailing = true;
  const { result } = await cli.run('reconcile');
  expect((await shop.stored()).cert).toBe(cert);
  expect(result?.message).toContain('is held back: injected fault');

  isFailing = false;
  await cli.settle();
  expect((await shop.stored()).cert).not.toBe(cert);
});
