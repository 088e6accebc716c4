import { expect } from 'vitest';
import type { Client, Json } from '../../support/cluster/client.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { type Faults, killAfterWrite } from '../../support/cluster/proxy.js';
import { eventually } from '../../support/eventually.js';
import { createOperator, isSettled, type Operator } from '../../support/operator.js';
import { oldControlPlaneBinaries } from '../../support/programs/binaries.js';
import { expectNewPodToWork, useSharedCluster } from '../../support/scenario.js';
import { type Install, install } from '../../support/webhook/install.js';

const { plane, admin, test } = await useSharedCluster();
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
    'only the pod is left to reload',
    async () => {
      const { result } = await cli.run('reconcile');
      opened.push(
        ...result!.actions.flatMap(({ reason, message }) =>
          reason === 'GapOpened' ? message : [],
        ),
      );
      cli.advance();
      return isSettled(result!);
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
      const access = await proxy(killAfterWrite(fatalWrite, kill));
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

/** Kills the run at the first write to a webhook configuration, which is the one that opens a gap. */
function dyingInTheGap(more: Faults = {}) {
  const kill = new AbortController();
  const faults: Faults = {
    ...more,
    after({ mutates, path }) {
      if (kill.signal.aborted || !mutates || !path.includes('webhookconfigurations'))
        return undefined;
      kill.abort();
      return 'drop';
    },
  };
  return { faults, signal: kill.signal };
}

const notesIn = async (shop: Install) => (await shapeOf(shop)).flatMap(({ notes }) => notes);

test.concurrent(
  'a leftover gap is closed after the Secret is renamed',
  async ({ scenario, proxy }) => {
    const { faults, signal } = dyingInTheGap(UNNAMED);
    const access = await proxy(faults);
    const { shop, cli, configure } = await scenario({ ...STUCK, settings, access });
    await shop.untilRefused();
    await cli.run('reconcile', signal);
    expect(await notesIn(shop)).toHaveLength(1);

    await configure({ ...settings, secret: `${shop.namespace}/renamed` });
    const seen: string[] = [];
    for (let run = 0; run < 4; run++) {
      const { result } = await cli.run('reconcile');
      seen.push(`${result!.state} ${result!.reason}`);
      cli.advance();
    }
    expect(await notesIn(shop), seen.join()).toEqual([]);
  },
);

test.concurrent(
  "closing a leftover gap keeps the owner's own exclusion of the namespace",
  async ({ scenario, proxy }) => {
    const { faults, signal } = dyingInTheGap(UNNAMED);
    const access = await proxy(faults);
    const { shop, cli } = await scenario({ ...STUCK, settings, access });
    await shop.untilRefused();
    await cli.run('reconcile', signal);
    expect(await notesIn(shop)).toHaveLength(1);

    // The usual cure for this deadlock, as the chart's next upgrade would bring it.
    const matchExpressions = [
      { key: 'kubernetes.io/metadata.name', operator: 'NotIn', values: [shop.namespace] },
    ];
    const value = { matchLabels: { guarded: 'true' }, matchExpressions };
    for (const kind of ['validating', 'mutating'] as const)
      await admin.patch(shop.target(kind).path, [
        { op: 'add', path: '/webhooks/0/namespaceSelector', value },
      ]);
    await cli.run('reconcile');
    expect((await shapeOf(shop)).map(({ webhooks }) => webhooks[0].namespaceSelector)).toEqual([
      value,
      value,
    ]);
  },
);

test.concurrent(
  'no gap is opened in a webhook whose wildcard is for another API group',
  async ({ scenario, proxy }) => {
    const { shop, cli } = await scenario({ ...STUCK, settings, access: await proxy(UNNAMED) });
    const rule = { apiGroups: ['apps'], apiVersions: ['*'], operations: ['*'], resources: ['*'] };
    await admin.patch(shop.target('mutating').path, [
      { op: 'add', path: '/webhooks/0/rules', value: [rule] },
    ]);
    await shop.untilRefused();
    const { result } = await cli.run('reconcile');
    const opened = result!.actions.filter(({ reason }) => reason === 'GapOpened');
    expect(opened.map(({ object }) => object.split('/')[0])).toEqual([
      'ValidatingWebhookConfiguration',
    ]);
  },
);

test.concurrent(
  'after a gap, the owner can still remove its namespaceSelector by applying',
  async ({ scenario, proxy }) => {
    const access = await proxy(UNNAMED);
    const { shop, cli } = await scenario({ ...STUCK, targets: ['validating'], settings, access });
    const { path, manifest } = shop.target('validating') as Json;
    const { namespaceSelector, ...entry } = structuredClone(manifest.webhooks[0]);
    delete entry.clientConfig.caBundle;
    // It must not hold up the other scenarios once it has no selector.
    const objectSelector = { matchLabels: { nothing: 'has-this' } };
    const apply = (more: object) =>
      admin.apply(path, 'helm', {
        apiVersion: 'admissionregistration.k8s.io/v1',
        kind: 'ValidatingWebhookConfiguration',
        metadata: { name: manifest.metadata.name },
        webhooks: [{ ...entry, ...more }],
      });
    await admin.send('DELETE', path);
    await apply({ namespaceSelector });
    await shop.setBundles(shop.original.ca.cert);
    await shop.untilRefused();
    expect(await getOut(cli)).toContain("the Secret's namespace");

    await apply({ objectSelector });
    expect((await admin.get(path)).webhooks[0].namespaceSelector).toEqual({});
  },
);

test.concurrent('a run that is asked to stop closes its gap first', async ({ scenario, proxy }) => {
  const stop = new AbortController();
  let isOpen = false;
  const access = await proxy({
    before({ mutates, path }) {
      if (mutates && path.includes('webhookconfigurations')) isOpen = true;
      else if (isOpen && path.includes('/secrets')) stop.abort('SIGTERM');
      return path.includes('selfsubjectreviews') ? 404 : undefined;
    },
  });
  const { shop, cli } = await scenario({ ...STUCK, settings, access });
  await shop.untilRefused();
  const { result } = await cli.run('reconcile', stop.signal);
  expect(stop.signal.aborted).toBe(true);
  expect(await notesIn(shop), `${result?.state} ${result?.reason}`).toEqual([]);
});

test.concurrent(
  'with a gap left open, requests without a name or a namespace are reviewed as before',
  async ({ scenario, proxy }) => {
    const { faults, signal } = dyingInTheGap();
    const access = await proxy(faults);
    const { shop, cli } = await scenario({ ...STUCK, targets: ['mutating'], settings, access });
    const { path } = shop.target('mutating');
    await shop.untilRefused();
    await cli.run('reconcile', signal);
    const labels = { of: shop.namespace };
    const rule = { apiGroups: ['*'], apiVersions: ['*'], operations: ['*'], resources: ['*'] };
    await admin.patch(path, [
      {
        op: 'test',
        path: '/webhooks/0/matchConditions/0/name',
        value: Object.keys((await admin.get(path)).metadata.annotations)[0],
      },
      { op: 'add', path: '/webhooks/0/rules', value: [rule] },
      { op: 'add', path: '/webhooks/0/objectSelector', value: { matchLabels: labels } },
      { op: 'add', path: '/webhooks/0/namespaceSelector', value: {} },
    ]);
    for (const collection of ['namespaces', `namespaces/${shop.namespace}/secrets`]) {
      const body = { metadata: { generateName: 'any-', labels } };
      const { message } = await eventually('it is refused', async () => {
        const reply = await admin.send('POST', `/api/v1/${collection}?dryRun=All`, body);
        return reply.status >= 300 && reply.body;
      });
      expect(message).toContain('failed calling webhook');
    }
  },
);
