import { expect } from 'vitest';
import { runCli } from '../../support/cli.js';
import { makeCa, makeLeaf } from '../../support/pki.js';
import { useCluster } from '../../support/scenario.js';
import { stage } from '../../support/webhook/verdicts.js';

const { plane, admin, test } = await useCluster();

/** The marks and parts of the way that a command prints. */
async function wayOf(cli: { folder: string }, ...args: string[]): Promise<string[]> {
  const { stdout } = await runCli(args, cli);
  const lines = stdout.matchAll(/^ +(?:>> )?(first fault|fails|due|ok|[?-]) {2}(\w+) +(\S*)/gm);
  return [...lines].map(([, mark, part]) => `${mark} ${part}`);
}

type Staged = Awaited<ReturnType<typeof stage>>;
const POD = ['ok Pod', 'ok Serves'];
const CASES: [string, (staged: Staged) => Promise<unknown>, string[]][] = [
  ['nothing', async () => undefined, ['ok Caller', 'ok Service', 'ok Endpoints', ...POD, ...POD]],
  [
    'a caBundle with another CA',
    async ({ setBundle }) => setBundle((await makeCa()).cert),
    [
      'first fault Caller',
      'ok Service',
      'ok Endpoints',
      'ok Pod',
      'fails Serves',
      'ok Pod',
      'fails Serves',
    ],
  ],
  [
    'a missing Service',
    ({ base }) => admin.delete(`${base}/services/hook`),
    ['ok Caller', 'first fault Service'],
  ],
  [
    'a wrong port',
    ({ set }) => set('clientConfig/service/port', 444),
    ['ok Caller', 'first fault Service'],
  ],
  [
    'pods that do not listen',
    ({ pods }) => Promise.all([...pods.values()].map((pod) => pod.stop())),
    [
      'ok Caller',
      'ok Service',
      'ok Endpoints',
      'first fault Pod',
      '? Serves',
      'fails Pod',
      '? Serves',
    ],
  ],
  [
    'the second pod with a foreign certificate',
    async ({ start, host }) => start('web-1', await makeLeaf(await makeCa(), { names: [host] })),
    ['ok Caller', 'ok Service', 'ok Endpoints', ...POD, 'ok Pod', 'first fault Serves'],
  ],
];

test.concurrent.for(CASES)(
  'status and scan mark the same first fault: %s',
  async ([, spoil, expected], { onTestFinished }) => {
    const staged = await stage(plane, onTestFinished, { count: 2 });
    await spoil(staged);
    const { cli, monitor, id } = staged;
    // Only the listed certificate's rights reach its Secret.
    for (const way of [
      await wayOf(cli, 'status', 'shop'),
      await wayOf(monitor.cli, 'status', id),
      await wayOf(monitor.cli, 'scan', id),
    ])
      expect(way.filter((hop) => !hop.endsWith('Secret'))).toEqual(expected);
  },
);

test("the name in the API server's error leads to its result, listed, discovered or scanned", async ({
  onTestFinished,
}) => {
  const { cli, monitor, id, namespace, set, setBundle, admissions, verdicts } = await stage(
    plane,
    onTestFinished,
  );
  await set('name', `${namespace}.example.com`);
  await verdicts();
  await setBundle('');
  await expect.poll(admissions, { timeout: 60_000 }).toMatch(/failed calling webhook/);
  const [, webhook] = /failed calling webhook "(.*?)"/.exec(await admissions())!;

  for (const [operator, command, name] of [
    [cli, 'status', 'shop'],
    [monitor.cli, 'status', id],
    [monitor.cli, 'scan', id],
  ] as const) {
    const { code, results } = await operator.run(`${command} ${webhook}`);
    expect([code, results]).toMatchObject([1, [{ name, state: 'Broken' }]]);
  }
  expect((await runCli(['status', webhook], cli)).stdout).toMatch(
    /Impact: +fails closed\. Refuses CREATE, UPDATE on configmaps.*\n +Owner: +certrotor\n/,
  );
});

test('a webhook that the configuration leaves out is not called healthy', async ({
  onTestFinished,
}) => {
  const { cli } = await stage(plane, onTestFinished);
  const { code, stdout, stderr } = await runCli(['status', 'other.example.com'], cli);
  expect([code, stdout]).toEqual([2, '']);
  expect(stderr).toMatch(
    /covers no webhook "other.example.com" in main.*\n {2}certrotor scan other.example.com\n$/,
  );
});
