// A restart replaces the pods for everyone who calls them.
import { expect } from 'vitest';
import { encode } from '../../support/cluster/client.js';
import { makeLeaf } from '../../support/pki.js';
import { verdictOf } from '../../support/runs.js';
import { useSharedCluster } from '../../support/scenario.js';
import {
  deployShop,
  DUE,
  operatorOf,
  PAST_RELOAD,
  restartedBy,
  type Shop,
} from '../../support/webhook/deployment.js';
import { tlsData } from '../../support/webhook/product-shapes.js';
import { webhookEntry } from '../../support/webhook/targets.js';

const { plane, admin, test } = await useSharedCluster();

/** A further Service for the same pods, and a webhook that calls it. */
async function addSecond({ namespace, ca, path }: Shop): Promise<void> {
  await plane.network.expose(namespace, 'second', 443);
  const clientConfig = { service: { namespace, name: 'second' }, caBundle: encode(ca.cert) };
  const value = webhookEntry('second.example.com', namespace, clientConfig, 'podtemplates');
  await admin.patch(path, [{ op: 'add', path: '/webhooks/-', value }]);
}

test.concurrent(
  'a caller that fails for want of a name lifts no hold for those that work',
  async ({ onTestFinished }) => {
    const shop = await deployShop(plane, onTestFinished);
    await admin.merge(shop.web.path, {
      spec: { strategy: { type: 'Recreate', rollingUpdate: null } },
    });
    await shop.web.report();
    await addSecond(shop);
    const service = ['hook', 'second'].map((name) => `${shop.namespace}/${name}`);
    const cli = await operatorOf(plane, shop, { service });

    const renewed = await cli.run('reconcile');
    cli.advance(PAST_RELOAD);
    const later = await cli.run('reconcile');

    expect(await shop.stored()).not.toBe(shop.leaf.cert);
    expect([...restartedBy(renewed), ...restartedBy(later)]).toEqual([]);
    expect(verdictOf(later)).toBe('Broken BadCertificateServed');
    expect(later.result?.message).toContain('has the strategy Recreate');
  },
);

test.concurrent(
  'no pod is restarted onto a leaf that a working caller of another Service would refuse',
  async ({ onTestFinished }) => {
    const namespace = `both-${Date.now().toString(36)}`;
    const names = ['hook', 'second'].map((name) => `${name}.${namespace}.svc`);
    const shop = await deployShop(plane, onTestFinished, { namespace, leaf: { names } });
    await addSecond(shop);
    const cli = await operatorOf(plane, shop);
    await cli.run('reconcile');

    const narrower = await makeLeaf(shop.ca, { names: [shop.host] });
    await admin.merge(`${shop.base}/secrets/tls`, { stringData: tlsData(narrower) });
    await cli.run('reconcile');
    cli.advance(PAST_RELOAD);
    const later = await cli.run('reconcile');

    expect(await shop.web.changes()).toBe(0);
    expect(later.result?.message).toMatch(/Do not restart it, since .*second\.example\.com/);
  },
);

test.concurrent(
  'a listed workload that does not exist is named, and the one that lags is restarted',
  async ({ onTestFinished }) => {
    const shop = await deployShop(plane, onTestFinished, { leaf: DUE, intake: 'env' });
    const cli = await operatorOf(plane, shop, {
      restart: ['deployment/wbe'],
      workloads: ['deployment/web'],
    });

    const outcome = await cli.succeed('reconcile');

    expect(restartedBy(outcome)).toEqual([`Deployment/${shop.namespace}/web`]);
    expect(outcome.result).toHaveProperty('warnings', [expect.stringContaining('deployment/wbe')]);
  },
);
