import { messageOf, systemCode } from '../../util/errors.js';
import { readTextFile } from '../../util/text.js';
import { KubeError } from '../errors.js';
import { sanitised, shownPath } from '../redact.js';

/** A certificate, key or token, given inline or by the absolute path of its file. */
export type TextOrFile = { readonly text: string } | { readonly file: string };

export async function readCredentialFile(file: string): Promise<string> {
  try {
    return await readTextFile(file);
  } catch (error) {
    const cause =
      shownPath(file) === sanitised(file)
        ? sanitised(messageOf(error))
        : `cannot read ${shownPath(file)}`;
    throw new KubeError('BadCredentials', cause);
  }
}

/** A path out of a kubeconfig is never shown: it may be a key or token in the wrong field. */
export async function readContent(content: TextOrFile, field: string): Promise<string> {
  if ('text' in content) return content.text;
  try {
    return await readTextFile(content.file);
  } catch (error) {
    const code = (error instanceof Error && systemCode(error.cause)) || 'too large, or not text';
    throw new KubeError(
      'BadCredentials',
      `cannot read the file that the kubeconfig names as ${field} (${code})`,
    );
  }
}
