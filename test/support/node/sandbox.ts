import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { eventually } from '../eventually.js';
import { type Daemon, startDaemon, temporaryFolder } from '../programs/processes.js';
import { cgroupHierarchies } from './cgroups.js';

const SCRIPT = fileURLToPath(new URL('sandbox.sh', import.meta.url));

export type Sandbox = Awaited<ReturnType<typeof startSandbox>>;

/**
 * Namespaces with no link to the outside, and cgroups of their own. Inside, the machine's files are
 * read-only but for `folder`. All of it goes when this process ends, however it ends.
 */
export async function startSandbox(environment: Record<string, string>) {
  const hierarchies = cgroupHierarchies();
  const folder = temporaryFolder();
  const lines = hierarchies.map(({ mount, parent }) => `${mount} ${parent}\n`);
  await writeFile(join(folder, 'cgroups'), lines.join(''));

  // In a session of its own, so that it outlives a signal to our process group and can clean up.
  const owner = spawn(SCRIPT, ['run', folder], {
    env: environment,
    detached: true,
    stdio: ['pipe', 'ignore', 'pipe'],
  });
  const ended = Promise.all([text(owner.stderr), once(owner, 'exit')]);
  const hasEnded = () => owner.exitCode !== null;
  await eventually('the sandbox is up', () => hasEnded() || readFile(join(folder, 'pid'), 'utf8'));
  if (hasEnded()) throw new Error(`The sandbox did not start:\n${(await ended)[0]}`);

  const settings = Object.entries({ ...environment, HOME: '/run', TMPDIR: '/run' });
  const inside = ['-i', ...settings.map((each) => each.join('=')), SCRIPT, 'enter', folder];
  return {
    folder,
    /** Resolves with its output, unless it fails. */
    run: async (...command: string[]): Promise<string> =>
      (await promisify(execFile)('env', [...inside, ...command])).stdout,
    startDaemon: (program: string, args: readonly string[], log: string): Daemon =>
      startDaemon('env', [...inside, program, ...args], log),
    async stop(): Promise<void> {
      owner.stdin.destroy();
      await ended;
    },
  };
}
