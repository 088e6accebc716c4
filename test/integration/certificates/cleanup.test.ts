import { join } from 'node:path';
import { expect } from 'vitest';
import { cleanupPermissions } from '../../../lib/certificates/permissions.js';
import { loadConfig } from '../../../lib/config/load.js';
import { rbacManifests } from '../../../lib/manifests/rbac.js';
import { encode } from '../../support/cluster/client.js';
import { applyManifest, isAllowed } from '../../support/cluster/rbac.js';
import { eventually } from '../../support/eventually.js';
import { createOperator, type Operator } from '../../support/operator.js';
import { type ScenarioOptions, useSharedCluster } from '../../support/scenario.js';
import type { Install } from '../../support/webhook/install.js';

const { plane, admin, test } = await useSharedCluster();

type Make = (options: ScenarioOptions) => Promise<{ shop: Install; cli: Operator }>;

/** A working webhook, and a second operator who has only the rights of `cleanupPermissions`. */
async function installed(scenario: Make, options: ScenarioOptions = { secret: 'absent' }) {
  const { shop, cli: manager } = await scenario({ targets: ['validating'], ...options });
  await manager.settle();
  await shop.pod.restart();
  await shop.untilWorking();

  const name = `${shop.namespace}-cleanup`;
  const main = await plane.certificateUser(name, 'confined');
  const cli = await createOperator(plane.folder, { main }, { certificates: [shop.certificate] });
  const { certificates } = await loadConfig(join(cli.folder, 'certrotor.yaml'));
  const permissions = certificates.flatMap(cleanupPermissions);
  for (const manifest of rbacManifests(name, [{ kind: 'User', name }], permissions))
    await applyManifest(admin, manifest);
  for (const each of permissions)
    await eventually('the roles are in force', () => isAllowed(admin, name, each));

  const namespace = `/api/v1/namespaces/${shop.namespace}`;
  const exists = async (path: string) => (await admin.send('GET', path)).status === 200;
  return {
    shop,
    cli,
    manager,
    removeService: () => admin.delete(`${namespace}/services/webhook`),
    left: async () => ({
      secret: await exists(shop.secretPath),
      record: await exists(shop.recordPath),
    }),
  };
}

test.concurrent('both Secrets go once the webhook has, and only once', async ({ scenario }) => {
  const { shop, cli, left } = await installed(scenario);
  await admin.delete(shop.target('validating').path);

  expect((await cli.succeed('cleanup shop')).result?.actions).toHaveLength(2);
  expect(await left()).toEqual({ secret: false, record: false });
  expect((await cli.succeed('cleanup shop')).result).toMatchObject({
    reason: 'CleanedUp',
    actions: [],
  });
});

test.concurrent('a webhook in service loses nothing', async ({ scenario }) => {
  const { shop, cli, left } = await installed(scenario);

  expect(await cli.run('cleanup shop')).toMatchObject({
    code: 1,
    result: { reason: 'StillInService' },
  });
  expect(await left()).toEqual({ secret: true, record: true });
  await shop.untilWorking();
});

test.concurrent('targets that outlive their Service keep their caBundle', async ({ scenario }) => {
  const { shop, cli, left, removeService } = await installed(scenario, {
    secret: 'absent',
    targets: ['validating', 'crd'],
  });
  const bundles = await shop.bundles();
  await removeService();

  await cli.succeed('cleanup shop');

  expect(await left()).toEqual({ secret: false, record: false });
  expect(await shop.bundles()).toEqual(bundles);
});

test.concurrent("someone else's Secret is left as it is", async ({ scenario }) => {
  const { shop, cli, left, removeService } = await installed(scenario, { secret: 'empty' });
  await removeService();
  const before = await admin.get(shop.secretPath);

  expect((await cli.succeed('cleanup shop')).result?.message).toContain('did not create it');
  expect(await admin.get(shop.secretPath)).toEqual(before);
  expect(await left()).toEqual({ secret: true, record: false });
});

test.concurrent("our Secret stays once it holds someone else's data", async ({ scenario }) => {
  const { shop, cli, left, removeService } = await installed(scenario);
  await removeService();
  await admin.merge(shop.secretPath, { data: { password: encode('theirs') } });

  await cli.succeed('cleanup shop');

  expect(await left()).toEqual({ secret: true, record: false });
});

test.concurrent('a paused certificate is skipped', async ({ scenario }) => {
  const { shop, cli, left, removeService } = await installed(scenario);
  await removeService();
  await admin.merge(shop.secretPath, { metadata: { annotations: { 'certrotor/paused': 'true' } } });

  expect((await cli.succeed('cleanup shop')).result?.reason).toBe('Paused');
  expect(await left()).toEqual({ secret: true, record: true });
});

test.concurrent('the rights to reconcile do not allow it', async ({ scenario }) => {
  const { manager, left, removeService } = await installed(scenario);
  await removeService();

  const { code, result } = await manager.run('cleanup shop');

  expect(code).toBe(1);
  expect(result?.message).toContain('\n  certrotor enroll main');
  expect(await left()).toEqual({ secret: true, record: true });
});

test.concurrent(
  'a pause that lands just before the deletion holds',
  async ({ scenario, proxy }) => {
    const { shop, left, removeService } = await installed(scenario);
    await removeService();
    const paused = { metadata: { annotations: { 'certrotor/paused': 'true' } } };
    const main = await proxy({
      async before({ method }) {
        if (method === 'DELETE') await admin.merge(shop.secretPath, paused);
        return undefined;
      },
    });
    const cli = await createOperator(plane.folder, { main }, { certificates: [shop.certificate] });

    expect((await cli.succeed('cleanup shop')).result?.reason).toBe('Paused');
    expect(await left()).toEqual({ secret: true, record: true });
  },
);
