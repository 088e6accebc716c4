import { spawnSync } from 'node:child_process';
import { rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test, vi } from 'vitest';
import { ROOT } from '../../support/programs/cache.js';
import { obtain } from '../../support/programs/obtain.js';
import { temporaryFolder } from '../../support/programs/processes.js';

const folder = temporaryFolder();
afterAll(() => rmSync(folder, { recursive: true }));

const PROGRAMS = join(ROOT, 'test/support/programs');
const HEAD = `import { expect, test } from 'vitest';
  import { obtain, onPath } from '${PROGRAMS}/obtain.ts';
  const need = (name, optional) =>
    obtain({ name, advice: 'Buy ' + name + '.', optional }, [() => onPath([name], {})]);`;
const FILES = {
  'vitest.config.mjs': `import { reporters } from '${PROGRAMS}/vitest-options.ts';
    export default { test: { reporters, runner: '${PROGRAMS}/runner.ts' } };`,
  'whole.test.js': `${HEAD} await need('anvil'); test('first', () => {}); test('second', () => {});`,
  'one.test.js': `${HEAD} test('runs', () => {}); test('third', () => need('bellows'));`,
  'optional.test.js': `${HEAD} test('fourth', () => need('coal', true));`,
  'broken.test.js': `${HEAD} test('fails', () => expect(1).toBe(2));`,
  'unloadable.test.js': `throw new Error('a slip');`,
};
for (const [name, text] of Object.entries(FILES)) writeFileSync(join(folder, name), text);
symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));

function vitest(filters: string[], env: object = {}): { status: number | null; stdout: string } {
  const args = [join(ROOT, 'node_modules/vitest/vitest.mjs'), 'run', '--no-cache', ...filters];
  const options = { cwd: folder, env: { NO_COLOR: '1', ...env }, encoding: 'utf8' } as const;
  return spawnSync(process.execPath, args, options);
}

test('a run passes without a program, and ends by naming each skipped test and what to do', () => {
  const { status, stdout } = vitest(['whole', 'one']);
  expect(status).toBe(0);
  const [, end] = stdout.split(/Duration.*/);
  expect(end).toContain('anvil:\n  whole.test.js > first\n  whole.test.js > second\n');
  expect(end).toContain('bellows:\n  one.test.js > third\n');
  expect(end).toContain('2 SKIPPED. Cannot get anvil.\n  PATH has no anvil\nBuy anvil.');
});

test('where programs are required, only what is optional is skipped', () => {
  const { status, stdout } = vitest(['whole', 'one', 'optional'], {
    CERTROTOR_REQUIRE_PROGRAMS: '1',
  });
  expect(status).toBe(1);
  expect(stdout).toMatch(/Test Files +2 failed/);
  expect(stdout.match(/(?<=SKIPPED for want of )\w+/g)).toEqual(['coal']);
});

test('any other error still fails its test or its file', () => {
  const { status, stdout } = vitest(['broken', 'unloadable', 'whole']);
  expect(status).toBe(1);
  expect(stdout).toMatch(/Test Files +2 failed/);
});

test('a source that has failed is not tried again in the same run', async () => {
  const source = vi.fn(() => Promise.reject(new Error('no route')));
  const ask = () => obtain({ name: 'tongs', advice: '' }, [source], { CERTROTOR_ABSENCES: folder });
  await expect(ask()).rejects.toThrow('no route');
  await expect(ask()).rejects.toThrow('no route');
  expect(source).toHaveBeenCalledOnce();
});
