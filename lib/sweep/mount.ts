import { readdir, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { CertificateSpec } from '../certificates/spec.js';
import { readCertificates } from '../pki/certificate.js';
import { PrivateKey } from '../pki/key.js';
import { KNOWN_KEY_NAMES } from '../servers/secret.js';
import { messageOf, systemCode } from '../util/errors.js';
import { readTextFile } from '../util/text.js';

/** No Secret holds more. */
const MAX_BYTES = 1024 * 1024;

/** Why the folder does not hold the leaf with this fingerprint and its key. Nothing, if it does. */
export async function mountFault(
  folder: string,
  fingerprint: string | undefined,
  keys: CertificateSpec['keys'],
): Promise<string | undefined> {
  try {
    // Kubelet swaps the link `..data`. Followed once, it gives files that all belong to one version.
    const version = await realpath(join(folder, '..data')).catch(() => realpath(folder));
    const names = await readdir(version);

    /** A server reads the usual name where there is one. A volume's `items` can choose any other. */
    const read = async (part: 'cert' | 'key'): Promise<string[]> => {
      const usual = [keys, ...KNOWN_KEY_NAMES]
        .map((each) => each[part])
        .find((name) => name !== undefined && names.includes(name));
      if (usual) return [await textOf(join(version, usual))];
      return Promise.all(names.map((name) => textOf(join(version, name)).catch(() => '')));
    };

    const leaves = (await read('cert')).flatMap((text) => readCertificates(text).slice(0, 1));
    if (leaves.length === 0) return `${folder} holds no certificate`;
    const leaf = leaves.find((each) => each.fingerprint === fingerprint);
    if (!leaf) return `${folder} holds another certificate than the Secret does`;
    const paired = (await read('key')).some((text) => new PrivateKey(text).matches(leaf));
    return paired ? undefined : `${folder} holds the certificate but not its key`;
  } catch (error) {
    return systemCode(error) === 'ENOENT' ? `${folder} does not exist` : messageOf(error);
  }
}

/** Opening a pipe could block for ever. */
async function textOf(path: string): Promise<string> {
  const found = await stat(path).catch(() => undefined);
  return found?.isFile() ? readTextFile(path, MAX_BYTES) : '';
}
