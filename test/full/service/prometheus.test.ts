// What must not happen within some time is left to promtool's tests, whose clock is exact.
// These wait for a state that then lasts, so a slow machine only makes them longer.
import { expect, type TestContext, vi } from 'vitest';
import { installCrds } from '../../support/cert-manager.js';
import type { Json } from '../../support/cluster/client.js';
import { confinedUser } from '../../support/cluster/rbac.js';
import { createOperator, type Operator } from '../../support/operator.js';
import { type Prometheus, startPrometheus, startPushgateway } from '../../support/prometheus.js';
import { useCluster } from '../../support/scenario.js';
import { startServe } from '../../support/serve.js';
import { type Install, install, POD } from '../../support/webhook/install.js';

const { plane, admin, test } = await useCluster();
const TOKEN = crypto.randomUUID();
const SERVED = {
  schedule: '* * * * * *',
  events: { auth: { token: { env: 'TOKEN' }, readToken: { env: 'READ' } } },
};
const SOME = expect.any(Number);
const DAY = 86_400;
const SILENT = 'critical CertrotorJobSilent';

const until = (check: () => Promise<void>) =>
  vi.waitFor(check, { timeout: 180_000, interval: 250 });
const monitored = ({ certificate }: Install) => ({
  certificates: [{ ...certificate, mode: 'monitor' }],
});

async function watch(
  { folder }: Operator,
  onTestFinished: TestContext['onTestFinished'],
  processes: string[][] = [[]],
) {
  const env = { TOKEN: crypto.randomUUID(), READ: TOKEN };
  const serves = await Promise.all(processes.map((args) => startServe(args, { folder, env })));
  for (const { kill } of serves) onTestFinished(kill);
  const scrape = { rules: 'rules.yaml', urls: serves.map(({ url }) => url), token: TOKEN };
  return { serves, prometheus: await startPrometheus(scrape, onTestFinished) };
}

async function firing({ alerts }: Prometheus): Promise<string[]> {
  return (await alerts())
    .filter(({ state }) => state === 'firing')
    .map(({ labels: { severity, alertname, cluster }, annotations: { reason } }) =>
      [severity, alertname, cluster, reason].filter(Boolean).join(' '),
    )
    .sort();
}

const untilFiring = (prometheus: Prometheus, ...alerts: string[]) =>
  until(async () => expect(await firing(prometheus)).toEqual(alerts));

/** Nothing is pending either, so no wait would end in an alert. */
const untilQuiet = ({ alerts }: Prometheus) =>
  until(async () => expect(await alerts()).toEqual([]));

/** A panel that is not named must have no data. */
const untilShown = ({ dashboard }: Prometheus, panels: object, cluster?: string) =>
  until(async () => {
    const withData = Object.entries(await dashboard(cluster)).filter(
      ([, series]) => Object.keys(series as object).length > 0,
    );
    expect(Object.fromEntries(withData)).toEqual(panels);
  });

const counts = (broken: number, notSeen: number) => ({
  Broken: { '': broken },
  'Not seen': { '': notSeen },
  'Clusters not checked': { '': 0 },
  'Oldest check': { '': SOME },
});

/** Takes the right to list pods and their endpoints out of the product's Role. */
async function revokeLists({ namespace }: Install): Promise<void> {
  const roles = `/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace}/roles`;
  const isKept = ({ resources }: Json) => !/pods|endpointslices/.test(resources.join());
  for (const { metadata, rules } of (await admin.get(roles)).items)
    await admin.merge(`${roles}/${metadata.name}`, { rules: rules.filter(isKept) });
}

async function expireIn(shop: Install, days: number): Promise<void> {
  const pair = await shop.render({ leaf: { days: [-90, days] } });
  await shop.writePair(pair);
  await shop.setBundles(pair.ca.cert);
  await shop.pod.restart();
  await shop.untilWorking();
}

