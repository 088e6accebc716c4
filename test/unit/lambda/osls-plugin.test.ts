import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { additionsFor } from '../../../functions/lambda/osls-plugin.js';
import { temporaryFolder } from '../../support/processes.js';

const folder = temporaryFolder();
afterAll(() => rmSync(folder, { recursive: true }));
const head =
  'apiVersion: certrotor/v1\nkind: Fleet\ncertificates: [{name: a, secret: a/b, service: a/c}]\n';
writeFileSync(join(folder, 'certrotor.yaml'), `${head}clusters: [{kubeconfig: ./clusters}]`);
writeFileSync(join(folder, 'local.yaml'), head);
for (const name of ['clusters', 'cluster']) mkdirSync(join(folder, name));

const parameters = {
  config: 'certrotor.yaml',
  files: './clusters/',
  secretsPrefix: 'a/',
  tokensPrefix: 'b/',
  fanOut: 'false',
  subnets: '',
  securityGroups: '',
};

test('a named folder is packaged with the configuration', async () => {
  const { patterns } = await additionsFor(folder, parameters);
  expect(patterns).toEqual(['certrotor.yaml', 'clusters', 'clusters/**']);
});

test.each([
  [{ files: '' }, 'add --param files=clusters'],
  [{ files: 'cluster' }, 'add --param files=clusters'],
  [{ files: '.' }, 'below the folder'],
  [{ config: '../certrotor.yaml' }, 'below the folder'],
  [{ config: 'other.yaml' }, 'there is no other.yaml'],
  [{ config: 'local.yaml' }, 'must list "clusters"'],
  [{ fanOut: 'yes' }, 'true or false'],
  [{ subnets: 'subnet-a' }, 'give both'],
  [{ secretsPrefix: '' }, 'secretsPrefix must be'],
])('%o stops the deployment', async (changed, cause) => {
  await expect(additionsFor(folder, { ...parameters, ...changed })).rejects.toThrow(cause);
});
