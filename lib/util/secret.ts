import { UsageError } from './errors.js';
import { readTextFile } from './text.js';

export const MAX_SECRET_BYTES = 64 * 1024;

/** Where a secret value is kept. A file's path is absolute. */
export type SecretRef = { readonly env: string } | { readonly file: string };

export function placeOf(ref: SecretRef): string {
  return 'env' in ref ? `the environment variable ${ref.env}` : ref.file;
}

/** Without the white space around it. Rejects with a `UsageError` that names the place. */
export async function readSecret(ref: SecretRef, env: NodeJS.ProcessEnv): Promise<string> {
  const text = 'env' in ref ? env[ref.env] : await readTextFile(ref.file, MAX_SECRET_BYTES);
  if (text?.trim()) return text.trim();
  throw new UsageError(`${placeOf(ref)} is ${text === undefined ? 'not set' : 'empty'}`);
}
