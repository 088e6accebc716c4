import * as fs from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { fileStore } from '../../../lib/credentials/store.js';

let folder: string;
let file: string;
beforeEach(async () => {
  folder = await fs.mkdtemp(join(tmpdir(), 'certrotor-vault-'));
  file = join(folder, 'config');
  await fs.writeFile(file, 'old');
});
afterEach(() => fs.rm(folder, { recursive: true }));

const write = (path: string) => fileStore(path).open(({ replace }) => replace(Buffer.from('new')));
const content = () => fs.readFile(file, 'utf8');

test('a link stays a link, the mode is kept, and nothing is left behind', async () => {
  await fs.chmod(file, 0o640);
  await fs.symlink('config', join(folder, 'link'));
  await write(join(folder, 'link'));
  expect(await content()).toBe('new');
  expect(await fs.readlink(join(folder, 'link'))).toBe('config');
  expect((await fs.stat(file)).mode & 0o777).toBe(0o640);
  expect(await fs.readdir(folder)).toEqual(['config', 'link']);
});

test('a write by someone who takes no lock is not overwritten', async () => {
  const racing = fileStore(file).open(async ({ replace }) => {
    await fs.writeFile(file, 'theirs');
    await replace(Buffer.from('new'));
  });
  await expect(racing).rejects.toMatchObject({ code: 'Stale' });
  expect([await content(), await fs.readdir(folder)]).toEqual(['theirs', ['config']]);
});

test('a file past the limit is not read, nor is a device', async () => {
  await fs.truncate(file, 2 ** 24 + 1);
  await expect(write(file)).rejects.toThrow('larger than the limit of 16 MiB');
  await expect(fileStore('/dev/zero').open(() => undefined)).rejects.toThrow('not a regular file');
});

test('a lock is waited for, until it is so old that a crash must have left it', async () => {
  await fs.writeFile(`${file}.lock`, '');
  const writing = write(file);
  await setTimeout(300);
  expect(await content()).toBe('old');
  await fs.utimes(`${file}.lock`, 1, 1);
  await writing;
  expect([await content(), await fs.readdir(folder)]).toEqual(['new', ['config']]);
});
