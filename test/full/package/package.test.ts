import { mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished } from 'vitest';
import { encode } from '../../support/cluster/client.js';
import { ROOT } from '../../support/programs/cache.js';
import { awsEnvironment } from '../../support/programs/moto.js';
import { listen } from '../../support/programs/processes.js';
import { nodeBin } from '../../support/programs/tools.js';
import { expectNewPodToWork, useCluster } from '../../support/scenario.js';
import { startTokenService } from '../../support/token-service.js';
import { ca, standIn, status } from '../../unit/kube/stand-in.js';
import { release, run } from './release.js';

const nodes = { '20.19': await nodeBin('20.19'), '24': await nodeBin('24') };
const { test } = await useCluster();
const outside = await mkdtemp(join(tmpdir(), 'certrotor-install-'));
afterAll(() => rm(outside, { recursive: true, force: true }));
const sources = await release(outside);

const TSC = join(ROOT, 'node_modules/typescript/bin/tsc');
const SHIPPED = [
  /^(package\.json|README\.md|LICENSE|docs\/certrotor\.schema\.json)$/,
  /^dist\/bundle\/npm\/([\w/.-]+\.js|package\.json|THIRD-PARTY-NOTICES\.txt)$/,
  /^dist\/functions\/library\.d\.ts$/,
];

const PROGRAM = `
  import { ready, reconcile, type Result } from 'certrotor';
  export async function keep(config: string): Promise<Result[]> {
    await reconcile({ config });
    return ready({ config });
  }
  // @ts-expect-error A timeout is a number.
  export const wrong = () => ready({ config: {}, timeout: '5m' });`;

const MAX_MEGABYTES = 90;

async function megabytesIn(folder: string): Promise<number> {
  return parseInt((await run('du', ['-sm', folder])).stdout);
}

/** Notes what it is asked, and has no secret and no key. */
async function startAws() {
  const calls: unknown[] = [];
  const aws = createServer(({ headers }, response) => {
    calls.push(headers['x-amz-target']);
    response.end('{"SecretList": []}');
  });
  onTestFinished(() => void aws.close());
  return { calls, onLoopback: awsEnvironment(`http://127.0.0.1:${await listen(aws)}`) };
}

