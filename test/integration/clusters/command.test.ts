import { X509Certificate } from 'node:crypto';
import { expect } from 'vitest';
import { runCli } from '../../support/cli.js';
import type { Access } from '../../support/cluster/client.js';
import { confinedUser } from '../../support/cluster/rbac.js';
import { createOperator } from '../../support/operator.js';
import { freePort } from '../../support/programs/processes.js';
import { useCluster } from '../../support/scenario.js';

const { plane, test } = await useCluster();
const certificate = (name: string) => ({ name, secret: `${name}/tls`, service: `${name}/hook` });
const certificates = [certificate('default'), certificate('absent')];

async function fleet(contexts: Record<string, Access>, settings = {}) {
  const { folder } = await createOperator(plane.folder, contexts, { certificates, ...settings });
  const run = (...flags: string[]) => runCli(['clusters', ...flags], { folder });
  async function json(...flags: string[]) {
    const { code, stdout } = await run('-o', 'json', ...flags);
    return { code, results: JSON.parse(stdout).results };
  }
  return { folder, run, json };
}

test('the printed RBAC leaves nothing missing, and only reviews are sent', async () => {
  const { user, access, grant } = await confinedUser(plane, 'granted');
  const { folder, json } = await fleet({ main: access });
  const before = await json();
  expect(before).toMatchObject({ code: 1, results: [{ state: 'Broken', reachable: true }] });
  expect(before.results[0].missingPermissions).toContainEqual({
    verb: 'patch',
    group: '',
    resource: 'secrets',
    namespace: 'default',
    name: 'tls',
  });

  await grant(folder);

  expect(await json()).toMatchObject({
    code: 0,
    results: [
      {
        cluster: 'main',
        kind: 'Cluster',
        source: expect.stringContaining(folder),
        missingPermissions: [],
      },
    ],
  });
  const watching = await json('--watch');
  expect(watching.code).toBe(1);
  expect(watching.results[0].message).toContain(
    'cannot list, watch secrets/tls in namespace default',
  );
  const writes = (await plane.requests(user)).filter(({ verb }) => verb !== 'get');
  expect(writes.filter(({ uri }) => !uri.includes('/selfsubjectaccessreviews'))).toEqual([]);
});

test('each cluster fails alone, and the worst come first', async ({ proxy }) => {
  const { json, run } = await fleet(
    {
      a: plane.product,
      down: { ...plane.product, server: `https://127.0.0.1:${await freePort()}` },
      hanging: await proxy({ before: () => 'hang' }),
      refused: { ...plane.product, credentials: { token: 'not-a-valid-token' } },
    },
    { requestTimeout: '10s' },
  );
  const unreachable = { state: 'Unreachable', reachable: false, missingPermissions: null };
  expect(await json()).toMatchObject({
    code: 1,
    results: [
      { ...unreachable, cluster: 'down', reason: 'ConnectionFailed' },
      { ...unreachable, cluster: 'hanging', reason: 'Timeout' },
      { ...unreachable, cluster: 'refused', reason: 'Unauthorized' },
      { cluster: 'a', state: 'Healthy' },
    ],
  });
  const { stdout } = await run('--cluster', 'a', '--cluster', 'refused');
  expect(stdout).toMatch(
    /^CLUSTER +STATE.*\nrefused +Unreachable +Unauthorized.*\n {4}the API server/,
  );
  expect(stdout).toContain('2 clusters: 1 unreachable, 1 healthy.');
  expect(stdout).not.toContain('not-a-valid-token');
});

test('a cluster that has no certificate is still asked', async () => {
  const refused = { ...plane.product, credentials: { token: 'not-a-valid-token' } };
  const elsewhere = [{ ...certificate('default'), clusterSelector: 'env=other' }];
  const { json } = await fleet({ a: plane.product, refused }, { certificates: elsewhere });
  expect((await json()).results).toMatchObject([{ reason: 'Unauthorized' }, { state: 'Healthy' }]);
});

test('-o yaml is a usage error', async () => {
  const { run } = await fleet({ a: plane.product });
  expect(await run('-o', 'yaml')).toMatchObject({ code: 2, stdout: '' });
});

test("a credential's end is shown, and one that is near is due", async () => {
  const everything = { apiGroups: ['*'], resources: ['*'], verbs: ['*'] };
  const hourly = await plane.limitedUser('hourly', [everything], 3600);
  const certified = await plane.certificateUser('certified');
  const cert = 'cert' in certified.credentials ? certified.credentials.cert : '';
  const { code, results } = await (
    await fleet({ hourly, certified, opaque: plane.product })
  ).json();
  const of = (name: string) => results.find(({ cluster }) => cluster === name);

  expect(code).toBe(0);
  expect(of('hourly')).toMatchObject({ state: 'Due', reason: 'CredentialExpiring' });
  expect((Date.parse(of('hourly').notAfter) - Date.now()) / 3_600_000).toBeCloseTo(1, 1);
  expect(of('certified').credential).toEqual({ kind: 'clientCertificate', renews: false });
  expect(Date.parse(of('certified').notAfter)).toBe(Date.parse(new X509Certificate(cert).validTo));
  expect(of('opaque')).toMatchObject({ state: 'Healthy', notAfter: null });
});
