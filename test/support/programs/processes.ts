import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync, readFileSync } from 'node:fs';
import { type AddressInfo, createServer, type Server } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export interface Daemon {
  running(): boolean;
  /** The end of what it has printed. */
  output(): string;
  stop(): Promise<void>;
}

/**
 * Runs the program until it ends or our end of its stdin closes. The kernel closes that however
 * this process dies, so not even a SIGKILLed test worker leaves a server behind.
 */
const SUPERVISOR = `
trap '' INT
exec 3<&0
"$@" & child=$!
{ read -r _ <&3; kill -KILL $child; } &
wait $child`;

export function startDaemon(program: string, args: readonly string[], logFile: string): Daemon {
  const log = openSync(logFile, 'a');
  const child = spawn('/bin/sh', ['-c', SUPERVISOR, 'sh', program, ...args], {
    stdio: ['pipe', log, log],
  });
  closeSync(log);
  const exited = once(child, 'exit');
  return {
    running: () => child.exitCode === null && child.signalCode === null,
    output: () => readFileSync(logFile, 'utf8').slice(-2000),
    async stop() {
      child.stdin?.destroy();
      await exited;
    },
  };
}

/** Listens on a free loopback port, and returns it. */
export async function listen(server: Server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

export async function freePort(): Promise<number> {
  const server = createServer();
  const port = await listen(server);
  await once(server.close(), 'close');
  return port;
}

export function temporaryFolder(): string {
  return mkdtempSync(join(tmpdir(), 'certrotor-'));
}
