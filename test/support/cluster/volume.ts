import { mkdir, mkdtemp, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';

/** Stands in for kubelet: a folder for each version, the link `..data`, and a link for each file. */
export async function mount(folder: string, files: Record<string, string>): Promise<void> {
  await mkdir(folder, { recursive: true });
  const version = await mkdtemp(join(folder, '..version-'));
  for (const [name, text] of Object.entries(files)) await writeFile(join(version, name), text);
  for (const name of Object.keys(files)) {
    await rm(join(folder, name), { force: true });
    await symlink(join('..data', name), join(folder, name));
  }
  await symlink(basename(version), join(folder, '..data_tmp'));
  await rename(join(folder, '..data_tmp'), join(folder, '..data'));
}
