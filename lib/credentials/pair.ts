// Where a user's next certificate and key go: into the kubeconfig, or into files, as the present
// ones are. Two files cannot change together, and others may be using them. So a new pair gets new
// files, and the one write to the kubeconfig switches to both.

import { lstat, realpath, rm, stat } from 'node:fs/promises';
import { dirname, isAbsolute, join, parse, relative, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { ReconcileError } from '../job/failure.js';
import type { TextOrFile } from '../kube/auth/files.js';
import { toBase64 } from '../kube/resources/secrets.js';
import type { Certificate } from '../pki/certificate.js';
import { signingRequest } from '../pki/issue.js';
import { keyTypeIn, PrivateKey } from '../pki/key.js';
import { NO_NAMES } from '../pki/names.js';
import { pemBlocks, toPem } from '../pki/pem.js';
import { readRequest } from '../pki/request.js';
import { writeAtomically } from '../kube/auth/replace-file.js';
import { systemCode } from '../util/errors.js';
import { readTextFile } from '../util/text.js';
import { digest } from '../util/values.js';
import { subjectAttributes } from './inspect.js';
import type { Changes, StoredUser, UserFields } from './stored-user.js';

const FILE_SUFFIX = /\.certrotor-[\da-f]{12}/;

type Field = 'client-certificate' | 'client-key';

export interface KeyPairStorage {
  /** Puts a new key aside, and gives what the kubeconfig is to say of it. */
  stage(next: Required<NextKey>): Promise<NextKey>;
  discard(next: NextKey): Promise<void>;
  /** Undefined if it is gone. */
  keyOf(next: NextKey): Promise<string | undefined>;
  /** Writes the files, if any. Nothing uses them until the changes are saved. */
  put(next: NextKey, certificate: string, key: string): Promise<Changes>;
}

/** `kubeconfig` is its path, if it is a file. */
export async function storageOf(
  user: StoredUser,
  kubeconfig: string | undefined,
): Promise<KeyPairStorage> {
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

  const { name, ext } = parse(parse(present).base.replace(FILE_SUFFIX, ''));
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

// A new key waits beside the one in use, so that a later run, or another
// replica, can take up its request.

const NAME = 'certrotor/next-key';

const extensions = z.array(z.looseObject({ name: z.unknown(), extension: z.unknown() })).catch([]);
const nextKey = z.object({
  /** The fingerprint of the certificate that it is to follow. */
  replaces: z.string(),
  /** Omitted where the key in use has a file of its own: then so has this one. */
  key: z.string().optional(),
  request: z.string(),
});
export type NextKey = z.infer<typeof nextKey>;

export async function makeNextKey(present: Certificate): Promise<Required<NextKey>> {
  const key = await PrivateKey.generate(keyTypeIn(present) ?? 'ecdsa-p256', 'traditional');
  const request = await signingRequest({ subject: present.subject, names: NO_NAMES }, key);
  return { replaces: present.fingerprint, key: key.reveal(), request };
}

/** One that was made for another certificate may have another subject, and is passed over. */
export function nextKeyIn(user: UserFields, present: Certificate): NextKey | undefined {
  const ours = extensions.parse(user.extensions).find(({ name }) => name === NAME);
  const next = nextKey.safeParse(ours?.extension).data;
  return next?.replaces === present.fingerprint && asksToBe(present, next.request)
    ? next
    : undefined;
}

/** Whoever can write the kubeconfig could leave a request to be someone else, for us to approve. */
function asksToBe(present: Certificate, pem: string): boolean {
  const request = readRequest(pem);
  if (
    !request?.isSigned ||
    request.asksForCa ||
    request.hasOtherNames ||
    !isDeepStrictEqual(request.names, NO_NAMES)
  )
    return false;
  return isDeepStrictEqual(
    [request.commonNames, request.organizations],
    [subjectAttributes(present, 'CN'), subjectAttributes(present, 'O')],
  );
}

/** Puts a key among the user's extensions or, given none, takes ours out. */
export function withNextKey(user: UserFields, next?: NextKey): Changes {
  const others = extensions.parse(user.extensions).filter(({ name }) => name !== NAME);
  const all = next ? [...others, { name: NAME, extension: next }] : others;
  return { extensions: all.length > 0 ? all : undefined };
}
