import { type ChildProcess, fork } from 'node:child_process';
import type { Socket } from 'node:net';
import { fileURLToPath } from 'node:url';
import { NO_CLOUD } from './clouds.js';
import { Crash } from './crash.js';

export interface Command {
  readonly args: readonly string[];
  readonly folder: string;
  readonly env: NodeJS.ProcessEnv;
  readonly clock: { readonly passed: number; readonly skew: number };
}

export interface Exit {
  /** Null when it was killed. */
  readonly code: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

const HOST = fileURLToPath(new URL('warm-process-host.js', import.meta.url));
/** Each run leaves a copy of the entry behind, with whatever that has set up. */
const MOST_RUNS = 100;
const idle = new Set<ChildProcess>();
const runs = new WeakMap<ChildProcess, number>();

function start(): ChildProcess {
  const child = fork(HOST, {
    env: NO_CLOUD,
    execArgv: [],
    stdio: ['pipe', 'ignore', 'pipe', 'ipc'],
  });
  return child.on('exit', () => idle.delete(child));
}

function keepAlive(child: ChildProcess, how: 'ref' | 'unref'): void {
  for (const handle of [child, child.channel, child.stdin as Socket, child.stderr as Socket])
    handle?.[how]();
}

/** Runs `program` as Node would, in a process that runs one command after another. Rejects if that ends. */
export function runInWarmProcess(program: string, command: Command): Promise<Exit> {
  // The one that was used last is the warmest.
  const child = [...idle].at(-1) ?? start();
  idle.delete(child);
  keepAlive(child, 'ref');
  return new Promise((resolve, reject) => {
    let lastWords = '';
    const hear = (chunk: Buffer) => (lastWords += chunk);
    const died = (code: number | null) =>
      reject(new Crash(`${command.args.join(' ')} crashed (exit ${code})\n${lastWords}`));
    child.stderr?.on('data', hear);
    child.once('close', died).once('message', (exit: Exit) => {
      child.off('close', died).stderr?.off('data', hear);
      keepAlive(child, 'unref');
      const count = (runs.get(child) ?? 0) + 1;
      runs.set(child, count);
      if (count < MOST_RUNS) idle.add(child);
      else child.kill();
      resolve(exit);
    });
    child.send({ program, ...command });
  });
}
