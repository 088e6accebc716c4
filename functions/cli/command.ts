import { type AddHelpTextContext, type Command, InvalidArgumentError } from 'commander';
import type { Selection, Shard } from '../../lib/clusters/selection.js';
import type { KubectlFlags } from '../../lib/clusters/sources/current-context.js';
import type { Operation, Probing } from '../../lib/job/operation.js';
import type { State } from '../../lib/job/result.js';
import type { Output } from '../../lib/report/terminal.js';
import { messageOf, UsageError } from '../../lib/util/errors.js';
import { type Clock, DAY } from '../../lib/util/time.js';

/** What the process gives a command. */
export interface Host {
  /** The name of the file that was run. */
  readonly executable?: string;
  readonly env: NodeJS.ProcessEnv;
  readonly stdout: Output;
  readonly stderr: Output;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  /** For a command whose normal end is a signal, which then leaves the exit code alone. */
  readonly runUntilStopped?: () => void;
  /** Hears SIGHUP, which is caught only after `runUntilStopped`. */
  readonly onHangUp?: (listener: () => void) => void;
}

export interface CommonFlags extends KubectlFlags {
  readonly config?: string;
  readonly selection: Selection;
  readonly shard?: Shard | undefined;
  readonly output: 'table' | 'wide' | 'json' | 'yaml' | 'html' | 'csv';
  readonly verbose?: boolean;
}

/** The part of the results that `scan` or `status` was asked for. */
export interface Narrowing {
  readonly name?: string | undefined;
  readonly namespace?: string | undefined;
  readonly states?: readonly State[] | undefined;
}

export type ExitStatus = 'fine' | 'failed';

export interface Context {
  readonly host: Host;
  readonly flags: () => CommonFlags;
  /** Sets the program's outcome, for a command that does not go through `sweep`. */
  readonly conclude: (outcome: ExitStatus) => void;
  /** Visits the fleet and prints the report. Its outcome is the program's. */
  readonly sweep: (operation: Operation, narrowing?: Narrowing) => Promise<ExitStatus>;
}

/** Each file in commands/ exports one, and imports anything heavy only inside its action. */
export type AddCommand = (program: Command, context: Context) => void;

const EXIT_CODES = `
Exit codes:
  0  no failure shows: Healthy, Rotating, Due, Skipped or Unknown
  1  something is broken or unreachable
  2  bad usage or configuration; nothing was written`;

interface Example {
  readonly does: string;
  readonly run: string;
}

type HelpText = (context: AddHelpTextContext) => string;

/** The end of a help page. */
export function examples(...pairs: readonly Example[]): HelpText {
  return examplesWith(EXIT_CODES, pairs);
}

/** As `examples`, for a command whose exit codes are not the usual ones. */
export function examplesWith(exitCodes: string, pairs: readonly Example[]): HelpText {
  return ({ command }) => {
    const program = (command.parent ?? command).name();
    const lines = pairs.map(
      ({ does, run }) =>
        `  # ${does}\n  ${program} ${run.replaceAll('&& certrotor ', `&& ${program} `)}`,
    );
    return `\nExamples:\n${lines.join('\n\n')}\n${exitCodes}`;
  };
}

/** An unset shell variable must not quietly stand for the default file, or for every cluster. */
export function given(value: string): string {
  if (value.trim() === '') throw new InvalidArgumentError('It is empty.');
  return value;
}

/** For the value of a flag: what the parser refuses becomes the complaint about it. */
export function parsed<T>(parse: (text: string) => T, text: string): T {
  try {
    return parse(text);
  } catch (error) {
    throw new InvalidArgumentError(`${messageOf(error)}.`);
  }
}

/** Undefined for all. An unset shell variable must not stand for that. */
export function nameOrAll(name: string | undefined, all = false): string | undefined {
  if ((name === undefined) === all) return name;
  throw new UsageError(
    all ? 'give a name or --all, not both' : "give a certificate's name, or --all",
  );
}

export const WAIT_HELP =
  'stay through propagationDelay, and until the workloads serve the new leaf';

/** `--live` and `--no-live`. With neither, `live` is undefined. */
export function withLiveFlags(command: Command): Command {
  return command
    .option('--live', 'ask every pod, even under live: false, and fail where one cannot be asked')
    .option('--no-live', 'contact no pod, and go by mounts and start times');
}

export function probingFor(live: boolean | undefined): Probing | undefined {
  if (live === undefined) return undefined;
  return live ? 'required' : 'never';
}

/** How far `scan` looks ahead, unless it is told. */
export const DEFAULT_WITHIN = 30 * DAY;

/** Unless a flag says otherwise, `scan` asks every pod that the configuration lets it. */
export function scanProbing(asked: Probing | undefined, live: boolean | undefined): Probing {
  return asked ?? (live === false ? 'never' : 'always');
}
