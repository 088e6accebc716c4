import { build } from 'esbuild';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, rename, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { CACHE, ROOT } from './cache.js';

export const CLI = join(CACHE, 'functions/cli/main.mjs');

/** Bundled, the CLI starts about three times faster, and the tests start it hundreds of times. */
export async function bundleCli(): Promise<void> {
  const { outputFiles } = await build({
    entryPoints: [join(ROOT, 'functions/cli/main.ts')],
    bundle: true,
    platform: 'node',
    format: 'esm',
    minifyWhitespace: true,
    write: false,
    banner: {
      js: "import { createRequire as bundleRequire } from 'node:module'; const require = bundleRequire(import.meta.url);",
    },
  });
  // Another test run may be reading the last bundle.
  const draft = `${CLI}.${process.pid}`;
  await mkdir(dirname(CLI), { recursive: true });
  await writeFile(draft, outputFiles.map((file) => file.text).join(''));
  await rename(draft, CLI);
}

export interface CliOptions {
  /** The working folder, and HOME too, so that the developer's own kubeconfig is out of reach. */
  readonly folder: string;
  readonly env?: NodeJS.ProcessEnv;
  /** How many milliseconds the process's clock runs ahead of the cluster's. */
  readonly clockAhead?: number;
  /** Aborting it is a SIGKILL. */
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
  { folder, env, clockAhead, kill }: CliOptions,
): Promise<Exit> {
  const shift = `const { now } = Date; Date.now = () => now() + ${clockAhead};`;
  const preload = clockAhead ? ['--import', `data:text/javascript,${shift}`] : [];
  const child = spawn(process.execPath, [...preload, CLI, ...args], {
    cwd: folder,
    env: { HOME: folder, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  kill?.addEventListener('abort', () => child.kill('SIGKILL'));
  const [stdout, stderr] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, 'close'),
  ]);
  return { code: child.exitCode, stdout, stderr };
}
