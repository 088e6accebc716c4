import { once } from 'node:events';
import { mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { afterAll, beforeAll, describe, expect } from 'vitest';
import { ROOT } from '../../support/programs/cache.js';
import { nodeBin } from '../../support/programs/tools.js';
import { expectNewPodToWork, useCluster } from '../../support/scenario.js';
import { release, run } from './release.js';

const nodes = { '20.19': await nodeBin('20.19'), '24': await nodeBin('24') };
const { test } = await useCluster();
const outside = await mkdtemp(join(tmpdir(), 'certrotor-install-'));
afterAll(() => rm(outside, { recursive: true, force: true }));
const sources = await release(outside);

const TSC = join(ROOT, 'node_modules/typescript/bin/tsc');
const SHIPPED = [
  /^(package\.json|README\.md|LICENSE|docs\/certrotor\.schema\.json)$/,
  /^dist\/bundle\/cli\/([\w/.-]+\.js|package\.json|THIRD-PARTY-NOTICES\.txt)$/,
  /^dist\/functions\/library\.(js|d\.ts)$/,
  /^dist\/lib\/.+\.js$/,
];

const PROGRAM = `
  import { ready, reconcile, type Result } from 'certrotor';
  export async function keep(config: string): Promise<Result[]> {
    await reconcile({ config });
    return ready({ config });
  }
  // @ts-expect-error A timeout is a number.
  export const wrong = () => ready({ config: {}, timeout: '5m' });`;

test('the lockfile names no registry', async () => {
  expect(await readFile(join(ROOT, 'package-lock.json'), 'utf8')).not.toContain('"resolved"');
});

describe.for([
  ['tarball', '20.19'],
  ['tarball', '24'],
  ['git', '20.19'],
  ['git', '24'],
] as const)('from %s on Node %s', async ([source, version]) => {
  const cwd = await mkdtemp(join(outside, 'project-'));
  const installed = join(cwd, 'node_modules/certrotor');
  const certrotor = join(cwd, 'node_modules/.bin/certrotor');
  /** Nothing of the checkout, whose own tools `npm run` has put on the PATH. */
  const inherited = (process.env.PATH ?? '').split(delimiter).filter((f) => !f.startsWith(ROOT));
  const env = { PATH: '', HOME: cwd };

  beforeAll(async () => {
    env.PATH = [nodes[version], ...inherited].join(delimiter);
    expect((await run('node', ['--version'], { env })).stdout).toContain(`v${version}.`);
    await writeFile(join(cwd, 'package.json'), '{"private": true, "type": "module"}');
    // An install from git would hold the build tools to their `engines` too.
    const strict = source === 'tarball' ? ['--engine-strict'] : [];
    const args = ['install', '--no-audit', '--no-fund', ...strict, sources[source]];
    await run('npm', args, { cwd, env: { ...process.env, PATH: env.PATH } });
  });

  test('the CLI issues a certificate that the API server accepts', async ({ scenario }) => {
    const { shop, cli } = await scenario({ secret: 'absent' });
    const says = (text: string) => ({ stdout: expect.stringContaining(text), stderr: '' });
    const options = { cwd: cli.folder, env };

    expect(await run(certrotor, ['reconcile'], options)).toEqual(says('still starting'));

    await expectNewPodToWork(shop);
    expect(await run(certrotor, ['status', '--live'], options)).toEqual(says('Healthy'));
  });

  test('the CLI calls AWS without a warning from the SDK', async ({ onTestFinished }) => {
    const calls: unknown[] = [];
    const aws = createServer(({ headers }, response) => {
      calls.push(headers['x-amz-target']);
      response.end('{"SecretList": []}');
    }).listen(0, '127.0.0.1');
    onTestFinished(() => void aws.close());
    await once(aws, 'listening');
    const clusters = [{ awsSecretsManager: { prefix: 'clusters/', region: 'eu-west-1' } }];
    const certificates = [{ name: 'shop', secret: 'shop/tls', service: 'shop/webhook' }];
    await writeFile(join(cwd, 'certrotor.yaml'), JSON.stringify({ clusters, certificates }));
    const onLoopback = {
      AWS_ENDPOINT_URL: `http://127.0.0.1:${(aws.address() as AddressInfo).port}`,
      AWS_EC2_METADATA_DISABLED: 'true',
      AWS_ACCESS_KEY_ID: 'test',
      AWS_SECRET_ACCESS_KEY: 'test',
    };

    // A fleet without clusters may well be a failure.
    const options = { cwd, env: { ...env, ...onLoopback } };
    const { stderr } = await run(certrotor, ['status'], options).catch((exit) => exit);

    expect(calls).toContain('secretsmanager.ListSecrets');
    expect(stderr).not.toContain('Warning');
  });

  test('a program type-checks against the library, and does the same', async ({ scenario }) => {
    const { shop, cli } = await scenario({ secret: 'absent' });
    await writeFile(join(cwd, 'keep.ts'), PROGRAM);
    await run('node', [TSC, '--strict', '--module', 'nodenext', 'keep.ts'], { cwd, env });
    const main = `import { keep } from './keep.js';
                  console.log((await keep(process.argv[1]))[0].reason);`;

    const args = ['--input-type=module', '-e', main, join(cli.folder, 'certrotor.yaml')];
    expect(await run('node', args, { cwd, env })).toEqual({ stdout: 'Starting\n', stderr: '' });
    await expectNewPodToWork(shop);
    expect(await run('node', args, { cwd, env })).toEqual({ stdout: 'Valid\n', stderr: '' });
  });

  test('the package holds only what users need, and no key', async () => {
    const files = (await readdir(installed, { recursive: true, withFileTypes: true }))
      .filter((entry) => entry.isFile())
      .map(({ parentPath, name }) => join(parentPath, name).slice(installed.length + 1))
      .filter((path) => !path.startsWith('node_modules/'));

    expect(files.filter((path) => !SHIPPED.some((shape) => shape.test(path)))).toEqual([]);
    for (const path of files) {
      const text = await readFile(join(installed, path), 'utf8');
      expect(/PRIVATE KEY-----(\s|\\n)+[\w+/]{40}/.test(text), path).toBe(false);
    }
  });

  test('it has the JSON Schema, and the licences of what the CLI embeds', async () => {
    const schema = createRequire(`${cwd}/`).resolve('certrotor/docs/certrotor.schema.json');
    expect(JSON.parse(await readFile(schema, 'utf8')).properties).toHaveProperty('certificates');

    const notices = join(installed, 'dist/bundle/cli/THIRD-PARTY-NOTICES.txt');
    const text = await readFile(notices, 'utf8');
    for (const name of ['zod', 'yaml', '@aws-sdk/core']) {
      expect(text).toContain(`\n${name} `);
      const licence = await readFile(join(ROOT, 'node_modules', name, 'LICENSE'), 'utf8');
      expect(text).toContain(licence.trim());
    }
  });
});
