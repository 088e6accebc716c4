// Each kind of command that a result prints is run in a shell, and has to mend its fault. Those that
// restart pods run in test/node/restart.test.ts, and those for Git in test/full/gitops.
import { access, mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, expect, test, type TestContext } from 'vitest';
import { stringify } from 'yaml';
import { runCli } from '../../support/cli.js';
import type { Access, Json } from '../../support/cluster/client.js';
import { startSigner } from '../../support/cluster/controller-manager.js';
import { writeKubeconfig } from '../../support/cluster/kubeconfig.js';
import { accountAccess, confinedUser } from '../../support/cluster/rbac.js';
import { eventually } from '../../support/eventually.js';
import { checkCommands, commandsIn, paste } from '../../support/paste.js';
import { makeCa, makeLeaf, trusts } from '../../support/pki.js';
import { useCluster } from '../../support/scenario.js';
import { install, type InstallOptions } from '../../support/webhook/install.js';

const { plane, admin } = await useCluster();
const signer = await startSigner(plane);
afterAll(() => signer.stop());

const CLUSTER = `it's "prod" $(touch ran); eu`;
const FILE = 'our fleet.yaml';
const CSRS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
const EXPIRED = { leaf: { days: [-300, -1] }, lag: 'never' } as const;

interface Setting extends InstallOptions {
  readonly settings?: object;
  readonly as?: Access;
}

/**
 * Someone whose file and cluster have awkward names. Both the fleet and kubectl have another cluster
 * first, which does not answer, so a command that is not for this cluster alone fails.
 */
async function onCall({ onTestFinished }: TestContext, { settings, as, ...options }: Setting = {}) {
  const shop = await install(plane, { lag: 0, ...options });
  onTestFinished(shop.remove);
  const folder = await mkdtemp(join(plane.folder, 'on-call-'));
  const contexts = (own: Access) => ({
    other: { ...own, server: 'https://127.0.0.1:1' },
    [CLUSTER]: own,
  });
  const env = {
    KUBECONFIG: await writeKubeconfig(join(folder, 'admin'), contexts(plane.adminAccess)),
  };
  await writeKubeconfig(join(folder, 'fleet'), contexts(as ?? plane.product));
  const configure = (more: object = {}) =>
    writeFile(
      join(folder, FILE),
      stringify({
        clusters: [{ kubeconfig: './fleet' }],
        defaults: { propagationDelay: '2s' },
        certificates: [{ ...shop.certificate, ...settings }],
        ...more,
      }),
    );
  await configure();

  const print = (...args: string[]) => runCli([...args, '--config', FILE], { folder, env });
  async function run(...args: string[]): Promise<Json> {
    const { stdout, stderr } = await print(...args, '--cluster', CLUSTER, '-o', 'json');
    if (!stdout) throw new Error(stderr);
    return JSON.parse(stdout).results.find(
      ({ kind }: Json) => kind !== 'Cluster' || args[0] === 'clusters',
    );
  }
  async function follow({ message }: Json): Promise<void> {
    checkCommands(message);
    await paste(message, folder, env);
    await expect(access(join(folder, 'ran'))).rejects.toThrow();
  }
  /** The command gives this reason, and its remedy is followed. */
  async function mend(reason: string, ...args: string[]): Promise<void> {
    const result = await run(...args);
    expect(result.reason, result.message).toBe(reason);
    await follow(result);
  }
  /** Calls fail until the pod loads the new leaf, and certrotor restarts no pod without a workload. */
  async function followThenReload(result: Json): Promise<void> {
    await expect(follow(result)).rejects.toThrow('has not loaded the certificate in the Secret');
    await shop.pod.reload();
  }
  async function expectHealthy(): Promise<void> {
    await eventually('it is Healthy', async () => (await run('status')).state === 'Healthy');
    await shop.untilWorking();
  }
  return { shop, folder, configure, print, run, follow, followThenReload, mend, expectHealthy };
}

test.concurrent('a wiped caBundle', async (context) => {
  const { shop, run, follow, expectHealthy } = await onCall(context);
  await shop.setBundles('');
  await shop.untilRefused();
  const result = await run('status');
  expect(commandsIn(result.message)).toEqual([
    `certrotor reconcile --wait --config 'our fleet.yaml' --cluster 'it'\\''s "prod" $(touch ran); eu'`,
  ]);
  await follow(result);
  await expectHealthy();
});

