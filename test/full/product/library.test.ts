import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFile, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect } from 'vitest';
import { CertrotorError, ready, reconcile } from '../../../functions/library.js';
import { bundle } from '../../../scripts/bundle.js';
import { eventually } from '../../support/eventually.js';
import { CACHE } from '../../support/programs/cache.js';
import { nodeBin } from '../../support/programs/tools.js';
import { useSharedCluster } from '../../support/scenario.js';
import { mount } from '../../support/cluster/volume.js';
import { POD } from '../../support/webhook/install.js';

const { plane, test, admin } = await useSharedCluster();
const run = promisify(execFile);
const TSC = resolve('node_modules/typescript/bin/tsc');

/** A project with certrotor installed. Its dependencies are found further up, in ours. */
const project = await mkdtemp(join(CACHE, 'consumer-'));
afterAll(() => rm(project, { recursive: true }));
beforeAll(async () => {
  const installed = join(project, 'node_modules/certrotor');
  const types = [TSC, '--noCheck', '--emitDeclarationOnly', '--outDir', join(installed, 'dist')];
  await run(process.execPath, types);
  await bundle('npm', join(installed, 'dist/bundle/npm'));
  await copyFile('package.json', join(installed, 'package.json'));
  await copyFile('docs/examples/operator.mjs', join(project, 'operator.mjs'));
  await writeFile(join(project, 'package.json'), '{"name": "consumer", "type": "module"}');
}, 180_000);

test.concurrent(
  'the example serves admissions once its certificate is mounted',
  async ({ scenario, onTestFinished }) => {
    const { shop, cli } = await scenario({ secret: 'absent', targets: ['validating'] });
    const certs = join(cli.folder, 'certs');
    const env = {
      HOME: cli.folder,
      KUBECONFIG: join(cli.folder, 'kubeconfig'),
      NAMESPACE: shop.namespace,
      CERT_DIR: certs,
      HOST: '127.0.0.1',
      PORT: '0',
    };
    const child = spawn(process.execPath, ['operator.mjs'], { cwd: project, env });
    onTestFinished(() => void child.kill('SIGKILL'));
    let output = '';
    for (const stream of [child.stdout, child.stderr])
      stream.on('data', (text) => (output += text));

    await eventually('it has reconciled', () => output.includes('\n'));
    expect(output).toMatch(
      /^webhook is Unknown\. It is still starting.*\nTrusted by its target\.\n$/,
    );
    await mount(certs, await shop.data());
    const port = await eventually('it serves', () => /Serving on port (\d+)/.exec(output)?.[1]);

    await shop.untilRefused();
    await plane.network.run(shop.namespace, POD, Number(port));
    const create = () =>
      admin.create(`/api/v1/namespaces/${shop.namespace}/configmaps?dryRun=All`, {
        metadata: { name: 'admitted' },
      });
    await eventually('the API server accepts its answer', () => create().then(() => true));

    child.kill('SIGTERM');
    expect(await once(child, 'exit')).toEqual([0, null]);
  },
);

test.concurrent(
  'it prints nothing, and leaves no socket, timer or handler',
  async ({ scenario }) => {
    // Its pod runs, so a port-forward is among the sockets.
    const { cli } = await scenario();
    const script = `
    import { Socket } from 'node:net';
    const sockets = new Set();
    const { connect } = Socket.prototype;
    Socket.prototype.connect = function (...args) {
      sockets.add(this);
      return connect.apply(this, args);
    };
    const handlers = process.eventNames();
    const library = await import('certrotor');
    await library.reconcile({ config: process.argv[1] });
    await library.ready({ config: process.argv[1], timeout: 3_600_000 });
    await new Promise(setImmediate);
    console.log(JSON.stringify({
      exports: Object.keys(library),
      connected: sockets.size > 0,
      open: [...sockets].filter((socket) => !socket.destroyed).length,
      timers: process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length,
      handlers: process.eventNames().filter((name) => !handlers.includes(name)),
    }));`;
    const args = ['--input-type=module', '-e', script, join(cli.folder, 'certrotor.yaml')];
    const { stdout, stderr } = await run(process.execPath, args, { cwd: project, env: {} });

    expect(stderr).toBe('');
    expect(JSON.parse(stdout)).toEqual({
      exports: ['CertrotorError', 'ready', 'reconcile'],
      connected: true,
      open: 0,
      timers: 0,
      handlers: [],
    });
  },
);

