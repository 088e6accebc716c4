// One fleet, taken through the guides in order by their own commands. Each test goes on from the last.
import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { decode, type Json } from '../support/cluster/client.js';
import { type ControlPlane, startControlPlane } from '../support/cluster/control-plane.js';
import { census, storedIn } from '../support/enrollment.js';
import { eventually } from '../support/eventually.js';
import { moveToGit, TOOLS } from '../support/gitops.js';
import { readerAt } from '../support/guides/reader.js';
import { openTerminal } from '../support/guides/terminal.js';
import { useNode } from '../support/node/use.js';
import { deployWebhook } from '../support/node/workloads.js';
import { makeCa, makeLeaf, trusts } from '../support/pki.js';
import { MUTATING } from '../support/webhook/callers.js';
import { install, type Install } from '../support/webhook/install.js';
import { DUE } from '../support/webhook/product-shapes.js';
import { crdManifest, CRDS } from '../support/webhook/targets.js';
import { underTraffic } from '../support/webhook/traffic.js';
import { scriptsIn, sectionAt } from '../unit/docs/manual.js';

const MINUTE = 60_000;
const [hub, one, two] = await Promise.all([useNode(), useNode(), startControlPlane()]);
afterAll(() => two.stop());
const terminal = await openTerminal(hub, { 'prod-1': one, 'prod-2': two });
const { edit, follow } = readerAt(terminal);
// Pods that are restarted follow their Secret sooner than those that wait for the kubelet.
const shop = await deployWebhook(one, 'shop', { reads: 'subPath', leaf: DUE });
const original = await shop.entry('tls.crt');
/** The same product in `prod-2`, which gets it once it is listed. */
let otherShop: Install;

const saved = (name: string) => readFile(join(terminal.folder, name), 'utf8');
const recordIn = async ({ admin }: ControlPlane, namespace: string): Promise<string | undefined> =>
  (await admin.send('GET', `/api/v1/namespaces/${namespace}/secrets/tls-certrotor`)).body.metadata
    .uid;
const marksIn = async ({ admin }: ControlPlane) =>
  (await census(admin)).filter((line) => line.includes('certrotor'));
const before = await Promise.all([hub, one, two].map(marksIn));
const hubToken = async () =>
  decode((await hub.admin.get('/api/v1/namespaces/certrotor/secrets/certrotor-token')).data.token);
const hubUrl = async () =>
  `http://${(await hub.admin.get('/api/v1/namespaces/certrotor/services/certrotor')).spec.clusterIP}`;

async function withNoFailedCall(work: () => Promise<unknown>): Promise<void> {
  const calls = [shop.admit, otherShop.calls.admission!];
  expect((await underTraffic(calls, work, 200)).failures).toEqual([]);
}

test('Find what is at risk', async () => {
  const versions = await census(one.admin, 'version');
  expect(await follow('docs/hub.md#install-the-cli')).toMatch(/\d+\.\d+\.\d+/);
  expect(await follow('README.md#certrotor')).toContain('1 cluster');
  expect(await follow('docs/scan.md#scan-your-clusters')).toMatch(
    /prod-1 +shop\/webhook +Due +RenewalDue +leaf in 64d +fails closed/,
  );
  expect(await follow('docs/scan.md#look-for-webhooks-that-can-lock-you-out')).toContain('Owner:');
  await follow('docs/scan.md#share-the-result');
  for (const name of ['scan.html', 'scan.csv']) expect(await saved(name)).toContain('shop/webhook');
  expect(await census(one.admin, 'version')).toEqual(versions);
});

test('Set up a hub', async () => {
  await follow('docs/hub.md#write-two-files');
  await follow('docs/hub.md#install-the-chart');
  await follow('docs/hub.md#enroll-the-clusters');
  const checked = await follow('docs/hub.md#check-that-it-works');
  expect(checked.match(/^(hub|prod-\d) +Healthy +Ready/gm)).toHaveLength(6);
  expect(checked).toMatch(/prod-1 +shop\/webhook +Due/);

  // The forward stays in the foreground, so it gets a terminal of its own.
  const [opening] = scriptsIn(sectionAt('docs/hub.md#open-the-status-page'));
  const page = await terminal.run(`set -m; (${opening}) >opened & forward=$!
    for _ in {1..240}; do
      curl -s --user ":$(head -1 opened)" localhost:8080/status | grep -o shop/webhook && break
      sleep 0.5
    done || true
    kill -- -$forward`);
  expect(page).toContain('shop/webhook');

  for (const kind of ['ServiceMonitor', 'PrometheusRule']) {
    const crd = crdManifest('monitoring.coreos.com', kind, ['v1']);
    await hub.admin.create(CRDS, { ...crd, spec: { ...crd.spec, scope: 'Namespaced' } });
  }
  await follow('docs/hub.md#turn-on-alerts');
  await follow('docs/hub.md#apply-a-change');
  expect(await hub.kubectl('get', 'prometheusrules', '-A', '-o', 'yaml')).toContain(
    'https://git.example.com/certrotor/blob/main/docs',
  );

  await follow('docs/hub.md#add-a-cluster');
  expect((await storedIn(hub.admin, 'certrotor', 'prod-2')).labels.env).toBe('prod');
  expect(await shop.entry('tls.crt')).toBe(original);
});

