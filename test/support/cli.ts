import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { bundle } from '../../scripts/bundle.js';
import { NO_CLOUD } from './clouds.js';
import { Crash, showsCrash } from './crash.js';
import { CACHE, ROOT } from './programs/cache.js';
import { type Command, type Exit, runInWarmProcess } from './warm-process.js';

export type { Exit };

export const CLI = join(CACHE, 'bundle/cli/certrotor.js');

/** The flags that the image gives Node, for whatever measures memory. */
export const NODE_FLAGS =
  /^ENTRYPOINT .*/m
    .exec(readFileSync(join(ROOT, 'infra/Dockerfile'), 'utf8'))?.[0]
    .match(/--[^"]+/g) ?? [];

/** The tests run the CLI as it is shipped. */
export async function bundleCli(): Promise<void> {
  await bundle('cli', dirname(CLI));
}

export interface CliOptions {
  /** The working folder, and HOME too, so that the developer's own kubeconfig is out of reach. */
  readonly folder: string;
  readonly env?: NodeJS.ProcessEnv;
  /** Stands in for time passing: moves the process's clock, and the `Date` of every reply. */
  readonly clockAhead?: number;
  /** How many milliseconds the process's clock is ahead of the cluster's. */
  readonly clockSkew?: number;
  /** Aborting it is a SIGKILL, unless the reason is `SIGTERM`. */
  readonly kill?: AbortSignal;
  /** For a test of what a process keeps, such as a login. */
  readonly ownProcess?: boolean;
}

const READ_BY_EACH_COMMAND = /^(KUBECONFIG|CERTROTOR_CONFIG|K_SINK)$/;

/**
 * Runs the CLI as it is shipped, with none of this process's environment. Rejects if it crashes.
 *
 * Starting Node and warming it up takes most of a command's time, so a plain command runs in a
 * process that has run others. One that is given anything of a process's own gets a new one.
 */
export async function runCli(args: readonly string[], options: CliOptions): Promise<Exit> {
  const { folder, kill, ownProcess, clockAhead: passed = 0, clockSkew: skew = 0 } = options;
  const env = { ...NO_CLOUD, HOME: folder, ...options.env };
  const command = { args, folder, env, clock: { passed, skew } };
  const setsMore = Object.keys(options.env ?? {}).some((name) => !READ_BY_EACH_COMMAND.test(name));
  // Even when it is refused, serve goes on to end its process.
  const exit = await (ownProcess || kill || setsMore || args.includes('serve')
    ? runInNewProcess(command, kill)
    : runInWarmProcess(CLI, command));

  const expected = kill?.aborted ? [0, 1, 143, null] : [0, 1, 2];
  if (!expected.includes(exit.code) || showsCrash(exit.stdout + exit.stderr))
    throw new Crash(
      `certrotor ${args.join(' ')} crashed (exit ${exit.code})\n${exit.stdout}${exit.stderr}`,
    );
  return exit;
}

/** The flag with which Node runs the CLI on another clock: see clock.js. */
export function clockFlag(settings: Record<string, number>): string {
  const query = Object.entries(settings).map((pair) => pair.join('='));
  return `--import=${new URL(`clock.js?${query.join('&')}`, import.meta.url).href}`;
}

async function runInNewProcess(
  { args, folder, env, clock }: Command,
  kill?: AbortSignal,
): Promise<Exit> {
  const preload = clock.passed || clock.skew ? [clockFlag(clock)] : [];
  const child = spawn(process.execPath, [...preload, CLI, ...args], {
    cwd: folder,
    env,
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
