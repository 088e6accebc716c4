import { readTextFile } from './text.js';

export const MAX_SECRET_BYTES = 64 * 1024;

/** Where a secret value is kept. A file's path is absolute. */
export type SecretRef = { readonly env: string } | { readonly file: string };

export function placeOf(ref: SecretRef): string {
  return 'env' in ref ? `the environment variable ${ref.env}` : ref.file;
}

/** Undefined for a variable that is not set. Rejects with a `UsageError` that names the file. */
export async function secretText(
  ref: SecretRef,
  env: NodeJS.ProcessEnv,
): Promise<string | undefined> {
  return 'env' in ref ? env[ref.env] : readTextFile(ref.file, MAX_SECRET_BYTES);
}