test('Adopt what is installed', async () => {
  expect(await follow('docs/adopting.md#list-the-webhooks')).toContain('Added shop');
  otherShop = await install(two, { namespace: 'shop', lag: 200 });
  const healthy = await otherShop.data();
  await Promise.all([otherShop.untilWorking(), shop.untilAdmits()]);
  await withNoFailedCall(async () => {
    // The usual two minutes are tested in rotation.test.ts.
    await edit('certrotor.yaml', (file) => ({ ...file, defaults: { propagationDelay: '3s' } }));
    expect(await follow('docs/adopting.md#preview-the-writes')).toContain('would update');
    expect(await recordIn(one, 'shop')).toBeUndefined();
    await follow('docs/adopting.md#hand-it-to-the-hub');
    const isRenewed = async () => (await shop.entry('tls.crt')) !== original && shop.servesSecret();
    await eventually('the hub has renewed it', isRenewed, 2 * MINUTE);
  });
  await eventually('the hub has adopted it', () => recordIn(two, 'shop'));
  expect(await otherShop.data()).toEqual(healthy);
});

test('On call', async () => {
  const expired = { days: [-365, -1] } as const;
  const billing = await deployWebhook(one, 'billing', { reads: 'once', leaf: expired });
  await expect.poll(billing.untilRefuses, { timeout: MINUTE }).toContain('certificate has expired');

  const broken = /prod-1 +billing\/webhook +Broken +Expired[^]*?first fault +Serves/g;
  const asked = await follow('docs/on-call.md#1-ask-what-is-wrong', { failures: [1] });
  expect(asked.match(broken)).toHaveLength(1);
  const bare = await follow('docs/on-call.md#if-you-have-no-certrotoryaml', { failures: [1, 1] });
  expect(bare.match(broken)).toHaveLength(2);
  const all = await follow('docs/on-call.md#if-an-alert-woke-you', { failures: [1] });
  expect(all).toMatch(/billing\/webhook +Broken/);
  expect(await follow('docs/on-call.md#the-call-does-not-arrive')).toMatch(
    /pod\/webhook-[^]*TargetPort:/,
  );

  await follow('docs/on-call.md#you-need-more-time');
  expect((await billing.checking()).webhooks[0].failurePolicy).toBe('Ignore');

  expect(await follow('docs/on-call.md#nothing-renews-it')).toContain('secret: billing/tls');
  await billing.untilAdmits();
  expect(await follow('docs/on-call.md#3-check')).toMatch(/prod-1 +billing +Healthy/);

  // The hub has yet to be told of this certificate, so the repair is the reader's.
  const wipe = [{ op: 'remove', path: '/webhooks/0/clientConfig/caBundle' }];
  await one.admin.patch(`${MUTATING}/billing`, wipe);
  await billing.untilRefuses();
  expect(await follow('docs/on-call.md#certrotor-manages-it')).toContain('WebhookConfiguration');
  await billing.untilAdmits();

  const state = () => terminal.run('certrotor status billing --cluster prod-1');
  const events = await follow('docs/on-call.md#if-you-suspect-certrotor', {
    between: async () => expect(await state()).toContain('Paused'),
  });
  expect(events).toContain('TrustRepaired');
  expect(await state()).toContain('Valid');
  await follow('docs/hub.md#apply-a-change');
});

