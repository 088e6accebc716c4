import { readdir, readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { afterAll, expect, test } from 'vitest';
import { type Access, encode } from '../../support/cluster/client.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { kubeconfig } from '../../support/cluster/kubeconfig.js';
import { accountAccess, isAllowed } from '../../support/cluster/rbac.js';
import { administrator, census, storedIn } from '../../support/enrollment.js';
import { eventually } from '../../support/eventually.js';
import { install } from '../../support/webhook/install.js';

const [hub, member] = await Promise.all([startControlPlane(), startControlPlane()]);
afterAll(() => Promise.all([hub.stop(), member.stop()]));

const DAY = 86_400_000;
const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const ACCOUNT = 'system:serviceaccount:kube-system:certrotor-fleet';
const GONE: Access = { ...member.adminAccess, server: 'https://127.0.0.1:1' };
const both = { hub: hub.adminAccess, one: member.adminAccess };
const inFolder = { clusters: [{ kubeconfig: './clusters' }] };
const inHub = { clusters: [{ secrets: { namespace: 'fleet' } }] };

await hub.admin.create('/api/v1/namespaces', { metadata: { name: 'fleet' } });
await hub.admin.create('/api/v1/namespaces/fleet/serviceaccounts', {
  metadata: { name: 'certrotor' },
});
const shop = await install(member);
const work = { certificates: [shop.certificate], defaults: { propagationDelay: '0s' } };
const start = (config: object, contexts: Record<string, Access> = both) =>
  administrator(hub.folder, contexts, { ...work, ...config });
const state = (by?: 'version') => Promise.all([census(hub.admin, by), census(member.admin, by)]);

test('a cluster is enrolled into the hub, managed, renewed, and left as it was found', async () => {
  const before = await state();
  const cli = await start(inHub);

  const versions = await state('version');
  const plan = await cli.succeed('enroll one --dry-run --hub-account fleet/certrotor');
  expect(await state('version')).toEqual(versions);
  expect(plan.of('one').state).toBe('Due');
  const { stdout } = await cli.print('enroll one --dry-run --hub-account fleet/certrotor');
  expect(stdout).toMatch(/\n +grant delete, get, list, patch, watch on secrets named tls\n/);

  const done = await cli.succeed('enroll one --labels env=prod --hub-account fleet/certrotor');
  expect(done.of('one')).toMatchObject({ state: 'Healthy', reason: 'Enrolled' });
  expect(done.writes).toEqual(plan.writes);
  const first = await storedIn(hub.admin, 'fleet', 'one');
  expect(first.labels).toEqual({ 'certrotor/cluster': 'true', env: 'prod' });
  expect(first.text).not.toContain(Object.values(member.adminAccess.credentials)[0]);
  const toStore = { verb: 'patch', group: '', resource: 'secrets', namespace: 'fleet' };
  expect(await isAllowed(hub.admin, 'system:serviceaccount:fleet:certrotor', toStore)).toBe(true);

  expect((await cli.succeed('enroll one --hub-account fleet/certrotor')).writes).toEqual([]);
  expect((await cli.succeed('clusters --watch')).of('one').reason).toBe('Ready');
  expect((await cli.succeed('rotate --all -l env=prod')).writes).toContain(
    `one update Secret/${shop.namespace}/tls`,
  );
  await shop.pod.restart();

  const renewed = await cli.run('reconcile', 61 * DAY);
  expect(renewed.of('one', 'credential').reason).toBe('CredentialRenewed');
  expect((await storedIn(hub.admin, 'fleet', 'one')).token).not.toBe(first.token);
  expect((await cli.succeed('enroll one --hub-account fleet/certrotor')).writes).toEqual([]);

  const enrolled = await state('version');
  const leaving = await cli.succeed('unenroll one --dry-run --hub-account fleet/certrotor');
  expect(await state('version')).toEqual(enrolled);
  const left = await cli.succeed('unenroll one --hub-account fleet/certrotor');
  expect(left.writes.toSorted()).toEqual(leaving.writes.toSorted());
  expect(left.of('one').message).toMatch(/It expires at/);
  expect(await state()).toEqual(before);
  await shop.untilWorking();
});

test('a folder keeps the labels, and the rights follow them and the configuration', async () => {
  const till = await install(member);
  const entry = { ...till.certificate, name: 'till', clusterSelector: 'env=prod' };
  const config = { ...inFolder, certificates: [shop.certificate, entry] };
  const cli = await start(config);
  const mayRead = ({ namespace }: typeof shop) =>
    isAllowed(member.admin, ACCOUNT, {
      verb: 'get',
      group: '',
      resource: 'secrets',
      namespace,
      name: 'tls',
    });

  await cli.succeed('enroll one');
  expect((await stat(join(cli.folder, 'clusters/one.yaml'))).mode & 0o077).toBe(0);
  expect([await mayRead(shop), await mayRead(till)]).toEqual([true, false]);

  await cli.succeed('enroll one --labels env=prod');
  expect((await cli.succeed('enroll one')).writes).toEqual([]);
  expect((await cli.succeed('status')).of('one', 'till').state).toBe('Healthy');

  await cli.configure({ ...config, certificates: [entry] });
  expect((await cli.succeed('enroll one')).writes).toContain(
    `one delete Role/${shop.namespace}/certrotor-fleet`,
  );
  await eventually('the right is gone', async () => !(await mayRead(shop)));

  await cli.succeed('unenroll one');
  expect(await readdir(join(cli.folder, 'clusters'))).toEqual([]);
  await till.remove();
});

test('a product that is installed later names the one command that mends it', async () => {
  const late = { name: 'late', secret: 'late/tls', service: 'late/webhook' };
  const cli = await start({ ...inFolder, certificates: [shop.certificate, late] });
  expect((await cli.succeed('enroll one')).of('one').warnings).toEqual([
    expect.stringContaining('in late: no such namespace'),
  ]);
  expect((await member.admin.send('GET', '/api/v1/namespaces/late')).status).toBe(404);
  expect((await cli.succeed('status')).of('one', 'late').reason).toBe('NamespaceMissing');

  const product = await install(member, { namespace: 'late' });
  const status = await cli.run('status');
  expect(status.of('one', shop.certificate.name).state).toBe('Healthy');
  expect(status.of('one', 'late')).toMatchObject({ state: 'Broken', reason: 'Forbidden' });

  await cli.succeed(/^ {2}certrotor (.*)$/m.exec(status.of('one', 'late').message)![1]!);
  expect((await cli.succeed('status')).of('one', 'late').state).toBe('Healthy');
  await cli.succeed('unenroll one');
  await product.remove();
});

test('a cluster that fails stops no other, and a second run finishes the job', async () => {
  const reader = await member.limitedUser('reader', []);
  const cli = await start(inFolder, { gone: GONE, hub: hub.adminAccess, one: reader });
  const first = await cli.run('enroll --all');
  expect(first.code).toBe(1);
  expect(first.stderr).toContain('3 of 3 clusters done');
  expect(first.results.map(({ cluster, reason }) => [cluster, reason])).toEqual([
    ['one', 'Forbidden'],
    ['gone', 'ConnectionFailed'],
    ['hub', 'Enrolled'],
  ]);

  await cli.useContexts(both);
  const second = await cli.succeed('enroll --all');
  expect(second.writes.filter((write) => !write.startsWith('one '))).toEqual([]);
  await cli.succeed('unenroll hub one');
});

test('contexts of any name are stored, and two that lead to one cluster give one member', async () => {
  const before = await state();
  const arn = 'arn:aws:eks:eu-west-1:111122223333:cluster/Prod_1';
  const byName = {
    ...member.adminAccess,
    server: member.adminAccess.server.replace('127.0.0.1', 'localhost'),
  };
  const cli = await start(inHub, {
    hub: hub.adminAccess,
    [arn]: member.adminAccess,
    same: member.adminAccess,
    byName,
  });

  const first = await cli.succeed(`enroll ${arn} same --context hub`);
  expect((await cli.succeed('enroll same')).of('same').reason).toBe('SameCluster');
  expect(first.of('same').reason).toBe('SameCluster');
  expect((await cli.succeed('enroll byName')).of('byName').reason).toBe('SameCluster');
  expect((await cli.succeed('clusters')).results.map(({ cluster }) => cluster)).toEqual([arn]);

  expect((await cli.run('unenroll byName')).of('byName').message).toContain('It is enrolled as');
  await cli.succeed(`unenroll ${arn}`);
  expect(await state()).toEqual(before);
});

test("the hub as a member is reached at the hub's own address, and renews there", async () => {
  const byName = {
    ...hub.adminAccess,
    server: hub.adminAccess.server.replace('127.0.0.1', 'localhost'),
  };
  const cli = await start(inHub, { hub: byName });
  await cli.succeed('enroll hub --context hub');
  const { text, token } = await storedIn(hub.admin, 'fleet', 'hub');
  const value = encode(text.replace(byName.server, GONE.server));
  await hub.admin.merge('/api/v1/namespaces/fleet/secrets/hub', { data: { value } });
  // A token's end is in whole seconds, and the next must end later.
  await setTimeout(1000);

  expect((await cli.succeed('reconcile', 61 * DAY)).of('hub', 'credential').reason).toBe(
    'CredentialRenewed',
  );
  expect((await storedIn(hub.admin, 'fleet', 'hub')).token).not.toBe(token);
  await cli.succeed('unenroll hub');
});

test('a credential that was revoked is replaced, and a context that leads elsewhere replaces none', async () => {
  const cli = await start(inFolder);
  const file = join(cli.folder, 'clusters/one.yaml');
  await cli.succeed('enroll one');
  const first = await readFile(file, 'utf8');

  await cli.useContexts({ one: hub.adminAccess });
  const versions = await state('version');
  for (const command of ['enroll one', 'unenroll one'])
    expect((await cli.run(command)).of('one').message).toContain('another cluster of this name');
  expect([await state('version'), await readFile(file, 'utf8')]).toEqual([versions, first]);

  await cli.useContexts(both);
  await member.admin.delete('/api/v1/namespaces/kube-system/serviceaccounts/certrotor-fleet');
  await eventually('the token is refused', async () => (await cli.run('clusters')).code === 1);
  expect((await cli.run('status')).of('one', 'credential')).toMatchObject({
    reason: 'Unauthorized',
    message: expect.stringMatching(/\n {2}certrotor enroll one$/),
  });
  await cli.succeed('enroll one');
  expect(await readFile(file, 'utf8')).not.toBe(first);
  await cli.succeed('clusters');
  await cli.succeed('unenroll one');
});

test('a cluster that is listed already keeps its credential, which gets the rights', async () => {
  await member.admin.create('/api/v1/namespaces/default/serviceaccounts', {
    metadata: { name: 'own' },
  });
  const own = kubeconfig({ listed: await accountAccess(member, 'default', 'own') });
  const cli = await start({ clusters: [{ kubeconfig: './own' }] });
  await writeFile(join(cli.folder, 'own'), own);
  const before = await state();

  const { message } = (await cli.run('clusters')).of('listed');
  expect(message).toMatch(/\n {2}certrotor enroll listed$/);
  expect((await cli.succeed('enroll listed')).of('listed').reason).toBe('Enrolled');
  expect((await cli.succeed('enroll one')).writes).toEqual([]);
  expect((await cli.succeed('clusters --watch')).of('listed').missingPermissions).toEqual([]);
  expect((await cli.succeed('unenroll listed')).of('listed').warnings).toEqual([
    expect.stringContaining('Remove it from'),
  ]);
  expect([await state(), await readFile(join(cli.folder, 'own'), 'utf8')]).toEqual([before, own]);
});

test("cert-manager's CRDs come where they are absent, and go only while they are empty", async () => {
  const crds = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
  const count = async () => (await hub.admin.get(crds)).items.length;
  const issuers = '/apis/cert-manager.io/v1/clusterissuers';
  const cli = await start({ ...inFolder, certificates: null, certManager: {} });
  await cli.succeed('enroll hub');
  expect(await count()).toBe(3);
  const issuer = {
    apiVersion: 'cert-manager.io/v1',
    kind: 'ClusterIssuer',
    metadata: { name: 'a' },
  };
  await eventually('they are served', () =>
    hub.admin.create(issuers, { ...issuer, spec: { selfSigned: {} } }),
  );
  await cli.succeed('reconcile');

  expect((await cli.succeed('unenroll hub')).of('hub').message).toContain('CRDs stay');
  expect((await cli.succeed('enroll hub')).writes.join()).not.toContain('CustomResource');
  await hub.admin.delete(`${issuers}/a`);
  await cli.succeed('unenroll hub');
  await eventually('they are gone', async () => (await count()) === 0);
});

test('unenroll refuses during a rotation, and --force forgets a cluster that is gone', async () => {
  const till = await install(member);
  const cli = await start({ ...inFolder, certificates: [till.certificate], defaults: {} });
  await cli.succeed('enroll one');
  await cli.succeed('rotate --all --ca');

  const versions = await state('version');
  const refused = await cli.run('unenroll one');
  expect([refused.code, refused.of('one').message]).toEqual([
    1,
    expect.stringContaining('a rotation is under way'),
  ]);
  expect(await state('version')).toEqual(versions);

  await cli.useContexts({ hub: hub.adminAccess });
  expect(await cli.run('unenroll one')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--force'),
  });
  expect((await cli.succeed('unenroll one --force')).of('one').message).toContain('may remain');
  expect(await readdir(join(cli.folder, 'clusters'))).toEqual([]);

  await cli.useContexts(both);
  await cli.succeed('unenroll one --force');
  expect((await census(member.admin)).join()).not.toContain('certrotor-fleet');
  await till.remove();
});

