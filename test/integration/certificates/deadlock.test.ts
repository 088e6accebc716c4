import { expect } from 'vitest';
import type { Client, Json } from '../../support/cluster/client.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import type { Faults } from '../../support/cluster/proxy.js';
import { eventually } from '../../support/eventually.js';
import { createOperator, type Operator } from '../../support/operator.js';
import { oldControlPlaneBinaries } from '../../support/programs/binaries.js';
import { expectNewPodToWork, useCluster } from '../../support/scenario.js';
import { type Install, install } from '../../support/webhook/install.js';

const { plane, admin, test } = await useCluster();
const STUCK = { guards: 'secrets', leaf: { days: [-365, -1] } } as const;
const settings = { breakDeadlock: true };
/** An API server before 1.28 will not say who is asking. */
const UNNAMED: Faults = {
  before: ({ path }) => (path.includes('selfsubjectreviews') ? 404 : undefined),
};

/** The webhooks but for their caBundles, and every note of a gap. */
async function shapeOf(shop: Install, client: Client = admin): Promise<Json[]> {
  const objects = await Promise.all(
    (['validating', 'mutating'] as const).map((kind) => client.get(shop.target(kind).path)),
  );
  return objects.map(({ metadata, webhooks }) => ({
    notes: Object.keys(metadata.annotations ?? {}).filter((key) => key.startsWith('gap.')),
    webhooks: webhooks.map((entry: Json) => ({
      ...entry,
      clientConfig: entry.clientConfig.service,
    })),
  }));
}

/** The pod never reloads meanwhile, so every write is blocked. Gives what each gap let through. */
async function getOut(cli: Operator): Promise<string> {
  const opened: string[] = [];
  await eventually(
    'it is healthy',
    async () => {
      const { result } = await cli.run('reconcile');
      opened.push(
        ...result!.actions.flatMap(({ reason, message }) =>
          reason === 'GapOpened' ? message : [],
        ),
      );
      cli.advance();
      return result!.state === 'Healthy';
    },
    40_000,
  );
  return opened.join('\n');
}

test.concurrent.for([
  ["certrotor's own writes", {}],
  ["the Secret's namespace", UNNAMED],
] as const)(
  'a gap for %s gets it out, and is closed exactly',
  async ([words, faults], { scenario, proxy }) => {
    const { shop, cli } = await scenario({ ...STUCK, settings, access: await proxy(faults) });
    const own = { name: 'own', expression: 'true' };
    await admin.patch(shop.target('mutating').path, [
      { op: 'add', path: '/webhooks/0/matchConditions', value: [own] },
    ]);
    await shop.untilRefused();
    const before = await shapeOf(shop);
    expect(await getOut(cli)).toContain(words);
    expect(await shapeOf(shop)).toEqual(before);
    await shop.untilRefused();
    await expectNewPodToWork(shop);
  },
);

test.concurrent('on Kubernetes 1.18 the policy is the only way', async ({ onTestFinished }) => {
  const old = await startControlPlane(await oldControlPlaneBinaries());
  onTestFinished(() => old.stop());
  const shop = await install(old, STUCK);
  onTestFinished(shop.pod.stop);
  for (const kind of ['validating', 'mutating'] as const)
    await old.admin.patch(shop.target(kind).path, [
      { op: 'add', path: '/webhooks/0/namespaceSelector', value: {} },
    ]);
  await shop.untilRefused();
  const before = await shapeOf(shop, old.admin);
  const cli = await createOperator(
    plane.folder,
    { old: old.product },
    { certificates: [{ ...shop.certificate, ...settings }] },
  );
  expect(await getOut(cli)).toContain('fails to answer');
  expect(await shapeOf(shop, old.admin)).toEqual(before);
  await expectNewPodToWork(shop);
});

test.concurrent(
  'killed after any one write, it is Broken until the next run closes the gap',
  async ({ scenario, proxy }) => {
    let gapsLeft = 0;
    for (let fatalWrite = 1; ; fatalWrite++) {
      const kill = new AbortController();
      let writes = 0;
      const access = await proxy({
        after({ mutates }) {
          if (!mutates || ++writes !== fatalWrite) return undefined;
          kill.abort();
          return 'drop';
        },
      });
      const { shop, cli, configure } = await scenario({ ...STUCK, settings, access });
      await shop.untilRefused();
      const before = await shapeOf(shop);
      await cli.run('reconcile', kill.signal);
      if (!kill.signal.aborted) break;

      if ((await shapeOf(shop)).some(({ notes }) => notes.length > 0)) {
        gapsLeft++;
        await expect(shop.calls.admission!()).rejects.toThrow('failed calling webhook');
        const asAdmin = admin.merge(shop.secretPath, { metadata: { labels: { a: 'b' } } });
        await expect(asAdmin).rejects.toThrow('failed calling webhook');
        expect((await cli.run('status')).result).toMatchObject({
          state: 'Broken',
          reason: 'GapOpen',
        });
        await configure({});
      }
      await cli.run('reconcile');
      expect(await shapeOf(shop), `after write ${fatalWrite}`).toEqual(before);
    }
    expect(gapsLeft).toBeGreaterThan(3);
  },
  400_000,
);