test.concurrent('a leaf that is due', async (context) => {
  const { mend, expectHealthy } = await onCall(context, { leaf: { days: [-300, 5] } });
  await mend('RenewalDue', 'status');
  await expectHealthy();
});

test.concurrent('a leaf that has expired', async (context) => {
  const { run, followThenReload, expectHealthy } = await onCall(context, EXPIRED);
  const result = await run('status');
  expect(result.reason).toBe('Expired');
  await followThenReload(result);
  await expectHealthy();
});

test.concurrent('a webhook that blocks its own repair', async (context) => {
  const { shop, run, follow, followThenReload, expectHealthy } = await onCall(context, {
    ...EXPIRED,
    guards: 'secrets',
  });
  await shop.untilRefused();
  const { reason, message } = await run('reconcile');
  expect(reason).toBe('AdmissionDeadlock');
  const [repair, restore] = message.split('once its pods serve the new certificate:');
  await followThenReload({ message: repair });
  await follow({ message: restore });
  await expectHealthy();
  expect((await admin.get(shop.target('validating').path)).webhooks[0].failurePolicy).toBe('Fail');
});

test.concurrent('a missing right', async (context) => {
  await admin.create('/api/v1/namespaces/default/serviceaccounts', { metadata: { name: 'bare' } });
  const as = await accountAccess(plane, 'default', 'bare');
  const { run, mend, expectHealthy } = await onCall(context, { as });
  const [asked, met] = [await run('clusters'), await run('status')];
  expect(commandsIn(asked.message)).toEqual(commandsIn(met.message));
  await mend('Forbidden', 'status');
  await expectHealthy();
});

test.concurrent('a request that is denied, and then waits for approval', async (context) => {
  const issuer = {
    signerName: 'kubernetes.io/kubelet-serving',
    caBundle: { inline: plane.product.ca },
    subject: { commonName: 'system:node:webhook', organization: 'system:nodes' },
  };
  const { shop, run, mend } = await onCall(context, { settings: { issuer } });
  const [, name] = /CertificateSigningRequest (\S+)/.exec((await run('reconcile')).message)!;
  await admin.merge(`${CSRS}/${name}/approval`, {
    status: {
      conditions: [{ type: 'Denied', status: 'True', message: 'no\n  certrotor forged' }],
    },
  });
  await mend('RequestDenied', 'status');
  await mend('AwaitingSignature', 'status');
  await eventually('it is issued', async () => {
    await run('reconcile');
    return trusts(plane.product.ca, (await shop.stored()).cert);
  });
});

test.concurrent('a trust bundle that is out of sync', async (context) => {
  const { shop, configure, mend, run } = await onCall(context);
  const target = {
    configMap: 'roots',
    key: 'ca.crt',
    namespaceSelector: `kubernetes.io/metadata.name=${shop.namespace}`,
  };
  await configure({
    certificates: [],
    trustBundles: [{ name: 'roots', sources: [{ inline: (await makeCa()).cert }], target }],
  });
  await mend('OutOfSync', 'status');
  expect((await run('status')).reason).toBe('Synced');
});

test.concurrent('a CA that has leaked', async (context) => {
  const { shop, folder, mend, print, expectHealthy } = await onCall(context);
  await writeFile(join(folder, 'leaked.pem'), shop.original.ca.cert);
  await mend('CAPresent', 'verify', '--absent-ca', 'leaked.pem');
  expect((await print('verify', '--absent-ca', 'leaked.pem', '--cluster', CLUSTER)).code).toBe(0);
  await expectHealthy();
});

test.concurrent.for([
  ['retire', 'RetireRefused'],
  ['release', 'ReleaseRefused'],
])('%s in the middle of a rotation', async ([command, reason], context) => {
  const { shop, run, follow, configure } = await onCall(context);
  await configure({ defaults: { propagationDelay: '1h' } });
  await run('rotate', 'shop', '--ca');
  const refused = await run(command, 'shop');
  await configure();
  expect(refused.reason).toBe(reason);
  await follow(refused);
  await shop.untilReloaded();
  expect((await run(command, 'shop')).state).not.toBe('Broken');
  await shop.untilWorking();
});

