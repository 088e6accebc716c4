import { expect } from 'vitest';
import type { Json } from '../../support/cluster/client.js';
import { eventually } from '../../support/eventually.js';
import { createOperator } from '../../support/operator.js';
import { createHelm } from '../../support/programs/helm.js';
import { verdictOf } from '../../support/runs.js';
import { type Scenario, useCluster } from '../../support/scenario.js';
import { startServe } from '../../support/serve.js';
import { admissionChecks } from '../../support/webhook/callers.js';
import { verdictIn } from '../../support/webhook/verdicts.js';

const { plane, admin, test } = await useCluster();
const { expectAdmitted, expectOldAndNewPodAdmitted } = admissionChecks(admin);
const helm = await createHelm(plane);
const BARE = { secret: 'absent', targets: ['validating', 'mutating'] } as const;
const UPGRADES = 20;

/** Leaves the scenario only its namespace and pod, so that the rest can come from the chart. */
async function installed({ shop }: Scenario, shape: string) {
  for (const kind of BARE.targets) await admin.delete(shop.target(kind).path);
  await admin.delete(shop.servicePath);
  const run = (command: string) =>
    helm.run(`${command} shop ./own-ca --namespace ${shop.namespace}`, {
      shape,
      port: shop.pod.port,
    });
  await run('install');
  await shop.pod.restart();
  return () => run('upgrade');
}

async function replaceCa({ shop, cli }: Scenario): Promise<void> {
  await cli.succeed('rotate shop --ca');
  await cli.settle();
  await expectOldAndNewPodAdmitted(shop);
}

test.for([
  ['renders a new CA every time', 'render'],
  ['keeps its CA by lookup', 'lookup'],
  ['has a hook that replaces the Secret', 'hook'],
])(
  `beside serve --watch, ${UPGRADES} upgrades in a row pass of a chart that %s`,
  { timeout: 300_000 },
  async ([, shape], { scenario, onTestFinished }) => {
    const given = await scenario(BARE);
    const { shop, cli } = given;
    const upgrade = await installed(given, shape);
    // With a CA of its own, certrotor could fill a missing Secret at once.
    await replaceCa(given);
    const serve = await startServe(['--watch'], cli);
    onTestFinished(serve.kill);
    await serve.logged(/^watching/);

    for (let count = 0; count < UPGRADES; count++) await upgrade();

    // The pod still has the leaf from before them all.
    await shop.untilWorking();
    await shop.pod.restart();
    await shop.untilWorking();
    const repairs = serve.logs.filter(({ reason }) => reason === 'TrustRepaired');
    expect(repairs.length > 0).toBe(shape !== 'lookup');
  },
);

test.for([
  ['render', 'Secret', 1],
  ['render', 'Secret', 2],
  ['render', 'validating', 1],
  ['selfSigned', 'Secret', 1],
  ['selfSigned', 'Secret', 2],
] as const)(
  'the chart %s can be upgraded when its %s has just had write %i',
  async ([shape, kind, chosen], { scenario, proxy }) => {
    let writes = 0;
    let outcome: string | undefined;
    // certrotor waits for its reply meanwhile, and so has had no time to give up a claim.
    const access = await proxy({
      async after({ mutates, path }) {
        if (mutates && path.split('?')[0] === watched && ++writes === chosen)
          outcome = await upgrade().then(() => 'passes', String);
        return undefined;
      },
    });
    const given = await scenario({ ...BARE, access });
    const { shop } = given;
    const watched = kind === 'Secret' ? shop.secretPath : shop.target(kind).path;
    const upgrade = await installed(given, shape);

    await replaceCa(given);

    expect(outcome).toBe('passes');
  },
);

test('a write in the name of Helm changes the certificate, and nothing else', async ({
  scenario,
}) => {
  const given = await scenario(BARE);
  const { shop } = given;
  const upgrade = await installed(given, 'lookup');
  const paths = [shop.secretPath, shop.target('validating').path, shop.target('crd').path];
  await admin.merge(paths[1], { metadata: { labels: { theirs: 'x' } } });
  const marks = async () =>
    (await Promise.all(paths.map(admin.get))).map(
      ({ metadata }) =>
        Object.keys(metadata.annotations).filter((key) => key.startsWith('trust.certrotor/'))
          .length,
    );
  const rest = async () => {
    const changing =
      /^((f:)?(caBundle|data)|time|resourceVersion|generation|trust\.certrotor\/.*|f:certrotor\/.*)$/;
    const objects = await Promise.all(paths.map(admin.get));
    return JSON.parse(
      JSON.stringify(objects, (key, value: Json) => (changing.test(key) ? undefined : value)),
    );
  };
  await eventually('the CRD is served', () =>
    admin.get(`/apis/${shop.namespace}.example.com/v1/widgets`),
  );
  const before = await rest();

  await replaceCa(given);

  expect(await rest()).toEqual(before);
  await upgrade();
  expect(await marks()).toEqual([1, 1, 1]);
  await expectAdmitted(shop);
});

test('a Secret that its hook does not make again is made by certrotor', async ({ scenario }) => {
  const given = await scenario(BARE);
  const { shop, cli } = given;
  await installed(given, 'hook');
  await replaceCa(given);
  await admin.delete(shop.secretPath);

  expect(verdictOf(await cli.succeed('reconcile'))).toBe('Rotating AwaitingPropagation');
  expect((await shop.stored()).cert).toBe('');
  cli.advance();
  await cli.succeed('reconcile');
  await expectOldAndNewPodAdmitted(shop);
});

test.for(['selfSigned', 'hook'])(
  'discovery manages what Helm has made as %s, with inject-ca-from: none',
  async (shape, { scenario }) => {
    const given = await scenario(BARE);
    const { shop } = given;
    await installed(given, shape);
    const namespaceSelector = `kubernetes.io/metadata.name=${shop.namespace}`;
    const settings = { discovery: { mode: 'manage', namespaceSelector } };
    const cli = await createOperator(plane.folder, { main: plane.product }, settings);
    const [name, { cert }] = [`${shop.namespace}/webhook`, await shop.stored()];

    await cli.succeed(`rotate ${name}`);
    await cli.settle();

    expect((await shop.stored()).cert).not.toBe(cert);
    await expectOldAndNewPodAdmitted(shop);
    expect(verdictIn(await cli.run('reconcile'), name)).toBe('Healthy Valid');
  },
);
