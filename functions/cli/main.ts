#!/usr/bin/env node
import { constants } from 'node:os';
import { basename } from 'node:path';
import { CommanderError } from 'commander';
import { describeFailure, messageOf, systemCode, UsageError } from '../../lib/util/errors.js';
import { systemClock } from '../../lib/util/time.js';
import { printable } from '../../lib/util/words.js';
import { runProgram } from './program.js';

const EXIT = { fine: 0, failed: 1, usage: 2 } as const;
const LAST_WRITES = 1000;

const { argv, env, stdout, stderr } = process;
const stop = new AbortController();
/** Set by what overrides the command's own outcome: a signal, or a report that could not be written. */
let imposed: number | undefined;
const command = { runsUntilStopped: false, hangUp: (): void => undefined };

function impose(code: number): void {
  imposed ??= code;
  process.exitCode = imposed;
}

function complain(message: string): void {
  stderr.write(`${printable(message)}\n`);
}

function runUntilStopped(): void {
  command.runsUntilStopped = true;
  process.on('SIGHUP', () => command.hangUp());
}

function onHangUp(listener: () => void): void {
  command.hangUp = listener;
}

for (const name of ['SIGINT', 'SIGTERM'] as const) {
  // Once, so that a second signal kills at once. A rotation is safe to stop at any point.
  process.once(name, () => {
    if (!command.runsUntilStopped) impose(128 + constants.signals[name]);
    stop.abort();
  });
}

stdout.on('error', (error) => {
  // The reader has seen enough, as `head` does.
  if (systemCode(error) === 'EPIPE') return;
  complain(`error: cannot write the report: ${messageOf(error)}`);
  impose(EXIT.failed);
});
// There is nowhere left to report this, and it must not stop a rotation.
stderr.on('error', () => undefined);

async function main(): Promise<number> {
  try {
    const signals = { signal: stop.signal, runUntilStopped, onHangUp };
    const host = { executable: basename(argv[1] ?? ''), env, stdout, stderr, clock: systemClock };
    return EXIT[await runProgram(argv.slice(2), { ...host, ...signals })];
  } catch (error) {
    // Commander has printed its own message, help or version.
    if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.fine : EXIT.usage;
    if (!stop.signal.aborted)
      for (const line of describeFailure(error).split('\n')) complain(`error: ${line}`);
    return error instanceof UsageError ? EXIT.usage : EXIT.failed;
  }
}

const code = await main();
// What outlasted a server's grace must not keep the process alive.
if (command.runsUntilStopped) setTimeout(() => process.exit(), LAST_WRITES).unref();
else if (stop.signal.aborted) complain('Stopped. Run it again to finish whatever was begun.');
// Not process.exit(), which would cut short a report that a pipe has yet to take.
process.exitCode = imposed ?? code;
