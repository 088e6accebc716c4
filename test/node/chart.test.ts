import { expect, test } from 'vitest';
import type { Json } from '../support/cluster/client.js';
import { eventually } from '../support/eventually.js';
import { installChart } from '../support/node/chart.js';
import { deployShop } from '../support/node/shop.js';
import { useNode } from '../support/node/use.js';
import { createHelm } from '../support/programs/helm.js';
import { DUE } from '../support/webhook/product-shapes.js';
import { underTraffic } from '../support/webhook/traffic.js';

const node = await useNode();
const { admin } = node;

test.concurrent(
  'as a service it mends a wiped caBundle, before and after an upgrade, and leaves a working webhook',
  async () => {
    const shop = await deployShop(node, 'watched');
    const server = { enabled: true, watch: true, config: { certificates: [shop.certificate] } };
    const chart = await installChart(node, 'service', { server }, ['--watch']);
    async function wipeAndSeeMended(): Promise<void> {
      await shop.wipeBundles();
      await eventually('the caBundles are back', async () => (await shop.bundles()).every(Boolean));
      await eventually('the webhook admits', () => shop.admit().then(() => true));
    }

    await wipeAndSeeMended();
    await chart.upgrade({ podAnnotations: { upgraded: 'yes' } });
    await wipeAndSeeMended();

    const proxy = `/api/v1/namespaces/service/services/${chart.account}:http/proxy`;
    await eventually('its Service leads to it', () => admin.get(`${proxy}/metrics`));
    expect(await chart.exec('status')).toMatchObject({ code: 0, state: 'Healthy' });
    expect((await underTraffic([shop.admit], chart.uninstall)).failures).toEqual([]);
  },
);

test.concurrent('as a CronJob it renews a leaf that is due', async () => {
  const shop = await deployShop(node, 'scheduled', DUE);
  const server = { config: { certificates: [shop.certificate] } };
  const cronJob = { enabled: true, schedule: '* * * * *' };

  const { failures } = await underTraffic(
    [shop.admit],
    async () => {
      const chart = await installChart(node, 'cron', { server, cronJob });
      const succeeded = async () =>
        (await admin.get('/apis/batch/v1/namespaces/cron/jobs')).items.find(
          ({ status }: Json) => status.succeeded,
        );
      const job = await eventually('a Job has succeeded', succeeded, 240_000);
      expect(await chart.kubectl('logs', `job/${job.metadata.name}`)).toMatch(
        /issue a certificate from CA/,
      );
      await chart.expectNoCrash();
    },
    200,
  );

  expect(await shop.stored()).not.toBe(shop.original.leaf.cert);
  expect(failures).toEqual([]);
});

test.concurrent(
  "as hooks it gives a chart's pods their certificate, keeps it through an upgrade, and removes it",
  async () => {
    const helm = await createHelm(node);
    const base = '/api/v1/namespaces/store';
    const release = (verb: string, values?: object) =>
      helm.run(`${verb} --namespace store --wait`, values);
    // A second pod must not hide that the first crashed.
    const once = { certrotor: { hooks: { backoffLimit: 0 } } };
    const admit = () => admin.create(`${base}/configmaps?dryRun=All`, { metadata: { name: 'a' } });
    const calls = /^apiserver_admission_webhook_request_total\{code="200",name="configmaps\./m;
    const leaf = async () => (await admin.get(`${base}/secrets/shop-tls`)).data['tls.crt'];

    await release('install shop ./example --create-namespace', once);
    await eventually('the webhook admits', async () => {
      await admit();
      return calls.test(await admin.get('/metrics'));
    });
    const first = await leaf();

    const { failures } = await underTraffic(
      [admit],
      () => release('upgrade shop ./example', once),
      100,
    );
    expect(failures).toEqual([]);
    expect(await leaf()).toBe(first);

    await release('uninstall shop');
    expect(await node.kubectl('get', 'secrets,jobs,roles', '-n', 'store', '-o', 'name')).toBe('');
    expect(await node.kubectl('get', 'clusterroles', '-o', 'name')).not.toContain('store:');
  },
);
