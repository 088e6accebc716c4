import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { runCli } from '../../support/cli.js';
import { NO_CLOUD } from '../../support/clouds.js';
import { eventually } from '../../support/eventually.js';
import { reconcilePastEveryWait } from '../../support/runs.js';
import { useSharedCluster } from '../../support/scenario.js';
import { startServe } from '../../support/serve.js';
import { runInWarmProcess } from '../../support/warm-process.js';

const { plane, test } = await useSharedCluster();

const preloading = (code: string) => ({
  NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(code)}`,
});
/** Makes this function throw, as a slip in the program would. */
const breaking = (name: string) => `${name} = () => { throw new TypeError('a slip'); }`;

test.concurrent.for([
  ['throws as it loads', 'throw new Error("a slip")'],
  ['leaves a rejection unhandled', 'process.once("beforeExit", () => Promise.reject(new Error()))'],
  ['is killed by something else', 'process.kill(process.pid, "SIGKILL")'],
  ['has a bug in a command', breaking('process.stdout.write')],
  ['has a bug in a job', breaking('crypto.subtle.sign')],
])('no test passes over a CLI that %s', async ([, code], { scenario }) => {
  const { cli } = await scenario({ secret: 'empty' });
  cli.setEnvironment(preloading(code));
  await expect(eventually('it reports', () => cli.attempt('reconcile'))).rejects.toThrow(
    'certrotor reconcile -o json crashed',
  );
});

test.concurrent('nor over one that did nothing', async ({ scenario, proxy }) => {
  const { cli } = await scenario({ access: await proxy({ before: () => 401 }) });
  await expect(reconcilePastEveryWait(cli)).rejects.toThrow('judged nothing');
  await cli.configure({ certificats: [] });
  await expect(reconcilePastEveryWait(cli)).rejects.toThrow('exited 2 without a report');
});

test.concurrent('nor over a serve that has died', async ({ scenario }) => {
  const { cli } = await scenario();
  const serve = await startServe([], cli);
  process.kill(serve.pid!, 'SIGKILL');
  await eventually('it has ended', () => !serve.running());
  await expect(serve.stop()).rejects.toThrow('serve crashed');
});

test.concurrent('a warm process answers as a new one does', async ({ scenario }) => {
  const { cli } = await scenario();
  await cli.settle();
  for (const line of ['status -o csv', 'plan -o json', 'status absent', '--version', 'nonsense']) {
    const [args, { folder }] = [line.split(' '), cli];
    expect(await runCli(args, { folder })).toEqual(
      await runCli(args, { folder, ownProcess: true }),
    );
  }
});

test.concurrent('a warm process shows a late crash, and is not used again', async () => {
  const program = join(plane.folder, 'late-crash.mjs');
  await writeFile(
    program,
    'if (process.argv[2]) setTimeout(() => { throw new Error("late"); }, 50);',
  );
  const command = { folder: plane.folder, env: NO_CLOUD, clock: { passed: 0, skew: 0 } };

  await expect(runInWarmProcess(program, { ...command, args: ['crash'] })).rejects.toThrow(
    'Error: late',
  );
  expect(await runInWarmProcess(program, { ...command, args: [] })).toMatchObject({ code: 0 });
});