test.concurrent(
  'each outage of a webhook pages until it ends, and so does that of serve',
  async ({ scenario, onTestFinished }) => {
    const { shop, cli } = await scenario();
    await cli.configure({ ...SERVED, ...monitored(shop) });
    const { serves, prometheus } = await watch(cli, onTestFinished);
    const always = { cluster: ['main'], 'First to expire': { 'main Certificate shop': SOME } };
    await untilQuiet(prometheus);
    await untilShown(prometheus, {
      ...always,
      ...counts(0, 0),
      'Results by state': { Healthy: 1 },
    });

    await shop.setBundles('');
    await shop.untilRefused();
    await untilFiring(prometheus, 'critical CertrotorBroken main CABundleMismatch');
    await untilShown(prometheus, {
      ...always,
      ...counts(1, 0),
      'What fails': { 'main Certificate shop CABundleMismatch Broken': 1 },
      'Results by state': { Broken: 1 },
    });
    await shop.setBundles(shop.original.ca.cert);
    await shop.untilWorking();
    await untilQuiet(prometheus);

    await plane.network.remove(shop.namespace, POD);
    await shop.untilRefused();
    await untilFiring(prometheus, 'critical CertrotorBroken main Unavailable');
    await plane.network.run(shop.namespace, POD, shop.pod.port, { ready: 'starting' });
    await shop.untilRefused();
    await untilFiring(prometheus, 'critical CertrotorBroken main Starting');
    await shop.pod.restart();
    await shop.untilWorking();
    await untilQuiet(prometheus);

    await expireIn(shop, 2);
    await untilFiring(prometheus, 'critical CertrotorExpiringSoon main RenewalDue');
    await untilShown(prometheus, {
      ...always,
      ...counts(0, 0),
      'First to expire': { 'main Certificate shop': expect.closeTo(2 * DAY, -4) },
      'Results by state': { Due: 1 },
    });

    await serves[0]!.kill();
    await untilFiring(prometheus, 'critical CertrotorSilent');
    await untilShown(prometheus, { cluster: ['main'] });
  },
);

test.concurrent(
  'a cluster that cannot be asked, hides its pods or leaves gives a warning',
  async ({ proxy, onTestFinished }) => {
    const shop = await install(plane);
    onTestFinished(shop.remove);
    const { access: eu, grant } = await confinedUser(plane, shop.namespace, { token: true });
    let isDown = false;
    const us = {
      ...(await proxy({ before: () => (isDown ? 503 : undefined) })),
      credentials: eu.credentials,
    };
    const settings = { ...SERVED, ...monitored(shop) };
    const cli = await createOperator(plane.folder, { eu, us }, settings, grant);
    const { prometheus } = await watch(cli, onTestFinished);
    const cluster = ['eu', 'us'];
    await untilQuiet(prometheus);

    isDown = true;
    await untilFiring(prometheus, 'warning CertrotorUnreachable us ServerError');
    // Of a cluster that was not seen, it does not say that nothing is broken.
    await untilShown(
      prometheus,
      {
        cluster,
        ...counts(0, 1),
        Broken: undefined,
        'What was not seen': { 'us Certificate shop ServerError Unreachable': 1 },
        'First to expire': { 'us Certificate shop': SOME },
        'Results by state': { Unreachable: 1 },
      },
      'us',
    );
    isDown = false;
    await untilQuiet(prometheus);

    await revokeLists(shop);
    await untilFiring(
      prometheus,
      ...cluster.map((name) => `warning CertrotorUnknown ${name} Forbidden`),
    );
    await grant(cli.folder);
    await untilQuiet(prometheus);

    await cli.configure({
      ...settings,
      clusters: [{ kubeconfig: './kubeconfig', contexts: ['eu'] }],
    });
    await untilFiring(prometheus, 'warning CertrotorClusterLeft us NoLongerCovered');
    await untilShown(prometheus, {
      cluster,
      ...counts(0, 1),
      'What was not seen': { 'us Cluster us NoLongerCovered Unknown': 1 },
      'First to expire': { 'eu Certificate shop': SOME },
      'Results by state': { Healthy: 1, Unknown: 1 },
    });
    await cli.configure(settings);
    await untilQuiet(prometheus);
  },
);

