import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { bundle } from '../../scripts/bundle.js';
import { NO_CLOUD } from './clouds.js';
import { CACHE } from './programs/cache.js';

export const CLI = join(CACHE, 'bundle/cli/certrotor.js');

/** The tests run the CLI as it is shipped. */
export async function bundleCli(): Promise<void> {
  await bundle('cli', dirname(CLI));
}

export interface CliOptions {
  /** The working folder, and HOME too, so that the developer's own kubeconfig is out of reach. */
  readonly folder: string;
  readonly env?: NodeJS.ProcessEnv;
  /** The program that runs it. Default: the one that runs the tests. */
  readonly node?: string;
  /** Stands in for time passing: moves the process's clock, and the `Date` of every reply. */
  readonly clockAhead?: number;
  /** How many milliseconds the process's clock is ahead of the cluster's. */
  readonly clockSkew?: number;
  /** Aborting it is a SIGKILL, unless the reason is `SIGTERM`. */
  readonly kill?: AbortSignal;
}

export interface Exit {
  /** Null when it was killed. */
  readonly code: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

/** Runs the real CLI as a child process, with none of this process's environment. */
export async function runCli(
  args: readonly string[],
  { folder, env, node = process.execPath, clockAhead = 0, clockSkew = 0, kill }: CliOptions,
): Promise<Exit> {
  const clock = new URL(`clock.js?passed=${clockAhead}&skew=${clockSkew}`, import.meta.url);
  const preload = clockAhead || clockSkew ? ['--import', clock.href] : [];
  const child = spawn(node, [...preload, CLI, ...args], {
    cwd: folder,
    env: { ...NO_CLOUD, HOME: folder, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  kill?.addEventListener('abort', () =>
    child.kill(kill.reason === 'SIGTERM' ? 'SIGTERM' : 'SIGKILL'),
  );
  const [stdout, stderr] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, 'close'),
  ]);
  return { code: child.exitCode, stdout, stderr };
}
