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
/** Its mounts may tell, or not, by the second in which the pod started. */
const SERVES = expect.stringMatching(/^(ok|\?) Serves/);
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
    ['ok Caller', 'ok Service', 'ok Endpoints', 'first fault Pod', SERVES, 'fails Pod', SERVES],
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
    for (const given of [webhook, `hook.${namespace}.svc:443`, await admissions()]) {
      const { code, stdout } = await runCli([command, given, '-o', 'json'], operator);
      expect([code, JSON.parse(stdout).results]).toMatchObject([1, [{ name, state: 'Broken' }]]);
    }
  }
  expect((await runCli(['status', webhook], cli)).stdout).toMatch(
    /Impact: +fails closed\. Refuses CREATE, UPDATE on configmaps.*\n +Owner: +certrotor\n/,
  );
});

test('a webhook that the configuration leaves out is judged too, beside a healthy one of its name', async ({
  onTestFinished,
}) => {
  const [own, other] = [await stage(plane, onTestFinished), await stage(plane, onTestFinished)];
  const webhook = `${own.namespace}.example.com`;
  await Promise.all([own.set('name', webhook), other.set('name', webhook)]);
  await other.setBundle('');
  expect(await own.cli.run(`status ${webhook}`)).toMatchObject({
    code: 1,
    results: [
      {
        name: other.id,
        reason: 'CABundleMissing',
        warnings: [expect.stringContaining('No certificate of the configuration')],
      },
      { name: 'shop', state: 'Healthy' },
    ],
  });
  expect(await own.cli.attempt('status nowhere.example.com')).toMatchObject({
    code: 2,
    stdout: '',
  });
});

test('a leaf that is due is marked by status as by scan', async ({ onTestFinished }) => {
  const { cli, id } = await stage(plane, onTestFinished, { leaf: { days: [-300, 2] } });
  for (const args of [
    ['status', 'shop'],
    ['scan', id],
  ])
    expect((await wayOf(cli, ...args)).slice(-2)).toEqual(['first fault Serves', 'due Secret']);
});

test('an empty caBundle is the fault, and not the pod that also lags behind its Secret', async ({
  onTestFinished,
}) => {
  const { id, cli, start, issue, setBundle } = await stage(plane, onTestFinished);
  await start('web-0', await issue());
  await setBundle('');
  const { result } = await cli.run(`scan ${id}`);
  expect(result).toMatchObject({
    reason: 'CABundleMissing',
    message: expect.not.stringContaining('restart'),
  });
});

test('a Secret that cannot be read is marked while its pods still work', async ({
  onTestFinished,
}) => {
  const { cli, setSecret } = await stage(plane, onTestFinished);
  await setSecret({ 'tls.crt': 'garbage' });
  expect((await wayOf(cli, 'status', 'shop')).slice(-2)).toEqual([
    'ok Serves',
    'first fault Secret',
  ]);
});

test('a webhook whose Certificate is missing is found, with its namespace too', async ({
  onTestFinished,
}) => {
  const { cli, id, namespace, path, set, setBundle } = await stage(plane, onTestFinished);
  await cli.configure({
    certManager: { namespaceSelector: `kubernetes.io/metadata.name=${namespace}` },
  });
  await admin.merge(path, {
    metadata: { annotations: { 'cert-manager.io/inject-ca-from': `${namespace}/gone` } },
  });
  await Promise.all([set('name', `${namespace}.example.com`), setBundle('')]);
  for (const more of ['', ` -n ${namespace}`])
    expect(await cli.run(`status ${namespace}.example.com${more}`)).toMatchObject({
      code: 1,
      results: [{ name: id, state: 'Broken' }],
    });
});

test("a pod's earlier leaf is the next to fail, though certrotor renews the Secret", async ({
  onTestFinished,
}) => {
  const { cli, start, issue } = await stage(plane, onTestFinished);
  const pageOf = async () => (await runCli(['status', '-o', 'html'], cli)).stdout;
  expect(await pageOf()).not.toContain('Next to fail');
  await start('web-0', await issue({ days: [-1, 5.5] }));
  expect(await pageOf()).toContain('renewed:</b> shop in main, in 5d');
});
