import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, it, vi } from 'vitest';
import { parse } from 'yaml';
import { version } from '../../../functions/cli/version.js';
import { bundleCli, CLI } from '../../support/cli.js';
import { commandsIn } from '../docs/manual.js';
import { run } from './run.js';

vi.setConfig({ testTimeout: 30_000, hookTimeout: 120_000 });

const folder = mkdtempSync(join(tmpdir(), 'certrotor-completion-'));
const bin = join(folder, 'bin');

beforeAll(async () => {
  await bundleCli();
  mkdirSync(bin);
  for (const name of ['certrotor', 'kubectl-certrotor']) symlinkSync(CLI, join(bin, name));
  writeFileSync(join(folder, 'my fleet.yaml'), '');
});
afterAll(() => rmSync(folder, { recursive: true }));

async function bash(script: string, ...args: string[]): Promise<string> {
  const env = { PATH: [bin, dirname(process.execPath), process.env.PATH].join(delimiter) };
  const options = { cwd: folder, env };
  return (await promisify(execFile)('bash', ['-c', script, 'bash', ...args], options)).stdout;
}

/** `words` are as bash breaks the line. It gives the function no `=` as the word to complete. */
async function offered(...words: string[]): Promise<string[]> {
  const script = `eval "$(certrotor completion bash)"
    COMP_WORDS=(certrotor "$@") COMP_CWORD=$#
    _certrotor certrotor "\${COMP_WORDS[$#]#=}"
    printf '%s\\n' "\${COMPREPLY[@]}"`;
  return (await bash(script, ...words)).split('\n').filter(Boolean);
}

it('bash is offered every command', async () => {
  expect(await offered('')).toEqual([...commandsIn((await run(['--help'])).stdout), 'help']);
});

it.each([
  [['re'], ['reconcile', 'retire', 'release']],
  [['--cluster', 'scan', 'sta'], ['status']],
  [['-l', 'app', '=', 'scan', 'sta'], ['status']],
  [
    ['rotate', '--wa'],
    ['--wait', '--waves'],
  ],
  [['rotate', '--kube'], ['--kubeconfig']],
  [['status', '-o', 'y'], ['yaml']],
  [['status', '--output', '=', 'w'], ['wide']],
  [
    ['status', '--output', '='],
    ['table', 'wide', 'json', 'yaml', 'html', 'csv'],
  ],
  [
    ['scan', '--state', 'Un'],
    ['Unreachable', 'Unknown'],
  ],
  [
    ['completion', ''],
    ['bash', 'zsh', 'fish'],
  ],
  [['completion', 'bash', ''], []],
  [['plan', '--config', 'my'], ['my fleet.yaml']],
  [['plan', '--kubeconfig', '=', 'my'], ['my fleet.yaml']],
  [['wait', '--cert-dir', 'b'], ['bin']],
  [['plan', '--cluster', ''], []],
])('bash completes %j', async (words, expected) => {
  expect(await offered(...words)).toEqual(expected);
});

it('what is typed stays text', async () => {
  expect(await offered('$(touch ran)', '--config', '`touch ran`')).toEqual([]);
  expect(readdirSync(folder)).not.toContain('ran');
});

it('another shell is refused with the choices', async () => {
  const stderr = expect.stringContaining('bash, zsh, fish');
  expect(await run(['completion', 'tcsh'])).toEqual({ code: 2, stdout: '', stderr });
});

it("as kubectl's plugin, usage and examples say kubectl certrotor", async () => {
  const help = await bash('kubectl-certrotor --help; kubectl-certrotor rotate --help');
  expect(help).toContain('Usage: kubectl certrotor rotate [options]');
  expect(help).toContain('  kubectl certrotor plan && kubectl certrotor reconcile');
  expect(help).not.toMatch(/^ {2}certrotor /m);
  expect(await bash('certrotor rotate --help')).toMatch(/^ {2}certrotor rotate kueue$/m);
});

it('version gives the version of the package in each format', async () => {
  expect((await run(['version'])).stdout).toContain(`certrotor ${version()} (`);
  const json: unknown = JSON.parse((await run(['version', '-o', 'json'])).stdout);
  expect(json).toMatchObject({ version: version() });
  expect(parse((await run(['version', '-o', 'yaml'])).stdout)).toEqual(json);
});