test.concurrent('a Secret that has gone back to a CA that was replaced', async (context) => {
  const { shop, run, mend } = await onCall(context);
  await run('rotate', 'shop', '--ca', '--wait');
  await shop.writePair({
    ca: shop.original.ca,
    leaf: await makeLeaf(shop.original.ca, { names: [shop.dnsName] }),
  });
  await run('reconcile');
  await mend('RetireRefused', 'retire', 'shop');
  await run('retire', 'shop', '--wait');
  expect(trusts(await shop.bundle('validating'), shop.original.leaf.cert)).toBe(false);
  await shop.untilWorking();
});

test("cert-manager's CRDs are missing", async (context) => {
  const { configure, mend, print } = await onCall(context);
  await configure({ certificates: [], certManager: {} });
  await mend('NotInstalled', 'status');
  await eventually(
    'they are found',
    async () =>
      !(await print('status', '--cluster', CLUSTER, '-o', 'json')).stdout.includes('NotInstalled'),
  );
});

test('a cluster that cannot be unenrolled is released', async (context) => {
  const { shop, run, print, follow } = await onCall(context);
  await run('reconcile');
  const [refused] = JSON.parse(
    (await print('unenroll', CLUSTER, '--name', 'none', '-o', 'json')).stdout,
  ).results;
  await follow(refused);
  expect((await admin.send('GET', shop.recordPath)).status).toBe(404);
});

test("without clusters in the file, the command names kubectl's context, and its file if that was given", async (context) => {
  const { shop, folder, configure, print, follow } = await onCall(context);
  await configure({ clusters: undefined });
  await shop.setBundles('');
  const { stdout } = await print(
    'status',
    '--kubeconfig',
    join(folder, 'fleet'),
    '--context',
    CLUSTER,
    '-o',
    'json',
  );
  await follow(JSON.parse(stdout).results[0]);
  await shop.untilWorking();
});

test('two configurations that undo each other, of which one is stopped', async (context) => {
  const { shop, configure, run, mend, expectHealthy } = await onCall(context);
  for (const algorithm of ['ecdsa-p256', 'ecdsa-p384', 'ecdsa-p256', 'ecdsa-p384', 'ecdsa-p256']) {
    await configure({ certificates: [{ ...shop.certificate, algorithm }] });
    if ((await run('status')).reason === 'Conflict') break;
    await run('reconcile', '--wait');
  }
  await mend('Conflict', 'status');
  await expectHealthy();
});

test("a credential's renewal that is denied, and then waits for approval", async (context) => {
  const credentials = await makeLeaf(plane.ca, {
    subject: 'CN=ageing',
    usage: 'clientAuth',
    days: [-90, 10],
  });
  const { folder, configure, run, mend } = await onCall(context, {
    as: { ...plane.product, credentials },
  });
  await configure({
    clusters: [{ kubeconfig: './fleet', renew: { approve: false } }],
    certificates: [],
  });
  await (await confinedUser(plane, 'ageing')).grant(folder, FILE);
  await run('reconcile');
  const { metadata } = (await admin.get(CSRS)).items.find(
    ({ spec }: Json) => spec.username === 'ageing',
  );
  await admin.merge(`${CSRS}/${metadata.name}/approval`, {
    status: { conditions: [{ type: 'Denied', status: 'True' }] },
  });
  await mend('RenewalDenied', 'reconcile');
  await mend('RenewalPending', 'reconcile');
  expect((await run('reconcile')).reason).toBe('CredentialRenewed');
});

test('another writer that keeps removing an earlier CA', async (context) => {
  const { shop, run, follow, expectHealthy } = await onCall(context);
  await run('rotate', 'shop', '--ca', '--wait');
  const current = (await shop.bundle('validating'))
    .replace(shop.original.ca.cert.trim(), '')
    .trim();
  const conceded = await eventually(
    'certrotor gives in',
    async () => {
      await shop.setBundles(`${current}\n`);
      const result = await run('reconcile');
      return result.message.includes('keeps removing') && result;
    },
    60_000,
  );
  await follow(conceded);
  await expectHealthy();
});
