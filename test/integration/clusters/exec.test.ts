import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { writeKubeconfig } from '../../support/cluster/kubeconfig.js';
import { confinedUser } from '../../support/cluster/rbac.js';
import { expectNewPodToWork, useSharedCluster } from '../../support/scenario.js';

const { plane, test } = await useSharedCluster();

test('a command lists clusters with a client certificate and a token, and then fails', async ({
  scenario,
}) => {
  const { shop, cli } = await scenario({ secret: 'absent' });
  const script = (text: string) =>
    writeFile(join(cli.folder, 'list-clusters'), `#!/bin/sh\n${text}\n`, { mode: 0o755 });
  await script(`/bin/cat "$1"`);
  const exec = { command: './list-clusters', args: ['printed'] };
  await cli.configure({ clusters: [{ exec }], certificates: [shop.certificate] });
  const account = await confinedUser(plane, `${shop.namespace}-listed`, { token: true });
  await account.grant(cli.folder);
  const clusters = { byCertificate: plane.product, byToken: account.access };
  await writeKubeconfig(join(cli.folder, 'printed'), clusters);

  await cli.succeed('reconcile --cluster byToken');
  await expectNewPodToWork(shop);
  expect((await cli.succeed('status')).results).toMatchObject([
    { cluster: 'byCertificate', state: 'Healthy' },
    { cluster: 'byToken', state: 'Healthy' },
  ]);
  expect((await cli.run('clusters')).stdout).toMatch(/"listedToken",\s*"renews": true/);

  await script(`/bin/cat "$1"; /bin/cat "$1" >&2; exit 7`);
  const { code, results, stdout, stderr } = await cli.run('reconcile');
  expect(code).toBe(1);
  expect(results).toMatchObject([
    {
      cluster: 'exec:list-clusters',
      state: 'Unreachable',
      message: expect.stringContaining('failed (exit code 7)'),
    },
  ]);
  expect(stdout + stderr).not.toMatch(/byToken|eyJ/);
});
