import { expect } from 'vitest';
import { eventually } from '../../support/eventually.js';
import { verdictOf } from '../../support/runs.js';
import { useSharedCluster } from '../../support/scenario.js';
import { type Serving, startServe } from '../../support/serve.js';
import { deployShop, DUE, operatorOf } from '../../support/webhook/deployment.js';

const { plane, test } = await useSharedCluster();

async function metricOf({ url }: Serving, pattern: string): Promise<number> {
  const text = await (await fetch(`${url}/metrics`)).text();
  return Number(new RegExp(`^certrotor_${pattern} (\\S+)$`, 'm').exec(text)?.[1]);
}
const RESTARTS = 'writes_total\\{.*reason="Restarted".*\\}';
const EXPIRY = 'expiry_timestamp_seconds\\{.*name="shop".*\\}';

test.concurrent(
  'serve counts a restart, and looks again until the pods serve the leaf',
  async ({ onTestFinished }) => {
    const shop = await deployShop(plane, onTestFinished, { leaf: DUE, intake: 'subPath' });
    const serve = await startServe(
      [],
      await operatorOf(plane, shop, {}, { schedule: '0 0 29 2 *' }),
    );
    onTestFinished(serve.kill);
    await serve.logged(/^swept/);
    expect(await metricOf(serve, RESTARTS)).toBe(1);
    expect(await metricOf(serve, EXPIRY)).toBe(+shop.end / 1000);

    await shop.web.roll();
    await eventually('it is Healthy', () => metricOf(serve, 'state\\{.*state="Healthy".*\\}'));
    expect(await metricOf(serve, EXPIRY)).toBeGreaterThan(+shop.end / 1000);
    expect(await metricOf(serve, RESTARTS)).toBe(1);
  },
);

test.concurrent(
  'the expiry metric has the end of the leaf that a held pod serves',
  async ({ onTestFinished }) => {
    const shop = await deployShop(plane, onTestFinished, { leaf: DUE, intake: 'subPath' });
    const serve = await startServe([], await operatorOf(plane, shop, { restart: 'never' }));
    onTestFinished(serve.kill);
    await serve.logged(/^swept/);
    expect(await shop.stored()).not.toBe(shop.leaf.cert);
    expect(await metricOf(serve, 'state\\{.*reason="StaleCertificateServed".*\\}')).toBe(1);
    expect(await metricOf(serve, RESTARTS)).toBe(0);
    for (const metric of [EXPIRY, 'soonest_expiry_timestamp_seconds\\S*'])
      expect(await metricOf(serve, metric)).toBe(+shop.end / 1000);
  },
);

test.concurrent(
  'serve renews a leaf when it is due, between the sweeps of the default schedule',
  async ({ scenario, onTestFinished }) => {
    // Due within seconds, and yet it outlasts the slowest machine.
    const settings = { duration: '1h', renewBefore: '3597s' };
    const { shop, cli } = await scenario({ settings, lag: 100 });
    await cli.succeed('rotate shop');
    const serve = await startServe([], cli);
    onTestFinished(serve.kill);
    await serve.logged(/^swept/);

    const [leaves, sweeps] = [new Set<string>(), new Set<number>()];
    await eventually('there are more renewals than sweeps', async () => {
      leaves.add((await shop.stored()).cert);
      sweeps.add(await metricOf(serve, 'sweep_timestamp_seconds\\S*'));
      return leaves.size - 1 > sweeps.size;
    });
    expect(await serve.stop()).toBe(0);
  },
);

test.concurrent(
  'reconcile --schedule stays for pods whose leaf ends before the next run, and for no others',
  async ({ onTestFinished }) => {
    const leaf = { days: [-300, 0.5] } as const;
    const shop = await deployShop(plane, onTestFinished, { leaf, intake: 'subPath' });
    const cli = await operatorOf(plane, shop);
    const left = await cli.succeed('reconcile --schedule @hourly');
    expect(verdictOf(left)).toBe('Rotating RestartPending');

    const looks = async () =>
      (await plane.requests(cli.user)).filter(({ resource }) => resource === 'deployments').length;
    const before = await looks();
    await cli.succeed('reconcile');
    const [ofOneRun, start] = [(await looks()) - before, await looks()];
    const staying = cli.succeed('reconcile --schedule @daily');
    await eventually('it looks again', async () => (await looks()) > start + ofOneRun);
    await shop.web.roll();
    expect(verdictOf(await staying)).toBe('Healthy Valid');
    expect(await shop.web.changes()).toBe(1);
  },
);

test.concurrent(
  'a schedule that cannot keep up is refused, though as a flag only after the repairs',
  async ({ onTestFinished }) => {
    const shop = await deployShop(plane, onTestFinished);
    const cli = await operatorOf(plane, shop, { duration: '1h' });
    await shop.set('clientConfig/caBundle', '');
    const refusal = { code: 2, stderr: expect.stringMatching(/cannot keep up.*"shop"/s) };
    expect(await cli.attempt('reconcile --schedule @hourly')).toMatchObject(refusal);
    expect((await plane.admin.get(shop.path)).webhooks[0].clientConfig).toHaveProperty('caBundle');

    const before = await plane.requests(cli.user);
    const certificates = [{ ...shop.certificate, duration: '1h' }];
    await cli.configure({ schedule: '@hourly', certificates });
    expect(await cli.attempt('reconcile')).toMatchObject(refusal);
    expect(await plane.requests(cli.user)).toEqual(before);
  },
);