test('After a leak', async () => {
  const isTrusted = async (cert: string) => trusts(await shop.bundle(), cert);
  await withNoFailedCall(async () => {
    const stolen = await shop.entry('tls.crt');
    const planted = await recordIn(one, 'shop');
    await follow('docs/leak.md#if-the-thief-could-write-too');
    expect(await recordIn(one, 'shop')).not.toBe(planted);
    expect(await follow('docs/leak.md#one-webhooks-key')).toContain('CAAbsent');
    expect(await isTrusted(stolen)).toBe(false);

    const [leaked, next] = [await makeCa({ subject: 'CN=a' }), await makeCa({ subject: 'CN=b' })];
    await hub.admin.create('/api/v1/namespaces', { metadata: { name: 'pki' } });
    await hub.admin.create('/api/v1/namespaces/pki/secrets', {
      metadata: { name: 'webhooks-ca' },
      stringData: { 'tls.crt': leaked.cert, 'tls.key': leaked.key },
    });
    await edit('certrotor.yaml', (file) => {
      file.certificates[0].issuer = { caSecret: 'pki/webhooks-ca' };
      return file;
    });
    await follow('docs/hub.md#apply-a-change');
    await terminal.run('certrotor reconcile --wait');
    const forged = (await makeLeaf(leaked, { names: [otherShop.dnsName] })).cert;
    expect(await isTrusted(forged)).toBe(true);
    const files = { 'tls.crt': next.cert, 'tls.key': next.key, 'ca.crt': next.cert };
    for (const [name, text] of Object.entries(files)) await terminal.save(name, text);
    await follow('docs/leak.md#your-organisations-ca');
    expect(await isTrusted(forged)).toBe(false);
    expect(new X509Certificate(await shop.entry('tls.crt')).issuer).toBe('CN=b');
  });

  const { token } = await storedIn(hub.admin, 'certrotor', 'prod-1');
  await follow('docs/leak.md#a-clusters-credential');
  const withToken = `kubectl --context prod-1 --user none --token ${token} auth whoami`;
  await terminal.run('kubectl config set-credentials none');
  await eventually('the token is refused', async () =>
    (await terminal.attempt(withToken)).output.includes('Unauthorized'),
  );
  expect(await terminal.run('certrotor clusters')).toContain('3 healthy');

  const send = async (bearer: string) => {
    const flags = `-so /dev/null -w '%{http_code}' -H 'Authorization: Bearer ${bearer}'`;
    return (await terminal.attempt(`curl ${flags} ${await hubUrl()}/status`)).output;
  };
  const earlier = await hubToken();
  await follow('docs/leak.md#an-event-token');
  await expect.poll(() => send(earlier), { timeout: MINUTE }).toBe('401');
  await expect.poll(async () => send(await hubToken()), { timeout: MINUTE }).toBe('200');
});

test('Send an event', async () => {
  const variables = { CERTROTOR_URL: await hubUrl() };
  expect(await follow('docs/running.md#send-an-event', { variables })).toContain('HTTP/1.1 204');
});

test('GitOps: the change is printed, and a reconcile takes its first step', async () => {
  const policy = await install(two, { namespace: 'policy', lag: 200 });
  await moveToGit(two.admin, policy, TOOLS.flux);
  await edit('certrotor.yaml', (file) => {
    file.certificates.push({ ...policy.certificate, name: 'policy' });
    return file;
  });
  await terminal.run('certrotor enroll --all');

  expect(await follow('docs/gitops.md#print-the-change')).toMatch(
    /Flux applies the caBundle[^]*Add this to the Kustomization flux-system\/apps/,
  );
  await follow('docs/gitops.md#make-the-change');
  const { managedFields } = (await two.admin.get(policy.target('validating').path)).metadata;
  expect(managedFields.map(({ manager }: Json) => manager).join()).toContain('certrotor');
});

test('Charts that ask for cert-manager', async () => {
  await follow('docs/cert-manager.md#turn-it-on');
  expect(await follow('docs/cert-manager.md#install-a-chart')).toContain('condition met');
  const { data } = await one.admin.get('/api/v1/namespaces/default/secrets/trial-tls');
  expect(new X509Certificate(decode(data['tls.crt'])).subjectAltName).toBe('DNS:trial.default.svc');
  await follow('docs/cert-manager.md#remove-the-trial');
});

test('Adopt without a list', async () => {
  const cart = await install(two, { namespace: 'cart', secret: 'absent', lag: 200 });
  await follow('docs/adopting.md#adopt-without-a-list');
  await follow('docs/hub.md#apply-a-change');
  await cart.untilWorking();
  expect(await recordIn(two, 'cart')).toBeDefined();
});

test('As a CronJob', async () => {
  expect(await follow('docs/running.md#as-a-cronjob')).toMatch(/prod-1 +shop +Healthy/);
  expect(await hub.kubectl('get', 'deployments', '--namespace=certrotor')).toBe('');
});

test('Leave', async () => {
  const served = await shop.entry('tls.crt');
  await follow('docs/leaving.md#stop-managing-one-certificate', {
    between: () =>
      edit('certrotor.yaml', (file) => {
        file.certificates = file.certificates.filter(({ name }: Json) => name !== 'billing');
        file.discovery.exclude.push('billing/webhook');
        return file;
      }),
  });
  const left = (await census(one.admin)).filter((line) => /^Secret.* billing\//.test(line));
  expect(left).toEqual(['SecretList billing/tls ']);

  await otherShop.remove();
  await two.admin.delete(otherShop.servicePath);
  await follow('docs/leaving.md#tidy-up-after-an-uninstalled-webhook');
  expect(await recordIn(two, 'shop')).toBeUndefined();

  await follow('docs/leaving.md#take-a-cluster-out');
  expect(await marksIn(two)).toEqual(before[2]);

  expect(await follow('docs/leaving.md#remove-certrotor')).toContain('No resources found');
  expect(await marksIn(hub)).toEqual(before[0]);
  expect(await marksIn(one)).toEqual(before[1]);
  expect(await shop.entry('tls.crt')).toBe(served);
  await shop.admit();
});
