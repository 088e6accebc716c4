import { realpath } from 'node:fs/promises';
import pLimit from 'p-limit';
import { locked, readRegular, swap } from '../../kube/auth/replace-file.js';
import { KubeError, stoppedBy } from '../../kube/errors.js';
import { shownPath } from '../../kube/redact.js';
import { systemCode } from '../../util/errors.js';
import type { CredentialStore } from './store.js';

/** One at a time, or the contexts of one file would keep making each other's reads stale. */
const inTurn = pLimit(1);

export function fileStore(path: string, signal?: AbortSignal): CredentialStore {
  function explain(error: unknown): never {
    if (signal?.aborted) throw stoppedBy(signal);
    const code = systemCode(error);
    if (error instanceof KubeError || !code) throw error;
    throw new KubeError('Rejected', `cannot replace ${shownPath(path)} (${code})`);
  }

  return {
    object: `File/${shownPath(path)}`,
    open: (work) =>
      inTurn(async () => {
        signal?.throwIfAborted();
        // A rename onto a link would put a file in the link's place.
        const file = await realpath(path);
        const bytes = await readRegular(file);
        return work({
          bytes,
          replace: (next) => locked(path, file, () => swap(file, bytes, next), signal),
        });
      }).catch(explain),
  };
}
