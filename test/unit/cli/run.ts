import { CommanderError } from 'commander';
import { runProgram } from '../../../functions/cli/program.js';
import { UsageError } from '../../../lib/util/errors.js';
import { systemClock } from '../../../lib/util/time.js';

export interface Ran {
  readonly code: number;
  readonly stdout: string;
  readonly stderr: string;
}

/** The program in this process, with the exit code that `main` would give it. */
export async function run(args: readonly string[], env: NodeJS.ProcessEnv = {}): Promise<Ran> {
  const printed = { stdout: '', stderr: '' };
  const code = await runProgram(args, {
    env,
    stdout: { write: (more) => (printed.stdout += more) },
    stderr: { write: (more) => (printed.stderr += more) },
    clock: systemClock,
    signal: new AbortController().signal,
  }).then(
    (outcome) => (outcome === 'fine' ? 0 : 1),
    (error: unknown) => {
      if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
      if (!(error instanceof UsageError)) throw error;
      printed.stderr += error.message;
      return 2;
    },
  );
  return { code, ...printed };
}
