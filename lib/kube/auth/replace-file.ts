import { randomUUID } from 'node:crypto';
import type { Stats } from 'node:fs';
import { access, constants, open, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { retry } from '../../util/async.js';
import { systemCode } from '../../util/errors.js';
import { readBytes } from '../../util/text.js';
import { SECOND } from '../../util/time.js';
import { KubeError } from '../errors.js';
import { shownPath } from '../redact.js';

/** A lock is held for one request at most, so one this old was left by a crash. */
const ABANDONED_AFTER = 30 * SECOND;
const MAX_WRITES = 5;
const LOCK_POLL = 100;
const LOCK_TRIES = (2 * ABANDONED_AFTER) / LOCK_POLL;

/** kubectl locks beside the path that it was given, which may be a link to `file`. */
export async function locked<T>(
  path: string,
  file: string,
  work: () => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  const lockFile = (): Promise<T> => lockedAt(file, work, signal);
  const given = join(await realpath(dirname(path)), basename(path));
  const mayLock =
    given !== file &&
    (await access(dirname(given), constants.W_OK).then(
      () => true,
      () => false,
    ));
  return mayLock ? lockedAt(given, lockFile, signal) : lockFile();
}

async function lockedAt<T>(file: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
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
    return await work();
  } finally {
    await rm(lock, { force: true });
  }
}

/** A pipe could not be replaced, and a second read of it might never end. */
export async function readRegular(file: string): Promise<Buffer> {
  if ((await stat(file)).isFile()) return readBytes(file);
  throw new KubeError('Rejected', `cannot replace ${shownPath(file)}: it is not a regular file`);
}

export async function swap(file: string, expected: Buffer, next: Buffer): Promise<void> {
  // The comparison comes as late as can be, for the sake of writers that take no lock.
  await writeAtomically(file, next, await stat(file), async () => {
    if (!(await readRegular(file)).equals(expected))
      throw new KubeError('Stale', `${shownPath(file)} changed after it was read`);
  });
}

/** Repeats a read and write that lost to another writer. */
export function retryOnConflict<T>(readAndWrite: () => Promise<T>): Promise<T> {
  return retry(readAndWrite, (error, failures) =>
    error instanceof KubeError && error.code === 'Stale' && failures < MAX_WRITES ? 0 : undefined,
  );
}

/** After a crash the file is as it was, or whole. `confirm` may call it off at the last moment. */
export async function writeAtomically(
  file: string,
  content: Buffer | string,
  { mode, uid, gid }: Stats,
  confirm?: () => Promise<void>,
): Promise<void> {
  // A dot file, which a folder source passes over if a crash leaves it behind.
  const draft = join(dirname(file), `.${basename(file)}.${randomUUID()}`);
  try {
    const handle = await open(draft, 'wx', 0o600);
    try {
      const made = await handle.stat();
      if (made.uid !== uid || made.gid !== gid) await handle.chown(uid, gid);
      await handle.chmod(mode);
      await handle.writeFile(content);
      await handle.sync();
    } finally {
      await handle.close();
    }
    await confirm?.();
    await rename(draft, file);
  } finally {
    await rm(draft, { force: true });
  }
  // Or a power cut could keep a kubeconfig and lose the file that it names. Windows has no such call.
  if (process.platform === 'win32') return;
  const folder = await open(dirname(file));
  await folder.sync().finally(() => folder.close());
}
