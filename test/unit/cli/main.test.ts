import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, describe, expect, it, vi } from 'vitest';
import { runProgram } from '../../../functions/cli/program.js';
import { UsageError } from '../../../lib/util/errors.js';
import { systemClock } from '../../../lib/util/time.js';

vi.setConfig({ testTimeout: 30_000 });

const folder = mkdtempSync(join(tmpdir(), 'certrotor-cli-'));
const config = join(folder, 'fleet.json');
const crowd = join(folder, 'crowd.json');

/** A stand-in for faults: it refuses every credential, and never answers for the cluster `silent`. */
const server = createServer((request, response) => {
  if (request.url?.startsWith('/silent')) server.emit('stalled');
  else response.writeHead(401).end();
});

beforeAll(async () => {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const names = ['eu', 'us', 'silent'];
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: names.map((name) => ({
      name,
      cluster: { server: `${address}/${name}`, 'insecure-skip-tls-verify': true },
    })),
    contexts: names.map((name) => ({ name, context: { cluster: name, user: 'me' } })),
    users: [{ name: 'me', user: {} }],
  };
  const certificate = (name: string, settings = {}) => ({
    name,
    secret: `a/${name}`,
    service: `a/${name}`,
    ...settings,
  });
  const fleet = (certificates: object[]) =>
    JSON.stringify({ clusters: [{ kubeconfig: 'kubeconfig' }], certificates });
  writeFileSync(join(folder, 'kubeconfig'), JSON.stringify(kubeconfig));
  writeFileSync(
    config,
    fleet([
      certificate('shop'),
      certificate('watched', { mode: 'monitor' }),
      certificate('edge', { clusterSelector: 'edge' }),
    ]),
  );
  writeFileSync(crowd, fleet(Array.from({ length: 1500 }, (_, i) => certificate(`c${i}`))));
});

afterAll(() => {
  server.closeAllConnections();
  server.close();
  rmSync(folder, { recursive: true });
});

describe('the program', () => {
  async function run(line: string, { isTTY = false, env = { CERTROTOR_CONFIG: config } } = {}) {
    const printed = { stdout: '', stderr: '' };
    const outcome = await runProgram(line.split(' '), {
      env,
      stdout: { write: (more) => (printed.stdout += more) },
      stderr: { isTTY, write: (more) => (printed.stderr += more) },
      clock: systemClock,
      signal: new AbortController().signal,
    });
    return { outcome, ...printed };
  }

  it('takes common flags before and after the command', async () => {
    const { stdout, outcome } = await run('--cluster eu -o json status --cluster u*');
    const clusters = JSON.parse(stdout).results.map(({ cluster }: { cluster: string }) => cluster);
    expect(new Set(clusters)).toEqual(new Set(['eu', 'us', '(fleet)']));
    expect(outcome).toBe('failed');
  });

  it('prefers --config to the environment', async () => {
    const { stdout } = await run(`plan --cluster eu --config ${config}`, {
      env: { CERTROTOR_CONFIG: 'absent' },
    });
    expect(stdout).toMatch(/Unreachable +Unauthorized/);
  });

  it('shows progress only on a terminal', async () => {
    expect((await run('reconcile --cluster eu')).stderr).toBe('');
    expect((await run('reconcile --cluster eu', { isTTY: true })).stderr).toContain(
      '1 of 1 cluster done',
    );
  });

  it('gives the ID with which to retry a rotation that failed', async () => {
    expect((await run('rotate shop --cluster eu')).stderr).toMatch(/--request-id [\da-f-]{36}/);
  });

  it.each([
    ['rotate shpo', 'did you mean "shop"?'],
    ['retire watched', 'mode: monitor'],
    ['rotate edge', 'no selected cluster has'],
    ['status shpo', 'did you mean "shop"?'],
    ['status edge', 'no selected cluster has'],
    ...[
      'status',
      'plan',
      'rotate shop',
      'wait shop',
      'clusters',
      'discover',
      'discover --merge',
      'manifests',
      'serve --port 0',
    ].map((command) => [
      `${command} --selector env=prod`,
      'no cluster matches the selector "env=prod"',
    ]),
  ])('refuses %s as bad usage', async (line, message) => {
    await expect(run(line)).rejects.toThrow(message);
    await expect(run(line)).rejects.toBeInstanceOf(UsageError);
  });
});

describe('a malformed command line', () => {
  it.each([
    [['status', '--state', 'due,brokn'], 'did you mean "Broken"?'],
    [['status', '--state', ''], 'choose from Broken'],
    [['status', '--selector', ' '], 'It is empty'],
    [['status', '-l', 'env in prod'], 'is not a label requirement'],
    [['plan', '-o', 'csv'], '-o csv is for status and scan'],
    [['plan', '-o', 'wide'], '-o wide is for status and scan'],
    [['scan', '-n', ''], 'It is empty'],
    [['scan', ''], 'It is empty'],
    [['scan', '--state', 'brokn'], 'did you mean "Broken"?'],
    [['discover', '--dry-run'], 'goes with --merge'],
  ])('%j is refused', async (args, message) => {
    let printed = '';
    const output = { write: (more: string) => (printed += more) };
    const { signal } = new AbortController();
    const host = { env: {}, stdout: output, stderr: output, clock: systemClock, signal };
    await expect(runProgram(args, host)).rejects.toMatchObject({ exitCode: 1 });
    expect(printed).toContain(message);
  });
});

describe('the process', () => {
  function start(...args: string[]) {
    const loader = pathToFileURL(resolve('node_modules/tsx/dist/loader.mjs')).href;
    const child = spawn(
      process.execPath,
      ['--import', loader, resolve('functions/cli/main.ts'), ...args],
      {
        cwd: folder,
        env: {},
      },
    );
    return { child, stderr: text(child.stderr), code: once(child, 'close').then(([code]) => code) };
  }

  it.each([
    [['--version'], 0, JSON.parse(readFileSync('package.json', 'utf8')).version],
    [['rotate', '--help'], 0, /Examples:.*Exit codes:/s],
    [[], 2, 'Usage:'],
    [['stauts'], 2, 'Did you mean status?'],
    [['status', '--config', ''], 2, 'It is empty'],
    [['status'], 2, /no certrotor.yaml in this folder.*certrotor scan.*certrotor discover/s],
  ])('given %j exits with %i', async (args, expected, message) => {
    const { child, stderr, code } = start(...args);
    const stdout = await text(child.stdout);
    expect(expected === 0 ? stdout : await stderr).toMatch(message);
    expect(await code).toBe(expected);
  });

  it('delivers the whole of a report that is larger than a pipe holds', async () => {
    const { child, code } = start('status', '--config', crowd, '--cluster', 'eu', '-o', 'json');
    expect(JSON.parse(await text(child.stdout)).results).toHaveLength(1500);
    expect(await code).toBe(1);
  });

  it('keeps quiet, and keeps its exit code, when the reader has gone', async () => {
    const { child, stderr, code } = start('status', '--config', config, '--cluster', 'eu');
    child.stdout.destroy();
    expect([await stderr, await code]).toEqual(['', 1]);
  });

  it('stops a request in flight on SIGTERM, and still reports', async () => {
    const { child, stderr, code } = start('reconcile', '--config', config, '--cluster', 'silent');
    await once(server, 'stalled');
    child.kill('SIGTERM');
    expect(await text(child.stdout)).toContain('Cancelled');
    expect(await stderr).toContain('Stopped.');
    expect(await code).toBe(143);
  });
});
