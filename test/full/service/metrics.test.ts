import { execFileSync, spawnSync } from 'node:child_process';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { clusterToken } from '../../../lib/service/cloudevents/tokens.js';
import { startSink } from '../../support/events.js';
import { ROOT } from '../../support/programs/cache.js';
import { amtoolBinary, promtoolBinary } from '../../support/programs/tools.js';
import { useCluster } from '../../support/scenario.js';
import { RECONCILE, startServe } from '../../support/serve.js';
import { blocks, read } from '../../unit/docs/manual.js';

const { plane, test } = await useCluster();
const READERS = [
  'alerts/rules.yaml',
  'alerts/pushgateway.yaml',
  'helm/certrotor/dashboard.json',
].map((path) => `infra/${path}`);
const textAt = async (url: string, init?: RequestInit) => (await fetch(url, init)).text();
const namesIn = (text: string) => [...new Set(text.match(/\bcertrotor_\w+/g))];
const namesInFile = async (path: string) => namesIn(await readFile(join(ROOT, path), 'utf8'));

async function promtool(args: readonly string[], input = '') {
  const run = spawnSync(await promtoolBinary(), args, { cwd: ROOT, input, encoding: 'utf8' });
  if (run.error) throw run.error;
  return { code: run.status, output: run.stdout + run.stderr };
}

test.for(['rules', 'cronjob'])('the alert rules pass %s.test.yaml', async (name) => {
  const { code, output } = await promtool(['test', 'rules', `infra/alerts/${name}.test.yaml`]);
  expect(code, output).toBe(0);
});