test('a global install is small, and is a plugin of kubectl too', async () => {
  const prefix = join(outside, 'global');
  await run('npm', ['install', '--global', '--prefix', prefix, '--no-audit', sources.tarball]);

  expect(await megabytesIn(prefix)).toBeLessThan(MAX_MEGABYTES);
  const { version } = JSON.parse(await readFile(join(ROOT, 'package.json'), 'utf8'));
  for (const name of ['certrotor', 'kubectl-certrotor'])
    expect((await run(join(prefix, 'bin', name), ['--version'])).stdout).toContain(version);
});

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
    const args = ['install', '--omit=dev', '--no-audit', '--no-fund', ...strict, sources[source]];
    await run('npm', args, { cwd, env: { ...process.env, PATH: env.PATH } });
  });

  test('it is small, and the library loads the dependencies that are installed', async () => {
    expect(await megabytesIn(join(cwd, 'node_modules'))).toBeLessThan(MAX_MEGABYTES);

    const folder = join(installed, 'dist/bundle/npm');
    const files = (await readdir(folder, { recursive: true })).filter((f) => f.endsWith('.js'));
    const code = (await Promise.all(files.map((f) => readFile(join(folder, f), 'utf8')))).join();
    const { dependencies } = JSON.parse(await readFile(join(installed, 'package.json'), 'utf8'));
    const isImported = (name: string) => new RegExp(`(from|import\\(?)"${name}["/]`).test(code);
    // The library takes no events.
    expect(Object.keys(dependencies).filter((name) => !isImported(name))).toEqual(['cloudevents']);
  });

  test('the CLI issues a certificate that the API server accepts', async ({ scenario }) => {
    const { shop, cli } = await scenario({ secret: 'absent' });
    const says = (text: string) => ({ stdout: expect.stringContaining(text), stderr: '' });
    const options = { cwd: cli.folder, env };

    expect(await run(certrotor, ['reconcile'], options)).toEqual(says('still starting'));

    await expectNewPodToWork(shop);
    expect(await run(certrotor, ['status', '--live'], options)).toEqual(says('Healthy'));
  });

  test('the CLI calls AWS without a warning from the SDK', async () => {
    const { calls, onLoopback } = await startAws();
    const clusters = [{ awsSecretsManager: { prefix: 'clusters/', region: 'eu-west-1' } }];
    const certificates = [{ name: 'shop', secret: 'shop/tls', service: 'shop/webhook' }];
    await writeFile(join(cwd, 'certrotor.yaml'), JSON.stringify({ clusters, certificates }));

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

  test('the library reaches all three clouds with nothing more installed', async ({ scenario }) => {
    const { shop, cli } = await scenario({ secret: 'absent' });
    const { calls, onLoopback } = await startAws();
    const tokens = await startTokenService(cli.folder);
    onTestFinished(tokens.stop);
    const { url: server, requests } = await standIn(status(403));
    const logins = Object.entries({
      eks: 'aws eks get-token --cluster-name eks',
      gke: 'gke-gcloud-auth-plugin',
      aks: 'kubelogin get-token --server-id 6dae42f8-4368-4678-94ff-3960e28e3630 --login msi',
    });
    const apiVersion = 'client.authentication.k8s.io/v1beta1';
    const clouds = {
      clusters: [
        { name: 'it', cluster: { server, 'certificate-authority-data': encode(ca.cert) } },
      ],
      contexts: logins.map(([name]) => ({ name, context: { cluster: 'it', user: name } })),
      users: logins.map(([name, line]) => {
        const [command, ...args] = line.split(' ');
        return { name, user: { exec: { apiVersion, command, args } } };
      }),
    };
    await writeFile(join(cli.folder, 'clouds'), JSON.stringify(clouds));
    const issuer = { awsKms: { keyId: 'alias/ca', certificate: { inline: ca.cert } } };
    const config = {
      clusters: [
        ...['kubeconfig', 'clouds'].map((name) => ({ kubeconfig: join(cli.folder, name) })),
        { awsSecretsManager: { prefix: 'clusters/' } },
      ],
      certificates: [{ ...shop.certificate, issuer }],
    };
    const main = `import { CertrotorError, reconcile } from 'certrotor';
                  await reconcile({ config: JSON.parse(process.argv[1]) });
                  console.log(await reconcile({ config: {} }).catch((e) => e instanceof CertrotorError));`;
    const inClouds = {
      ...onLoopback,
      GCE_METADATA_HOST: tokens.metadata,
      CLOUD_RUN_JOB: 'test',
      AZURE_POD_IDENTITY_AUTHORITY_HOST: `http://${tokens.metadata}`,
      // An installed plugin would be run in place of the login.
      PATH: cli.folder,
      HOME: cwd,
    };

    const args = ['--input-type=module', '-e', main, JSON.stringify(config)];
    const exit = await run(join(nodes[version], 'node'), args, { cwd, env: inClouds });

    expect(exit).toEqual({ stdout: 'true\n', stderr: '' });
    expect(new Set(calls)).toEqual(
      new Set(['secretsmanager.ListSecrets', 'TrentService.GetPublicKey']),
    );
    expect(tokens.issued).toHaveLength(2);
    expect(requests.map(({ headers }) => headers.authorization)).toEqual(
      expect.arrayContaining([
        expect.stringContaining('Bearer k8s-aws-v1.'),
        ...tokens.issued.map((token) => `Bearer ${token}`),
      ]),
    );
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

  test('it has the JSON Schema, and the licences of what it embeds', async () => {
    const schema = createRequire(`${cwd}/`).resolve('certrotor/docs/certrotor.schema.json');
    expect(JSON.parse(await readFile(schema, 'utf8')).properties).toHaveProperty('certificates');

    const notices = join(installed, 'dist/bundle/npm/THIRD-PARTY-NOTICES.txt');
    const text = await readFile(notices, 'utf8');
    for (const name of ['zod', 'yaml', '@aws-sdk/core']) {
      expect(text).toContain(`\n${name} `);
      const licence = await readFile(join(ROOT, 'node_modules', name, 'LICENSE'), 'utf8');
      expect(text).toContain(licence.trim());
    }
  });
});
