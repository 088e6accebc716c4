import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { messageOf } from '../../../lib/util/errors.js';

/** Something beyond Node and `node_modules` that a test needs. */
export interface Program {
  readonly name: string;
  /** How to get it, as a sentence. */
  readonly advice: string;
  /** Not even `.ci/run` insists on it. */
  readonly optional?: boolean;
}

export interface Absence extends Program {
  /** Why each source failed. */
  readonly causes: readonly string[];
}

export function explain({ name, causes, advice }: Absence): string {
  return [`Cannot get ${name}.`, ...causes.map((cause) => `  ${cause}`), advice].join('\n');
}

/** Thrown while a test runs, or while its file is loaded, this skips the test or the file. */
export class MissingProgram extends Error {
  override readonly name = 'MissingProgram';

  constructor(readonly absence: Absence) {
    super(explain(absence));
  }
}

/** The runner and a test file each load their own copy of the class. */
function isMissingProgram(error: unknown): error is MissingProgram {
  return error instanceof Error && error.name === 'MissingProgram';
}

/** What `error` says is missing, if this run may go on without it. Throws any other error again. */
export function excuse(error: unknown, env = process.env): Absence {
  if (!isMissingProgram(error)) throw error;
  if (env.CERTROTOR_REQUIRE_PROGRAMS && !error.absence.optional) throw error;
  return error.absence;
}

/**
 * The result of the first source that works. During a run of the tests, a failure is noted in the
 * folder that CERTROTOR_ABSENCES names, so that no other file waits for the same download to fail.
 */
export async function obtain<T>(
  program: Program,
  sources: readonly (() => T | Promise<T>)[],
  { CERTROTOR_ABSENCES: notes }: NodeJS.ProcessEnv = process.env,
): Promise<T> {
  const note = notes && join(notes, encodeURIComponent(program.name));
  if (note && existsSync(note))
    throw new MissingProgram({ ...program, causes: readFileSync(note, 'utf8').split('\n') });

  const causes: string[] = [];
  for (const source of sources) {
    try {
      return await source();
    } catch (error) {
      causes.push(...messageOf(error).trim().split('\n'));
    }
  }
  if (note) writeFileSync(note, causes.join('\n'));
  throw new MissingProgram({ ...program, causes });
}

/** The path of the first of these commands that is on PATH. Throws if none is. */
export function onPath(commands: readonly string[], env = process.env): string {
  const folders = (env.PATH ?? '').split(delimiter).filter(Boolean);
  const found = commands
    .flatMap((command) => folders.map((folder) => join(folder, command)))
    .find((path) => existsSync(path));
  if (!found) throw new Error(`PATH has no ${commands.join(' or ')}`);
  return found;
}
