import { randomUUID } from 'node:crypto';
import type { Stats } from 'node:fs';
import { open, rename, rm } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';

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
