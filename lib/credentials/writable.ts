// A renewal is months away when it is configured. Whether it could be stored is known at once.

import { access, constants, realpath, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Credentials } from '../kube/auth/credentials.js';
import { shownPath } from '../kube/redact.js';
import { systemCode } from '../util/errors.js';

/** Which of a kubeconfig's files a renewal could not write, and why. It writes nothing. */
export async function whyUnwritable(
  kubeconfig: string,
  client: Credentials['client'],
): Promise<string | undefined> {
  const refusal = await refusalAt(kubeconfig, { isReplaced: true });
  if (refusal) return `${shownPath(kubeconfig)} cannot be replaced (${refusal})`;
  for (const pem of client ? [client.cert, client.key] : []) {
    const code = 'file' in pem && (await refusalAt(pem.file, { isReplaced: false }));
    // A path out of a kubeconfig is never shown: it may be a key in the wrong field.
    if (code) return `no file can be written beside its certificate or key (${code})`;
  }
  return undefined;
}

/** The code with which a new file beside this one, and with its owner, would be refused. */
async function refusalAt(
  path: string,
  { isReplaced }: { readonly isReplaced: boolean },
): Promise<string | undefined> {
  const codeOf = (target: string): Promise<string | undefined> =>
    access(target, constants.W_OK).then(() => undefined, systemCode);
  const file = await realpath(path).catch(() => undefined);
  const owner = file && (await stat(file).catch(() => undefined));
  // It is being swapped, or is gone, which the next reading of its source reports.
  if (!file || !owner) return undefined;
  // A file's own mode does not hinder a rename, but a mount of that file alone does.
  if (isReplaced && (await codeOf(file)) === 'EROFS') return 'EROFS';
  const mayOwn = [0, owner.uid].includes(process.geteuid?.() ?? 0);
  return (await codeOf(dirname(file))) ?? (mayOwn ? undefined : 'EPERM');
}
