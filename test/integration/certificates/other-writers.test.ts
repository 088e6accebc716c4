import { expect } from 'vitest';
import { encode } from '../../support/cluster/client.js';
import { trusts } from '../../support/pki.js';
import { expectNewPodToWork, trustedEverywhere, useSharedCluster } from '../../support/scenario.js';

const { admin, test } = await useSharedCluster();

test.concurrent(
  'a writer that keeps reverting caBundle is named in a Conflict, and trust is still repaired',
  async ({ scenario }) => {
    const { shop, cli } = await scenario({ secret: 'empty', targets: ['validating'] });
    const { path, pointer } = shop.target('validating');
    await cli.succeed('reconcile');
    await shop.pod.restart();
    const results = [];

    for (let revert = 1; revert <= 3; revert++) {
      await admin.patch(`${path}?fieldManager=argocd-controller`, [
        { op: 'add', path: pointer, value: encode('\n') },
      ]);
      results.push((await cli.run('reconcile')).result);
      expect(await trustedEverywhere(shop, (await shop.stored()).cert)).toBe(true);
    }

    expect(results.map((result) => result?.reason)).toEqual(['Valid', 'Valid', 'Conflict']);
    expect(results[2]?.message).toContain('argocd-controller');
    expect(results[2]?.message).toContain('RespectIgnoreDifferences=true');
  },
);

test.concurrent(
  'a valid pair that another tool wrote is followed, and the old leaf stays trusted',
  async ({ scenario }) => {
    const { shop, cli } = await scenario({ secret: 'empty' });
    await cli.succeed('reconcile');
    const ours = (await shop.stored()).cert;
    const theirs = await shop.render();
    await shop.writePair(theirs);

    await cli.settle();

    expect((await shop.stored()).cert).toBe(theirs.leaf.cert);
    expect(await trustedEverywhere(shop, ours, theirs.leaf.cert)).toBe(true);
  },
);

test.concurrent(
  "a CA rotation completes beside a rotator that copies the Secret's CA over caBundle",
  async ({ scenario, proxy }) => {
    let copy: (() => Promise<void>) | undefined = undefined;
    const access = await proxy({
      async after({ mutates }) {
        if (mutates) await copy?.();
        return undefined;
      },
    });
    const { shop, cli } = await scenario({ layout: 'cert-controller', access });
    const trustHeld: boolean[] = [];
    copy = async () => {
      const { ca, cert } = await shop.stored();
      await shop.setBundles(ca);
      trustHeld.push(await trustedEverywhere(shop, shop.original.leaf.cert, cert));
    };

    await cli.succeed('rotate shop --ca');
    await cli.settle();

    expect(new Set(trustHeld)).toEqual(new Set([true]));
    expect(trusts(shop.original.ca.cert, (await shop.stored()).cert)).toBe(false);
    expect((await cli.succeed('reconcile')).result?.actions).toEqual([]);
    await expectNewPodToWork(shop);
  },
);

test.concurrent(
  'a mismatched pair under failurePolicy Ignore is Broken, though no request fails',
  async ({ scenario }) => {
    const { shop, cli } = await scenario({ targets: ['validating'] });
    await admin.patch(shop.target('validating').path, [
      { op: 'add', path: '/webhooks/0/failurePolicy', value: 'Ignore' },
    ]);
    await shop.setBundles((await shop.render()).ca.cert);

    expect(await cli.run('status')).toMatchObject({
      code: 1,
      result: { state: 'Broken', reason: 'CABundleMismatch' },
    });
  },
);

test.concurrent.for(['Secret', 'caBundle'])(
  'a chart that renders a fresh pair in the middle of our run, %s first, is followed',
  async (first, { scenario, proxy }) => {
    const upgrade: (() => Promise<void>)[] = [];
    const access = await proxy({
      after: async ({ mutates }) => void (mutates && (await upgrade.shift()?.())),
    });
    const { shop, cli, writesDuring } = await scenario({ leaf: { days: [-300, 10] }, access });
    const fresh = await shop.render();
    upgrade.push(
      async () => undefined,
      () => shop.writePair(fresh),
      () => shop.setBundles(fresh.ca.cert),
    );
    if (first === 'caBundle') upgrade.push(...upgrade.splice(1, 1));

    await cli.settle();

    expect([upgrade, (await shop.stored()).cert]).toEqual([[], fresh.leaf.cert]);
    expect(await trustedEverywhere(shop, shop.original.leaf.cert, fresh.leaf.cert)).toBe(true);
    expect(await writesDuring(() => cli.succeed('reconcile'))).toEqual([]);
  },
);