test.concurrent(
  "a run's metrics alert by way of a Pushgateway",
  async ({ scenario, proxy, onTestFinished }) => {
    let isDown = false;
    const access = await proxy({ before: () => (isDown ? 503 : undefined) });
    const { shop, cli } = await scenario({ access });
    const pushgateway = await startPushgateway(onTestFinished);
    const settings = { ...monitored(shop), metrics: { pushgateway } };
    await cli.configure(settings);
    const prometheus = await startPrometheus(
      { rules: 'pushgateway.yaml', urls: [pushgateway] },
      onTestFinished,
    );
    async function runUntilFiring(...alerts: string[]): Promise<void> {
      await cli.run('reconcile');
      // Whether the next run is in time depends on the machine.
      const ofTheRun = async () => (await firing(prometheus)).filter((each) => each !== SILENT);
      await until(async () => expect(await ofTheRun()).toEqual(alerts));
    }

    await shop.setBundles('');
    await shop.untilRefused();
    // Its group stays broken to the end.
    await cli.run('reconcile --cluster main');
    await runUntilFiring('critical CertrotorJobBroken');
    await shop.setBundles(shop.original.ca.cert);
    await runUntilFiring();

    isDown = true;
    await runUntilFiring('warning CertrotorJobUnreachable');
    isDown = false;
    await expireIn(shop, 2);
    await runUntilFiring('critical CertrotorJobExpiringSoon');

    await expireIn(shop, 90);
    await revokeLists(shop);
    await cli.run('reconcile');
    await untilFiring(prometheus, SILENT, 'warning CertrotorJobUnknown');
    await cli.configure(settings);
    await runUntilFiring();
  },
);

test.concurrent(
  'a first sweep that hangs pages, and one that finds no Certificate does not',
  async ({ scenario, proxy, onTestFinished }) => {
    await installCrds(plane);
    let letThrough!: (fault: undefined) => void;
    const held = new Promise<undefined>((resolve) => (letThrough = resolve));
    const { cli } = await scenario({ access: await proxy({ before: () => held }) });
    await cli.configure({ ...SERVED, certManager: {}, requestTimeout: '10m', sweepTimeout: '10m' });
    const { prometheus } = await watch(cli, onTestFinished);
    await untilFiring(
      prometheus,
      'critical CertrotorSilent',
      'warning CertrotorNotChecked main',
      'warning CertrotorSweepsFailing',
    );
    await untilShown(prometheus, {
      cluster: ['main'],
      'Clusters not checked': { '': 1 },
      'What was not seen': { 'main Not checked': 0 },
    });

    letThrough(undefined);
    await untilQuiet(prometheus);
    await untilShown(prometheus, { cluster: ['main'], 'Clusters not checked': { '': 0 } });
  },
);

test.concurrent(
  'a repaired caBundle and an empty shard page nobody, and a shard that is down does',
  async ({ scenario, onTestFinished }) => {
    const { shop, cli } = await scenario();
    await cli.configure({ ...SERVED, certificates: [shop.certificate] });
    await shop.setBundles('');
    await shop.untilRefused();
    const shards = ['0/2', '1/2'].map((shard) => ['--shard', shard]);
    const { serves, prometheus } = await watch(cli, onTestFinished, shards);
    await shop.untilWorking();
    const sizes = async () => Object.values(await prometheus.query('sort(certrotor_clusters)'));
    await until(async () => expect(await sizes()).toEqual([0, 1]));
    await untilQuiet(prometheus);
    expect(
      await prometheus.query('last_over_time(ALERTS{alertname="CertrotorBroken"}[1h])'),
    ).toEqual({});

    await serves[0]!.kill();
    await untilFiring(prometheus, 'critical CertrotorShardMissing');
  },
);
