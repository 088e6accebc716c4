import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ROOT } from '../../support/programs/cache.js';
import { temporaryFolder } from '../../support/programs/processes.js';

const zod = (version: string) => ({ 'node_modules/zod': { version } });

/** Runs scripts/install.js in a small project, with an `npm` that only prints its arguments. */
function runInstall(installed?: object, node = '>=20.19') {
  const folder = temporaryFolder();
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const write = (path: string, value: object) =>
    writeFileSync(join(folder, path), JSON.stringify(value));
  cpSync(join(ROOT, 'scripts/install.js'), join(folder, 'scripts/install.js'));
  mkdirSync(join(folder, 'node_modules'));
  write('package.json', { type: 'module', engines: { node } });
  write('package-lock.json', {
    packages: {
      '': {},
      ...zod('4.0.0'),
      'node_modules/fsevents': { version: '2.0.0', optional: true },
    },
  });
  if (installed) write('node_modules/.package-lock.json', { packages: installed });
  writeFileSync(join(folder, 'npm'), '#!/bin/sh\necho npm "$@"', { mode: 0o755 });
  return spawnSync(process.execPath, ['scripts/install.js'], {
    cwd: folder,
    env: { PATH: folder },
    encoding: 'utf8',
  });
}

test('an install that matches the lockfile is left alone', () => {
  expect(runInstall(zod('4.0.0'))).toMatchObject({ status: 0, stdout: '' });
});

test.each([
  ['missing', undefined],
  ['incomplete', {}],
  ['out of date', zod('3.0.0')],
])('an install that is %s gets npm ci', (_, installed) => {
  expect(runInstall(installed).stdout).toMatch(/^npm ci/);
});

test('too old a Node is refused before anything is installed', () => {
  expect(runInstall(undefined, '>=100.1')).toMatchObject({
    status: 1,
    stdout: '',
    stderr: expect.stringContaining('Node 100.1 or newer'),
  });
});