test.concurrent(
  'a scrape passes promtool, serves every rule, and follows events',
  async ({ scenario }) => {
    const { shop, cli } = await scenario();
    await cli.configure({
      schedule: '0 0 29 2 *',
      clusters: [{ kubeconfig: './kubeconfig', renew: { approve: false } }],
      csrApprovals: [{ name: 'seeds', preset: 'gardener-seed' }],
      certificates: [{ ...shop.certificate, mode: 'monitor' }],
      trustBundles: [
        {
          name: 'roots',
          sources: [{ publicRoots: true }],
          target: { configMap: 'roots', key: 'ca.crt', namespaceSelector: 'nowhere' },
        },
      ],
    });
    const serve = await startServe([], cli);
    await serve.logged(/^swept/);
    const healthy = await textAt(`${serve.url}/metrics`);
    expect(healthy).toMatch(
      /^certrotor_state\{cluster="main",.*state="Healthy",reason="Valid"\} 1$/m,
    );
    expect(healthy).toMatch(/^certrotor_sweep_success_timestamp_seconds [1-9]/m);

    await shop.setBundles('');
    expect((await fetch(serve.url, { method: 'POST', headers: RECONCILE })).status).toBe(204);

    const broken = await textAt(`${serve.url}/metrics`);
    expect(broken.match(/^certrotor_state\{.*"Certificate".*/gm)).toEqual([
      expect.stringContaining('"Broken"'),
    ]);
    expect(broken).toContain(
      'certrotor_errors_total{kind="Certificate",reason="CABundleMismatch"} 1',
    );
    expect(await promtool(['check', 'metrics'], broken)).toEqual({ code: 0, output: '' });
    const sampled = namesIn(broken.replace(/^#.*/gm, ''));
    const used = (await Promise.all(READERS.map(namesInFile))).flat();
    expect(used).toContain('certrotor_state');
    expect(sampled).toEqual(expect.arrayContaining(used));
    const documented = await namesInFile('docs/reference/metrics.md');
    expect(documented).toEqual(expect.arrayContaining(namesIn(broken)));

    const status = await fetch(`${serve.url}/status`, { headers: { accept: 'application/json' } });
    expect(await status.json()).toMatchObject({
      results: [
        { reason: 'CABundleMismatch' },
        { kind: 'Credential' },
        { kind: 'TrustBundle', reason: 'Synced' },
      ],
    });
    await serve.stop();
  },
);

test.concurrent(
  'only a fleet-wide credential is told the names of clusters',
  async ({ scenario }) => {
    const { shop, cli } = await scenario();
    const env = { TOKEN: crypto.randomUUID(), KEY: crypto.randomUUID(), READ: crypto.randomUUID() };
    const auth = {
      token: { env: 'TOKEN' },
      readToken: { env: 'READ' },
      clusterTokenKey: { env: 'KEY' },
    };
    await cli.configure({ events: { auth }, certificates: [shop.certificate] });
    await shop.setBundles('');
    const serve = await startServe([], { ...cli, env });
    await serve.logged(/^swept/);

    const totals = await textAt(`${serve.url}/metrics`);
    expect(totals).toMatch(/^certrotor_writes_total\{kind="Certificate",.* [1-9]/m);
    expect(totals).not.toMatch(/main|shop/);
    expect((await fetch(`${serve.url}/status`)).status).toBe(401);
    for (const url of [`${serve.url}/metrics`, `${serve.url}/status`]) {
      expect((await fetch(`${url}?token=wrong`)).status).toBe(401);
      const ofCluster = { authorization: `Bearer ${clusterToken('main', env.KEY)}` };
      expect((await fetch(`${url}?cluster=main`, { headers: ofCluster })).status).toBe(403);
      expect(await textAt(url, { headers: { authorization: `Bearer ${env.TOKEN}` } })).toContain(
        'shop',
      );
      const inUrl = await fetch(`${url}?token=${env.READ}`);
      expect(inUrl.status).toBe(401);
      expect(inUrl.headers.get('www-authenticate')).toMatch(/^Basic /);
      const asBrowser = { authorization: `Basic ${btoa(`:${env.READ}`)}` };
      expect(await textAt(url, { headers: asBrowser })).toContain('shop');
    }
    const headers = { ...RECONCILE, authorization: `Bearer ${env.READ}` };
    expect((await fetch(serve.url, { method: 'POST', headers })).status).toBe(403);
    expect(JSON.stringify(serve.logs)).not.toContain(env.READ);
    await serve.stop();
  },
);

test("the manual's Alertmanager routes pass amtool, and page only for what is critical", async () => {
  const file = join(plane.folder, 'alertmanager.yaml');
  await writeFile(
    file,
    blocks(read('docs/reference/metrics.md'), 'yaml').find((text) => text.includes('receivers:'))!,
  );
  const amtool = await amtoolBinary();
  const run = (...args: string[]) => execFileSync(amtool, args, { encoding: 'utf8' }).trim();
  expect(run('check-config', file)).toContain('SUCCESS');
  const receiversOf = (...labels: string[]) =>
    run('config', 'routes', 'test', `--config.file=${file}`, ...labels);
  expect([
    receiversOf('alertname=CertrotorBroken', 'severity=critical'),
    receiversOf('alertname=CertrotorUnreachable', 'severity=warning'),
    receiversOf('alertname=Other', 'severity=critical'),
  ]).toEqual(['certrotor-pagerduty,certrotor-slack', 'certrotor-slack', 'default']);
});

test('each change of state is one event, recovery included', async ({ scenario }) => {
  const { shop, cli, configure } = await scenario();
  await configure({ mode: 'monitor' });
  const sink = await startSink();
  const serve = await startServe([], { ...cli, env: { K_SINK: sink.url } });
  await serve.logged(/^swept/);
  for (const bundle of ['', '', shop.original.ca.cert, shop.original.ca.cert]) {
    await shop.setBundles(bundle);
    await fetch(serve.url, { method: 'POST', headers: RECONCILE });
  }
  await serve.stop();
  const ofType = (name: string) => sink.received.filter(({ type }) => type === `certrotor.${name}`);
  expect(ofType('failed')).toHaveLength(2);
  expect(ofType('changed').map(({ data }) => data)).toMatchObject([
    { name: 'shop', previousState: 'Healthy', state: 'Broken', reason: 'CABundleMismatch' },
    { name: 'shop', previousState: 'Broken', previousReason: 'CABundleMismatch', state: 'Healthy' },
  ]);
});
