import { readFile } from 'node:fs/promises';
import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { decode, type Json } from '../support/cluster/client.js';
import { isAllowed } from '../support/cluster/rbac.js';
import { eventually } from '../support/eventually.js';
import { installChart } from '../support/node/chart.js';
import { deployShop } from '../support/node/shop.js';
import { useNode } from '../support/node/use.js';
import { fingerprints } from '../support/pki.js';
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
    const chart = await installChart(node, 'service', { server });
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

test.concurrent(
  'with no configuration it watches over its own cluster, with no right on Secrets',
  async () => {
    await deployShop(node, 'found');
    const chart = await installChart(node, 'plain', { clusterName: 'edge-7' });

    expect(await chart.exec('status found/webhook')).toMatchObject({
      cluster: 'edge-7',
      state: 'Healthy',
    });
    expect(await chart.exec('clusters --watch')).toMatchObject({ code: 0, missingPermissions: [] });
    const user = `system:serviceaccount:plain:${chart.account}`;
    for (const verb of ['get', 'list', 'watch', 'create', 'patch', 'delete']) {
      const right = { verb, group: '', resource: 'secrets', namespace: 'found', name: 'tls' };
      expect(await isAllowed(admin, user, right)).toBe(false);
    }
    expect(await chart.kubectl('logs', `deployment/${chart.account}`)).toContain('"watching"');
    await chart.uninstall();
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

/** The example chart, which has only the hooks, installed until its webhook admits. */
async function installExample(namespace: string, name: string, settings: object = {}) {
  const helm = await createHelm(node);
  const base = `/api/v1/namespaces/${namespace}`;
  const example = parse(await readFile('infra/helm/example/values.yaml', 'utf8'));
  const certificates = [{ ...example.certrotor.hooks.certificates[0], ...settings }];
  // A second pod must not hide that the first crashed.
  const values = { certrotor: { hooks: { certificates, backoffLimit: 0 } } };
  const release = (verb: string, given?: object) =>
    helm.run(`${verb} --namespace ${namespace} --wait`, given);
  const kubectl = (...args: string[]) => node.kubectl(`--namespace=${namespace}`, ...args);
  const admit = () => admin.create(`${base}/configmaps?dryRun=All`, { metadata: { name: 'a' } });

  await release(`install ${name} ./example --create-namespace`, values);
  const calls = /^apiserver_admission_webhook_request_total\{code="200",name="configmaps\./m;
  await eventually('the webhook admits', async () => {
    await admit();
    return calls.test(await admin.get('/metrics'));
  });

  return {
    admit,
    kubectl,
    leaf: async () => decode((await admin.get(`${base}/secrets/${name}-tls`)).data['tls.crt']),
    upgrade: () => release(`upgrade ${name} ./example`, values),
    async uninstallAndSeeNothingLeft(): Promise<void> {
      await release(`uninstall ${name}`);
      const left = (...args: string[]) => kubectl('get', '--output=name', ...args);
      const kinds = 'serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,cronjobs';
      expect(await left(kinds, `--selector=app.kubernetes.io/instance=${name}`)).toBe('');
      await eventually('its Jobs are collected', async () => (await left('jobs,pods')) === '');
      expect(await left('secrets')).toBe('');
    },
  };
}

test.concurrent(
  "as hooks it gives a chart's pods their certificate, keeps it through an upgrade, and removes it",
  async () => {
    const shop = await installExample('store', 'shop');
    const first = await shop.leaf();

    expect((await underTraffic([shop.admit], shop.upgrade, 100)).failures).toEqual([]);
    expect(await shop.leaf()).toBe(first);

    await shop.uninstallAndSeeNothingLeft();
  },
);

test.concurrent('a chart with only the hooks renews a due leaf without an upgrade', async () => {
  // Each leaf is due half a minute after it is issued.
  const till = await installExample('stall', 'till', { duration: '24h', renewBefore: '23h59m30s' });
  const first = await till.leaf();
  async function runRenewal(): Promise<void> {
    await till.kubectl('create', 'job', 'now', '--from=cronjob/till-certrotor-renewal');
    const hasEnded = async () => {
      const { status } = await admin.get('/apis/batch/v1/namespaces/stall/jobs/now');
      return (status.succeeded || status.failed) && status;
    };
    const { succeeded } = await eventually('the Job has ended', hasEnded, 300_000);
    const log = await till.kubectl('logs', 'job/now');
    expect(succeeded, log).toBe(1);
    expect(log).not.toMatch(/Unknown|Forbidden/);
  }

  const { failures } = await underTraffic(
    [till.admit],
    async () => {
      await setTimeout(30_000);
      await runRenewal();
      expect(await till.leaf()).not.toBe(first);
      // A change to the pod makes the kubelet update its volume now.
      await till.kubectl('annotate', 'pods', '--selector=app=till', 'synced=again');
      const servesRenewed = async () =>
        (await till.kubectl('logs', 'deployment/till')).includes(
          `serving ${fingerprints(await till.leaf())[0]}`,
        );
      await eventually('the pod serves the new leaf', servesRenewed, 240_000);
      await till.admit();
    },
    200,
  );
  expect(failures).toEqual([]);

  await till.uninstallAndSeeNothingLeft();
});
