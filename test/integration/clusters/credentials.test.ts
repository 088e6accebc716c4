import { execFile, spawnSync } from 'node:child_process';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { parse, stringify } from 'yaml';
import { CLI } from '../../support/cli.js';
import type { Access } from '../../support/cluster/client.js';
import { kubeconfig } from '../../support/cluster/kubeconfig.js';
import { createOperator, type ReportedResult } from '../../support/operator.js';
import { DAY, makeLeaf } from '../../support/pki.js';
import { useCluster } from '../../support/scenario.js';

const { plane, admin, test } = await useCluster();
const EVERYTHING = { apiGroups: ['*'], resources: ['*'], verbs: ['*'] };
const tokenFor = (name: string, days: number) =>
  plane.limitedUser(name, [EVERYTHING], (days * DAY) / 1000);
const textOf = ({ credentials }: Access) => ('token' in credentials ? credentials.token : '');
const dueIn = (results: readonly ReportedResult[]) =>
  results.flatMap(({ cluster, state }) => (state === 'Due' ? cluster : [])).sort();

async function certificateFor(days: number): Promise<Access> {
  const options = { subject: 'O=certrotor, CN=ageing', usage: 'clientAuth' } as const;
  const credentials = await makeLeaf(plane.ca, { ...options, days: [days - 90, days] });
  return { ...plane.product, credentials };
}

test('status and clusters agree on what ends within 14 days, and that nothing renews', async () => {
  const [near, hourly] = [await tokenFor('near', 13), await tokenFor('hourly', 1 / 24)];
  await admin.create('/api/v1/namespaces/default/pods', {
    metadata: { name: 'near' },
    spec: { serviceAccountName: 'near', containers: [{ name: 'main', image: 'none' }] },
  });
  const boundObjectRef = { apiVersion: 'v1', kind: 'Pod', name: 'near' };
  const projected = await admin.create('/api/v1/namespaces/default/serviceaccounts/near/token', {
    spec: { boundObjectRef, expirationSeconds: (7 * DAY) / 1000 },
  });
  const cli = await createOperator(plane.folder, {}, { certificates: [] });
  const files = { pod: projected.status.token, agent: textOf(hourly), byhand: textOf(near) };
  const apiVersion = 'client.authentication.k8s.io/v1';
  const printed = { apiVersion, kind: 'ExecCredential', status: { token: textOf(near) } };
  const args = [JSON.stringify(printed)];
  const users: Record<string, object> = {
    plugin: { exec: { apiVersion, command: '/bin/echo', args, interactiveMode: 'Never' } },
  };
  for (const [name, token] of Object.entries(files)) {
    await writeFile(join(cli.folder, name), token);
    users[name] = { tokenFile: name };
  }
  const config = parse(
    kubeconfig({
      ...Object.fromEntries(Object.keys(users).map((name) => [name, near])),
      token: near,
      certificate: await certificateFor(13),
      fartoken: await tokenFor('far', 15),
      farcertificate: await certificateFor(15),
      opaque: plane.product,
    }),
  );
  for (const entry of config.users) entry.user = users[entry.name] ?? entry.user;
  await writeFile(join(cli.folder, 'kubeconfig'), stringify(config));

  const status = await cli.succeed('status');
  expect(status.results).toHaveLength(3);
  expect(dueIn(status.results)).toEqual(['byhand', 'certificate', 'token']);
  expect(status.result).toMatchObject({
    kind: 'Credential',
    reason: 'CredentialExpiring',
    message: expect.stringContaining('renew: {}'),
  });
  expect(status.stdout).not.toContain(textOf(near));
  expect(dueIn((await cli.succeed('clusters')).results)).toEqual(dueIn(status.results));
});

test("kubectl's current context is due, and then expired", async () => {
  const main = await certificateFor(5);
  const cli = await createOperator(
    plane.folder,
    { main },
    { clusters: undefined, certificates: [] },
  );
  cli.setEnvironment({ KUBECONFIG: join(cli.folder, 'kubeconfig') });
  expect((await cli.succeed('reconcile')).result).toMatchObject({ reason: 'CredentialExpiring' });
  cli.advance(6 * DAY);
  expect((await cli.run('status')).result).toMatchObject({ reason: 'CredentialExpired' });
});

const UNSHARE = ['--map-root-user', '--mount'];

test.skipIf(spawnSync('unshare', [...UNSHARE, 'true']).status !== 0).for([
  ['mounted', 'kubeconfig cannot be replaced (EROFS)'],
  ['mounted/kubeconfig', 'kubeconfig cannot be replaced (EROFS)'],
  ['pki', 'beside its certificate or key (EROFS)'],
])('renew fails at once when %s is read-only, and repairs go on', async (row, { scenario }) => {
  const [path, cause] = row;
  const { shop, cli } = await scenario();
  await cli.configure({
    clusters: [{ kubeconfig: './mounted/kubeconfig', renew: {} }],
    certificates: [shop.certificate],
  });
  for (const name of ['mounted', 'pki']) await mkdir(join(cli.folder, name));
  const main = await certificateFor(89);
  const key = 'key' in main.credentials ? main.credentials.key : '';
  await writeFile(join(cli.folder, 'pki/tls.key'), key);
  await writeFile(
    join(cli.folder, 'mounted/kubeconfig'),
    kubeconfig({ main }).replace(/client-key-data: .*/, 'client-key: ../pki/tls.key'),
  );
  expect((await cli.succeed('status')).results).toContainEqual(
    expect.objectContaining({ reason: 'CredentialValid' }),
  );
  await shop.setBundles('');

  const script = `mount --bind -o ro ${path} ${path} && "$@"`;
  const command = ['sh', '-c', script, '-', process.execPath, CLI, 'reconcile', '-o', 'json'];
  const { code, stdout } = await new Promise<{ code: unknown; stdout: string }>((resolve) =>
    execFile('unshare', [...UNSHARE, ...command], { cwd: cli.folder }, (error, stdout) =>
      resolve({ code: error?.code, stdout }),
    ),
  );

  const results: ReportedResult[] = JSON.parse(stdout).results;
  expect([code, results[0]]).toMatchObject([
    1,
    { kind: 'Credential', reason: 'RenewalImpossible' },
  ]);
  expect(results[0].message).toContain(cause);
  expect(results[0].message).toContain('certrotor enroll');
  await shop.untilWorking();
});
