import { runCli } from '../../test/support/cli.js';
import type { Count } from '../../test/support/webhook/traffic.js';

/** Shows the command and what it prints, and throws unless it exits as expected. */
export async function show(folder: string, command: string, expectedCode = 0): Promise<void> {
  console.log(`\n$ certrotor ${command}`);
  console.log((await outputOf(folder, command, expectedCode)).trimEnd());
}

export async function outputOf(folder: string, command: string, expectedCode = 0): Promise<string> {
  const { code, stdout, stderr } = await runCli(command.split(' '), { folder });
  if (code === expectedCode) return stdout;
  throw new Error(`certrotor ${command} exited ${code}\n${stdout}${stderr}`);
}

export function report(label: string, { requests, failures }: Count): void {
  console.log(`\n=> ${label}: ${requests} requests, ${failures.length} failed`);
}
