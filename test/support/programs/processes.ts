import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync, readFileSync } from 'node:fs';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { eventually } from '../eventually.js';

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

/** As `eventually`, but rejects at once, with its last output, if one of these daemons ends. */
export async function whileRunning(
  daemons: readonly Daemon[],
  what: string,
  check: () => Promise<unknown>,
): Promise<void> {
  const dead = () => daemons.find((daemon) => !daemon.running());
  await eventually(what, () => dead() ?? check());
  if (dead())
    throw new Error(`A program ended while we waited until ${what}:\n${dead()?.output()}`);
}

/** Listens on a free loopback port, and returns it. */
export async function listen(server: Server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

/** Below the range from which the kernel picks, on Linux and macOS, for a port 0 or a client. */
const PORTS = { first: 20_000, count: 10_000 };
/** The port that far below one of them is held by the process that has claimed it. */
const CLAIM = 10_000;

function tryListening(port: number): Promise<Server | undefined> {
  const server = createServer().listen(port, '127.0.0.1').unref();
  return once(server, 'listening').then(
    () => server,
    () => undefined,
  );
}

/**
 * A loopback port for another program to listen on. It stays free meanwhile, and through that
 * program's restarts: the kernel never hands it out, and nor does this function in any process.
 */
export async function freePort(): Promise<number> {
  for (let attempt = 0; attempt < 1000; attempt++) {
    // Only even ones, since Vault also takes the port after its own.
    const port = PORTS.first + 2 * randomInt(PORTS.count / 2);
    const probe = (await tryListening(port - CLAIM)) && (await tryListening(port));
    if (!probe) continue;
    await once(probe.close(), 'close');
    return port;
  }
  throw new Error('No loopback port is free');
}

export function temporaryFolder(): string {
  return mkdtempSync(join(tmpdir(), 'certrotor-'));
}

/** Becomes the place for every temporary file of this process and its children, and goes when it ends. */
export function folderOfThisRun(): string {
  const folder = temporaryFolder();
  process.env.TMPDIR = folder;
  // An exit handler would not run after a SIGKILL. This pipe closes however we end, and the wait
  // lets servers and sandboxes end first.
  const remover = spawn('/bin/sh', ['-c', 'read -r _; sleep 2; rm -rf -- "$1"', 'sh', folder], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  for (const handle of [remover, remover.stdin as Socket]) handle.unref();
  return folder;
}
