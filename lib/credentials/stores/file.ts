import { randomUUID } from 'node:crypto';
import { open, readFile, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import pLimit from 'p-limit';
import { KubeError, stoppedBy } from '../../kube/errors.js';
import { shownPath } from '../../kube/redact.js';
import { systemCode } from '../../util/errors.js';
import { SECOND } from '../../util/time.js';
import type { CredentialStore } from './store.js';

/** A lock is held for milliseconds, so one this old was left by a crash. */
const ABANDONED_AFTER = 30 * SECOND;
const LOCK_POLL = 100;
const LOCK_TRIES = (2 * ABANDONED_AFTER) / LOCK_POLL;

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
        const bytes = await readFile(file);
        return work({
          bytes,
          replace: (next) => locked(file, () => swap(file, bytes, next), signal),
        });
      }).catch(explain),
  };
}

/** The lock that `kubectl config` takes. */
async function locked(
  file: string,
  work: () => Promise<void>,
  signal?: AbortSignal,
): Promise<void> {
  const lock = `${file}.lock`;
  for (let tries = 1; ; tries++) {
    try {
      await writeFile(lock, '', { flag: 'wx' });
      break;
    } catch (error) {
      if (systemCode(error) !== 'EEXIST') throw error;
    }
    if (tries === LOCK_TRIES) throw new KubeError('Rejected', `${shownPath(lock)} stays locked`);
    const held = await stat(lock).catch(() => undefined);
    if (held && Date.now() - held.mtimeMs > ABANDONED_AFTER) await rm(lock, { force: true });
    else await setTimeout(LOCK_POLL, undefined, { signal });
  }
  try {
    await work();
  } finally {
    await rm(lock, { force: true });
  }
}

async function swap(file: string, expected: Buffer, next: Buffer): Promise<void> {
  const { mode, uid, gid } = await stat(file);
  // A dot file, which a folder source passes over if a crash leaves it behind.
  const draft = join(dirname(file), `.${basename(file)}.${randomUUID()}`);
  try {
    const handle = await open(draft, 'wx', 0o600);
    try {
      const made = await handle.stat();
      if (made.uid !== uid || made.gid !== gid) await handle.chown(uid, gid);
      await handle.chmod(mode);
      await handle.writeFile(next);
      await handle.sync();
    } finally {
      await handle.close();
    }
    // As late as can be, for the sake of writers that take no lock.
    if (!(await readFile(file)).equals(expected))
      throw new KubeError('Stale', `${shownPath(file)} changed after it was read`);
    await rename(draft, file);
  } finally {
    await rm(draft, { force: true });
  }
}
