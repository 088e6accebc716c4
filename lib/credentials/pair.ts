// Where a user's next certificate and key go: into the kubeconfig, or into files, as the present
// ones are. Two files cannot change together, and others may be using them. So a new pair gets new
// files, and the one write to the kubeconfig switches to both.

import { lstat, realpath, rm, stat } from 'node:fs/promises';
import { dirname, isAbsolute, join, parse, relative, resolve } from 'node:path';
import { ReconcileError } from '../job/failure.js';
import type { TextOrFile } from '../kube/auth/files.js';
import { toBase64 } from '../kube/resources/secrets.js';
import { pemBlocks, toPem } from '../pki/pem.js';
import { writeAtomically } from '../util/atomic-write.js';
import { systemCode } from '../util/errors.js';
import { readTextFile } from '../util/text.js';
import { digest } from '../util/values.js';
import type { NextKey } from './next-key.js';
import type { StoredUser } from './stored-user.js';
import type { Changes } from './user-entry.js';

const MARK = /\.certrotor-[\da-f]{12}/;

type Field = 'client-certificate' | 'client-key';

export interface Places {
  /** Puts a new key aside, and gives what the kubeconfig is to say of it. */
  stage(next: Required<NextKey>): Promise<NextKey>;
  discard(next: NextKey): Promise<void>;
  /** Undefined if it is gone. */
  keyOf(next: NextKey): Promise<string | undefined>;
  /** Writes the files, if any. Nothing uses them until the changes are saved. */
  put(next: NextKey, certificate: string, key: string): Promise<Changes>;
}

/** `kubeconfig` is its path, if it is a file. */
export async function placesOf(user: StoredUser, kubeconfig: string | undefined): Promise<Places> {
  const successor = async (field: Field, present?: TextOrFile): Promise<Successor | undefined> =>
    kubeconfig && present && 'file' in present
      ? successorOf(field, String(user.fields[field]), dirname(kubeconfig)).catch(failed(field))
      : undefined;
  const certFile = await successor('client-certificate', user.credentials.client?.cert);
  const keyFile = await successor('client-key', user.credentials.client?.key);

  return {
    async stage({ key, ...next }) {
      if (!keyFile) return { ...next, key };
      // A kubeconfig that holds no key may be readable by all.
      await keyFile.write(next, key);
      return next;
    },
    async discard(next) {
      if (keyFile) await rm(keyFile.path(next), { force: true });
    },
    async keyOf(next) {
      if (!keyFile) return next.key;
      const text = await readTextFile(keyFile.path(next)).catch(() => '');
      const block = pemBlocks(text).find(({ label }) => label.endsWith('PRIVATE KEY'));
      return block && toPem(block.label, Buffer.from(block.base64, 'base64'));
    },
    async put(next, certificate, key) {
      const isOneFile = certFile?.path(next) === keyFile?.path(next);
      await certFile?.write(next, isOneFile ? certificate + key : certificate);
      return {
        ...(certFile?.field(next) ?? { 'client-certificate-data': toBase64(certificate) }),
        ...(keyFile?.field(next) ?? { 'client-key-data': toBase64(key) }),
      };
    },
  };
}

/** The file that follows one in use. Its name comes from the request, so every run picks the same. */
interface Successor {
  path(next: NextKey): string;
  field(next: NextKey): Changes;
  write(next: NextKey, content: string): Promise<void>;
}

async function successorOf(field: Field, written: string, folder: string): Promise<Successor> {
  const named = resolve(folder, written);
  // Beside a link's target, whose folder may be all that protects it.
  const present = (await lstat(named)).isSymbolicLink() ? await realpath(named) : named;
  const attributes = await stat(present);
  if (!attributes.isFile())
    throw new ReconcileError('RenewalImpossible', `The ${field} is not a regular file.`);

  const { name, ext } = parse(parse(present).base.replace(MARK, ''));
  const path = ({ request }: NextKey): string =>
    join(dirname(present), `${name}.certrotor-${digest(request).slice(0, 12)}${ext}`);
  return {
    path,
    field: (next) => ({ [field]: isAbsolute(written) ? path(next) : relative(folder, path(next)) }),
    write: (next, content) => writeAtomically(path(next), content, attributes).catch(failed(field)),
  };
}

/** A path out of a kubeconfig is never shown: it may be a key in the wrong field. */
function failed(field: Field): (error: unknown) => never {
  return (error) => {
    const code = systemCode(error);
    if (!code) throw error;
    throw new ReconcileError(
      'RenewalFailed',
      `It was not renewed: cannot write a new file, with the same owner, beside the ${field} (${code}).`,
    );
  };
}