test.concurrent('on Node 24 it causes no warning', async ({ scenario }) => {
  const node = join(await nodeBin('24'), 'node');
  const { shop, cli } = await scenario({ secret: 'absent' });
  const script = `const { reconcile } = await import('certrotor');
                  console.log((await reconcile({ config: process.argv[1] }))[0].state);`;
  const args = ['--input-type=module', '-e', script, join(cli.folder, 'certrotor.yaml')];

  const output = () => run(node, args, { cwd: project, env: {} });

  expect(await output()).toEqual({ stdout: 'Unknown\n', stderr: '' });
  await shop.pod.restart();
  expect(await output()).toEqual({ stdout: 'Healthy\n', stderr: '' });
});

test.concurrent('its types stand alone, and check without skipLibCheck', async () => {
  await writeFile(
    join(project, 'use.ts'),
    `import { ready, reconcile, type Result } from 'certrotor';
     export const results: Result[] = await reconcile({ config: {}, signal: AbortSignal.abort() });
     // @ts-expect-error A timeout is a number.
     await ready({ config: 'certrotor.yaml', timeout: '5m' });`,
  );
  const compilerOptions = { strict: true, module: 'nodenext', lib: ['es2023'], types: ['node'] };
  const tsconfig = JSON.stringify({ compilerOptions, files: ['use.ts'] });
  await writeFile(join(project, 'tsconfig.json'), tsconfig);

  const { stdout } = await run(process.execPath, [TSC, '-p', project, '--noEmit', '--listFiles']);

  const ours = stdout.split('\n').filter((file) => file.includes('node_modules/certrotor/'));
  expect(ours).toEqual([expect.stringContaining('library.d.ts')]);
});

// Alone, so that the compilers above do not use up its timeout.
test('ready rejects with the last verdicts, until a reconcile', async ({ scenario }) => {
  const { shop, cli } = await scenario({ secret: 'absent' });
  const config = join(cli.folder, 'certrotor.yaml');

  await expect(ready({ config, timeout: 10_000 })).rejects.toMatchObject({
    code: 'NotReady',
    results: [{ name: 'shop', reason: 'CertificateMissing' }],
  });
  expect((await reconcile({ config }))[0]?.actions).not.toEqual([]);
  // A pod waits for this before it becomes ready, so it cannot wait for the pod.
  expect(await ready({ config })).toMatchObject([{ state: 'Unknown', reason: 'Starting' }]);
  await shop.pod.restart();
  expect(await ready({ config })).toMatchObject([{ state: 'Healthy', notAfter: expect.any(Date) }]);
});

test.concurrent.for([reconcile, ready])(
  'an abort ends a call that hangs (%#)',
  async (call, { scenario, proxy }) => {
    const stop = new AbortController();
    const reason = new Error('shutting down');
    const access = await proxy({ before: () => (stop.abort(reason), 'hang') });
    const { cli } = await scenario({ access });

    const config = join(cli.folder, 'certrotor.yaml');
    await expect(call({ config, signal: stop.signal })).rejects.toBe(reason);
  },
);

test.concurrent('an object is checked as a file is', async () => {
  const config = { certificates: [{ name: 'shop', secret: 'shop/tls', servce: 'shop/webhook' }] };

  const error = await reconcile({ config }).catch((caught) => caught);

  expect(error).toBeInstanceOf(CertrotorError);
  expect(error.code).toBe('InvalidInput');
  expect(error.message).toMatch(/^config: certificates\[0\]\.servce: unknown key.*service/m);
});
