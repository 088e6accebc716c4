import { type ChildProcessByStdio, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import type { Readable } from 'node:stream';
import { systemCode } from './errors.js';
import { decodeText, MEBIBYTE } from './text.js';
import { roughly } from './time.js';

export interface Command {
  readonly command: string;
  readonly args: readonly string[];
  /** The whole of its environment. */
  readonly env: NodeJS.ProcessEnv;
  readonly timeout: number;
  readonly maxBytes: number;
  readonly signal?: AbortSignal;
}

export interface CommandFailure {
  /** Completes "the command ...". It quotes neither the arguments nor the output. */
  readonly cause: string;
  readonly isMissing?: true;
}

/** What a command prints, run with no shell and no input. Its stderr may hold secrets, and is dropped. */
export async function runCommand(given: Command): Promise<string | CommandFailure> {
  const { command, args, env, timeout, maxBytes, signal } = given;
  let child: ChildProcessByStdio<null, Readable, null> | undefined;
  let cause: string | undefined;
  const stop = (why: string): string => {
    cause ??= why;
    if (child?.pid) {
      child.kill('SIGKILL');
      // A grandchild may still hold the pipe, and would keep us alive through it.
      child.stdout.destroy();
    }
    return cause;
  };
  const timer = setTimeout(stop, timeout, `did not finish within ${roughly(timeout)}`);
  try {
    child = spawn(command, args, { env, stdio: ['ignore', 'pipe', 'ignore'], windowsHide: true });
    const chunks: Buffer[] = [];
    let size = 0;
    await once(child, 'spawn');
    child.stdout.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size > maxBytes) stop(`printed more than ${maxBytes / MEBIBYTE} MiB`);
      else chunks.push(chunk);
    });
    await once(child, 'close', { signal });
    if (child.exitCode === 0 && !cause) return decodeText(Buffer.concat(chunks));
    const end = child.signalCode ?? `exit code ${String(child.exitCode)}`;
    return { cause: cause ?? `failed (${end}); run it yourself to see why` };
  } catch (error) {
    const code = systemCode(error) ?? 'no code';
    // A script whose interpreter is missing fails in the same way.
    if (code === 'ENOENT' && !exists(given)) return { cause: 'is not installed', isMissing: true };
    const hint = code === 'EACCES' ? '; make it executable' : '';
    return { cause: stop(`could not be run (${code})${hint}`) };
  } finally {
    clearTimeout(timer);
  }
}

function exists({ command, env: { PATH = '' } }: Command): boolean {
  return /[/\\]/.test(command)
    ? existsSync(command)
    : PATH.split(delimiter).some((folder) => existsSync(join(folder, command)));
}
