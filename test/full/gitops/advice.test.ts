// The change that certrotor prints is made as it is printed, under traffic, before its first write.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'vitest';
import type { Json } from '../../support/cluster/client.js';
import { writeKubeconfig } from '../../support/cluster/kubeconfig.js';
import {
  applyAs,
  type Manifest,
  moveToGit,
  patched,
  respecting,
  stepsIn,
  syncFlux,
  type Tool,
  TOOLS,
} from '../../support/gitops.js';
import { obtainKubectl } from '../../support/programs/kubectl.js';
import { verdictOf, warningsOf } from '../../support/runs.js';
import { type Scenario, useCluster } from '../../support/scenario.js';
import { DUE } from '../../support/webhook/product-shapes.js';
import { underTraffic } from '../../support/webhook/traffic.js';

const { plane, admin, test } = await useCluster();
const kubectl = await obtainKubectl();
const kubeconfig = await writeKubeconfig(join(plane.folder, 'admin'), { main: plane.adminAccess });
const kustomize = (folder: string) => kubectl(kubeconfig, 'kustomize', folder);
const targets = ['validating', 'mutating', 'crd', 'apiservice'] as const;

/** A real shell splits the words. */
async function paste(command: string): Promise<void> {
  const { stdout } = await promisify(execFile)('sh', ['-c', `printf '%s\\n' ${command}`]);
  await kubectl(kubeconfig, ...stdout.trimEnd().split('\n').slice(1));
}

/** One sync by a tool that has this `spec`. */
type Sync = (git: Manifest[], spec: Json, given: Scenario) => Promise<void>;

const withPatches =
  (tool: Tool, patchesIn: (spec: Json) => object[]): Sync =>
  async (git, spec) =>
    syncFlux(admin, await patched(kustomize, plane.folder, git, patchesIn(spec)), tool);

const withIgnored =
  (tool: Tool, pointersFor: (spec: Json, body: Json, given: Scenario) => string[]): Sync =>
  async (git, spec, given) => {
    for (const each of git)
      await applyAs(
        admin,
        tool,
        await respecting(admin, each, pointersFor(spec, each.body, given)),
      );
  };

const isFor =
  ({ kind, metadata }: Json) =>
  (rule: Json) =>
    rule.kind === kind && rule.name === metadata.name;

const CASES: [string, Tool, boolean, Sync][] = [
  ['a Kustomization', TOOLS.flux, true, withPatches(TOOLS.flux, (spec) => spec.patches)],
  [
    'a HelmRelease with a caBundle in its values',
    TOOLS.helmRelease,
    false,
    withPatches(TOOLS.helmRelease, (spec) => spec.postRenderers[0].kustomize.patches),
  ],
  [
    'a HelmRelease that renders its Secret',
    TOOLS.helmRelease,
    true,
    withIgnored(
      TOOLS.helmRelease,
      ({ driftDetection }, body) =>
        driftDetection.ignore.find(({ target }: Json) => isFor(body)(target)).paths,
    ),
  ],
  [
    'an Application',
    TOOLS.argo,
    true,
    withIgnored(TOOLS.argo, ({ ignoreDifferences, syncPolicy }, body) => {
      expect(syncPolicy.syncOptions).toEqual(['RespectIgnoreDifferences=true']);
      const { jsonPointers, jqPathExpressions } = ignoreDifferences.find(isFor(body));
      return (
        jsonPointers ??
        jqPathExpressions.map((path: string) => path.replace('[]?', '.0').replaceAll('.', '/'))
      );
    }),
  ],
];

test.for(CASES)(
  'the change to %s fails no call, nor does a sync after it',
  async ([, tool, secret, sync], { scenario }) => {
    const given = await scenario({ targets, leaf: DUE, lag: 0 });
    const { shop, cli } = given;
    const git = await moveToGit(admin, shop, tool, { targets, secret });
    const steps = stepsIn((await cli.succeed('plan')).result!.message);
    const [{ spec }] = steps.filter((step) => 'spec' in step);
    await shop.untilWorking();

    const { failures } = await underTraffic(Object.values(shop.calls), async () => {
      for (const step of steps)
        await ('command' in step ? paste(step.command) : sync(git, spec, given));
      expect(verdictOf(await cli.succeed('reconcile'))).toBe('Rotating AwaitingPropagation');
      await sync(git, spec, given);
      await shop.untilWorking();
      cli.advance();
      await cli.succeed('reconcile');
      await shop.untilReloaded();
      await sync(git, spec, given);
    });

    expect(failures).toEqual([]);
    expect((await shop.stored()).cert).not.toBe(shop.original.leaf.cert);
    const outcome = await cli.succeed('reconcile');
    expect([verdictOf(outcome), warningsOf(outcome)]).toEqual(['Healthy Valid', '']);
  },
);

test('the change for one server lifts no hold of another in the same object', async ({
  scenario,
}) => {
  const one = { targets: ['validating'] } as const;
  const [first, second] = [await scenario(one), await scenario({ ...one, leaf: DUE })];
  const [manifest] = await moveToGit(admin, first.shop, TOOLS.flux);
  const other = second.shop.target('validating');
  manifest.body.webhooks.push({ ...other.manifest.webhooks[0], name: 'second.example.com' });
  await admin.delete(other.path);
  await syncFlux(admin, [manifest]);

  const { spec }: Json = stepsIn(warningsOf(await first.cli.succeed('reconcile'))).at(-1);
  await syncFlux(admin, await patched(kustomize, plane.folder, [manifest], spec.patches));

  expect(warningsOf(await first.cli.succeed('reconcile'))).toBe('');
  expect(verdictOf(await second.cli.run('reconcile'))).toBe('Due AppliedFromGit');
});

test('no sync undoes a renewal where the patch has missed the Secret', async ({ scenario }) => {
  const { shop, cli } = await scenario({ targets: ['validating'], leaf: DUE });
  await shop.replaceData({ ...(await shop.data()), 'ca.key': shop.original.ca.key });
  const git = await moveToGit(admin, shop, TOOLS.flux, { secret: true });
  for (const step of stepsIn((await cli.succeed('plan')).result!.message))
    if ('command' in step) await paste(step.command);

  await cli.succeed('reconcile');
  await syncFlux(admin, git);

  expect((await shop.stored()).cert).not.toBe(shop.original.leaf.cert);
});