test.for([
  ['enroll', inHub, 'give a context, or --all'],
  ['enroll one --all', inHub, 'not both'],
  ['enroll one onee', inFolder, 'there is no context "onee"; did you mean "one"?'],
  ['enroll one --labels env', inHub, 'KEY=VALUE'],
  ['enroll one --kubeconfig ./missing', inHub, 'no such file'],
  ['enroll --all --cluster one', inHub, 'as arguments'],
  ['enroll one', inHub, 'no chart of certrotor that lists clusters'],
  ['enroll one --context one', inHub, "neither certrotor's chart nor the namespace fleet"],
  ['enroll one --hub-account fleet/certroter', inHub, 'no service account fleet/certroter'],
  ['enroll one', { clusters: [{ kubeconfig: './one.yaml' }] }, 'no such file'],
  ['enroll one', { clusters: [{ kubeconfig: './admin', contexts: ['hub'] }] }, 'nowhere to store'],
  [
    'enroll one --context hub',
    { clusters: [{ secrets: { namespace: 'fleet', selector: 'a in (b,c)' } }] },
    'would list "one"',
  ],
  [
    'enroll one',
    { clusters: ['a', 'b'].map((env) => ({ kubeconfig: env, labels: { env } })) },
    'choose one',
  ],
  ['enroll one', { ...inHub, servcie: 'a' }, 'servcie'],
  ['unenroll onee', inFolder, 'there is no context "onee"'],
] as const)('%s is refused, and changes nothing', async ([command, config, message]) => {
  const cli = await start(config);
  const versions = await state('version');
  expect(await cli.print(command)).toMatchObject({
    code: 2,
    stdout: '',
    stderr: expect.stringContaining(message),
  });
  expect([await state('version'), await readdir(cli.folder)]).toEqual([
    versions,
    ['admin', 'certrotor.yaml'],
  ]);
});

