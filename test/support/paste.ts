// The commands in certrotor's messages, as someone would paste them into a shell.
import { execFile } from 'node:child_process';
import { mkdtemp, writeFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { CLI, clockFlag } from './cli.js';
import { NO_CLOUD } from './clouds.js';
import { kubectlBin } from './programs/kubectl.js';

export const commandsIn = (message: string): string[] =>
  message.match(/(?<=^ {2})(KUBECONFIG=|certrotor |kubectl |sleep ).*/gm) ?? [];

/** Throws for a command that shares its line with a sentence, names no cluster, or deletes what holds data. */
export function checkCommands(message: string): void {
  const faults = [
    ...(message.match(/^\S.*\b([Rr]un:? certrotor |kubectl \w+ ).*/gm) ?? []),
    ...commandsIn(message).filter(
      (command) =>
        !/--context |--cluster |certrotor enroll |^sleep /.test(command) ||
        / delete (?!pod |csr )|\.$/.test(command),
    ),
  ];
  if (faults.length > 0) throw new Error(`This is no command to paste: ${faults.join('\n')}`);
}

/** Makes the bundled CLI the program `certrotor` of a folder that is to be on PATH. */
export function putCliIn(bin: string, clockAhead = 0): Promise<void> {
  const program = `#!/bin/sh\nexec '${process.execPath}' '${clockFlag({ passed: clockAhead })}' '${CLI}' "$@"\n`;
  return writeFile(join(bin, 'certrotor'), program, { mode: 0o755 });
}

/** Runs them in bash, with the real kubectl. Rejects if there is none, or one fails. */
export async function paste(
  message: string,
  folder: string,
  env: NodeJS.ProcessEnv,
  clockAhead = 0,
) {
  const commands = commandsIn(message);
  if (commands.length === 0) throw new Error(`There is no command in: ${message}`);
  const kubectl = await kubectlBin();
  const bin = await mkdtemp(join(folder, 'bin-'));
  await putCliIn(bin, clockAhead);
  const PATH = [bin, kubectl, process.env.PATH].join(delimiter);
  await promisify(execFile)('bash', ['--norc', '-eo', 'pipefail', '-c', commands.join('\n')], {
    cwd: folder,
    env: { ...NO_CLOUD, HOME: folder, PATH, ...env },
  }).catch(({ message, stdout }) => Promise.reject(new Error(message + stdout)));
}