test.concurrent.for([
  ['Secret', 'cert-manager.io/certificate-name'],
  ['Secret', 'service.beta.openshift.io/originating-service-name'],
  ['target', 'cert-manager.io/inject-ca-from'],
] as const)(
  'a %s marked with %s is only monitored, until it is taken over',
  async ([marked, annotation], { scenario }) => {
    const { shop, cli, configure, writesDuring } = await scenario({ leaf: { days: [-300, 10] } });
    const path = marked === 'Secret' ? shop.secretPath : shop.target('mutating').path;
    await admin.merge(path, { metadata: { annotations: { [annotation]: 'shop/x' } } });

    const writes = await writesDuring(async () => {
      expect((await cli.succeed('reconcile')).result).toMatchObject({
        state: 'Due',
        message: expect.stringContaining('takeOver'),
      });
      expect(await cli.run('rotate shop')).toMatchObject({
        code: 1,
        result: { reason: 'ManagedElsewhere' },
      });
    });
    expect(writes).toEqual([]);

    await configure({ takeOver: true });
    await cli.settle();
    expect((await shop.stored()).cert).not.toBe(shop.original.leaf.cert);
  },
);

test.concurrent(
  'mode: monitor gives the full verdict with read-only rights',
  async ({ scenario }) => {
    const { shop, cli, writesDuring } = await scenario({ settings: { mode: 'monitor' } });
    await cli.succeed('reconcile');
    await shop.setBundles('', ['mutating']);
    const check = async () =>
      expect((await cli.run('reconcile')).result?.reason).toBe('CABundleMismatch');
    expect(await writesDuring(check)).toEqual([]);
  },
);

test.concurrent(
  'restart rolls each workload once for each new certificate, across a crash',
  async ({ scenario, proxy }) => {
    let crash: AbortController | undefined = undefined;
    const access = await proxy({
      after({ mutates, path }) {
        if (!crash || !mutates || !path.includes('/statefulsets/')) return undefined;
        crash.abort();
        return 'drop';
      },
    });
    const kinds = ['deployments', 'statefulsets', 'daemonsets'];
    const restart = [...kinds.map((kind) => `${kind}/hook`), 'deployment/absent'];
    const { shop, cli } = await scenario({ layout: 'volcano', settings: { restart }, access });
    const collection = (kind: string) => `/apis/apps/v1/namespaces/${shop.namespace}/${kind}`;
    const labels = { app: 'hook' };
    const template = {
      metadata: { labels },
      spec: { containers: [{ name: 'hook', image: 'hook' }] },
    };
    for (const kind of kinds)
      await admin.create(collection(kind), {
        metadata: { name: 'hook' },
        spec: { selector: { matchLabels: labels }, template },
      });
    const rolls = () =>
      Promise.all(
        kinds.map(
          async (kind) => (await admin.get(`${collection(kind)}/hook`)).metadata.generation - 1,
        ),
      );

    await cli.succeed('rotate shop --ca');
    expect(await rolls()).toEqual([0, 0, 0]);
    cli.advance();
    crash = new AbortController();
    await cli.run('reconcile', crash.signal);
    crash = undefined;
    expect(await rolls()).toEqual([1, 1, 0]);
    await shop.pod.restart();
    expect((await cli.succeed('status')).result?.reason).toBe('RestartPending');
    await cli.settle();
    expect(await rolls()).toEqual([1, 1, 1]);

    await shop.writePair(await shop.render());
    await cli.settle();
    await cli.succeed('reconcile');
    expect(await rolls()).toEqual([2, 2, 2]);
  },
);