test('what enroll did not make is never overwritten, bound or released', async () => {
  const secrets = '/api/v1/namespaces/fleet/secrets';
  await hub.admin.create(secrets, { metadata: { name: 'one' }, stringData: { value: 'theirs' } });
  await member.admin.create(`${RBAC}/clusterroles`, { metadata: { name: 'theirs' } });
  const cli = await start(inHub);
  const versions = await state('version');
  const refusal = async (command: string) => (await cli.run(command)).of('one');

  expect((await refusal('enroll one --context hub')).message).toContain(
    'Secret/fleet/one is in the way',
  );
  expect((await refusal('unenroll one --context hub')).message).toContain('It is not enrolled');
  await cli.configure({ ...work, clusters: [{ kubeconfig: './admin' }] });
  expect((await refusal('enroll one')).message).toContain("the administrator's own credential");
  await cli.configure(work);
  expect((await refusal('enroll one')).message).toContain('has no release');
  expect(await state('version')).toEqual(versions);

  await cli.configure({ ...work, ...inFolder });
  expect((await refusal('enroll one --name theirs')).message).toContain(
    'ClusterRole/theirs exists',
  );
  await cli.succeed('unenroll one --name theirs');
  expect(await state('version')).toEqual(versions);
  await hub.admin.delete(`${secrets}/one`);
});

test("discover --merge looks at an enrolled cluster with the administrator's context of its name and address", async () => {
  const watching = { ...inFolder, discovery: {} };
  const cli = await administrator(hub.folder, { one: member.adminAccess }, watching);
  await cli.succeed('enroll one --name merging');
  const merge = (flags: string) => cli.print(`discover --merge --dry-run${flags}`);

  expect((await merge('')).stderr).toContain('needs permission to get secrets');
  const asAdministrator = await merge(' --kubeconfig admin');
  expect(asAdministrator.code).toBe(0);
  expect(asAdministrator.stdout).toContain(`secret: ${shop.certificate.secret}`);

  await cli.useContexts({ one: hub.adminAccess });
  expect((await merge(' --kubeconfig admin')).stderr).toContain('--kubeconfig has one, which');
  await cli.useContexts({ one: member.adminAccess });
  await cli.succeed('unenroll one');
});
