import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';

export interface Usage {
  /** From spawn to exit. */
  readonly wallMs: number;
  readonly cpuMs: number;
  readonly peakMiB: number;
  readonly replies: number;
  /** Since the process started. */
  readonly lastReplyMs: number;
  readonly stdout: string;
}

const PROBE = `
import { subscribe } from 'node:diagnostics_channel';
import { writeSync } from 'node:fs';
let replies = 0, lastReplyMs = 0;
subscribe('http2.client.stream.finish', () => { replies++; lastReplyMs = performance.now(); });
process.on('exit', () => {
  const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
  const cpuMs = (userCPUTime + systemCPUTime) / 1000;
  writeSync(3, JSON.stringify({ cpuMs, peakMiB: maxRSS / 1024, replies, lastReplyMs }));
});`;

/** Runs a script in a Node process of its own. Throws unless it exits with `expected`. */
export async function runNode(folder: string, args: string[], expected = 0): Promise<Usage> {
  const probe = `data:text/javascript,${encodeURIComponent(PROBE)}`;
  const start = performance.now();
  // A process inherits the peak memory of the one that forked it, so a small shell does that.
  const child = spawn(
    '/bin/sh',
    ['-c', '"$@"; exit $?', 'sh', process.execPath, '--import', probe, ...args],
    { cwd: folder, env: { HOME: folder }, stdio: ['ignore', 'pipe', 'pipe', 'pipe'] },
  );
  const [stdout = '', stderr, usage = ''] = await Promise.all([
    ...child.stdio.slice(1).map((stream) => text(stream as Readable)),
    once(child, 'close').then(() => ''),
  ]);
  const wallMs = performance.now() - start;
  if (child.exitCode !== expected)
    throw new Error(`${args[0]} exited ${child.exitCode}\n${stderr}${stdout.slice(0, 2000)}`);
  return { ...JSON.parse(usage), wallMs, stdout };
}
