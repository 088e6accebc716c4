import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { parse, stringify } from 'yaml';
import { runCli } from '../../support/cli.js';
import { writeKubeconfig } from '../../support/cluster/kubeconfig.js';
import { confinedUser, isAllowed } from '../../support/cluster/rbac.js';
import { createOperator } from '../../support/operator.js';
import { verdictOf } from '../../support/runs.js';
import { useSharedCluster } from '../../support/scenario.js';
import {
  deployShop,
  DUE,
  operatorOf,
  PAST_RELOAD,
  restartedBy,
} from '../../support/webhook/deployment.js';

const { plane, admin, test } = await useSharedCluster();

const mayPatch = (user: string, namespace: string, name: string) =>
  isAllowed(admin, user, {
    verb: 'patch',
    group: 'apps',
    resource: 'deployments',
    namespace,
    name,
  });

test.concurrent.for([
  ['restart: never', { restart: 'never' }, 'restart is set to never'],
  [
    'a missing right',
    { workloads: ['deployment/other'] },
    'it lacks the right to patch it. Add deployment/web to workloads',
  ],
] as const)(
  '%s leaves a pod to the user, with the end of its leaf and the commands',
  async ([, settings, cause], { onTestFinished }) => {
    const shop = await deployShop(plane, onTestFinished, { leaf: DUE });
    const cli = await operatorOf(plane, shop, settings);
    expect(await mayPatch(cli.user, shop.namespace, 'web')).toBe(false);
    await cli.succeed('reconcile');
    cli.advance(PAST_RELOAD);

    const kubectl = `  kubectl --context main -n ${shop.namespace} rollout`;
    const advice = [
      `since ${cause}. To do so by hand, run:`,
      `${kubectl} restart deployment/web`,
      `${kubectl} status deployment/web\n`,
    ].join('\n');
    for (const command of ['reconcile', 'status', 'plan']) {
      const held = await cli.succeed(command);
      expect(restartedBy(held)).toEqual([]);
      expect(held.result).toMatchObject({
        state: 'Due',
        reason: 'StaleCertificateServed',
        message: expect.stringContaining(advice),
        notAfter: shop.end.toISOString().replace('.000', ''),
      });
    }
    expect(await shop.web.changes()).toBe(0);

    const annotations = { 'kubectl.kubernetes.io/restartedAt': new Date().toISOString() };
    await admin.merge(shop.web.path, { spec: { template: { metadata: { annotations } } } });
    await shop.web.roll();
    expect(verdictOf(await cli.succeed('reconcile'))).toBe('Healthy Valid');
  },
);

test('the workloads that discover writes give rights by name, which suffice', async ({
  onTestFinished,
}) => {
  const shop = await deployShop(plane, onTestFinished, { leaf: DUE, intake: 'subPath' });
  const { user, access, grant } = await confinedUser(plane, shop.namespace);
  const { folder, ...cli } = await createOperator(plane.folder, { main: access }, {});
  const file = join(folder, 'certrotor.yaml');
  await writeFile(file, '');
  const KUBECONFIG = await writeKubeconfig(join(folder, 'admin'), { main: plane.product });
  const proposed = parse((await runCli(['discover'], { folder, env: { KUBECONFIG } })).stdout);
  expect(proposed.certificates).toMatchObject([{ workloads: ['deployment/web'] }]);
  expect(proposed.certificates[0]).not.toHaveProperty('restart');

  await writeFile(file, stringify({ ...proposed, clusters: [{ kubeconfig: './kubeconfig' }] }));
  await grant(folder);
  expect(await mayPatch(user, shop.namespace, 'other')).toBe(false);
  expect(restartedBy(await cli.succeed('reconcile'))).toEqual([`Deployment/${shop.namespace}/web`]);
  await shop.web.roll();
  expect(verdictOf(await cli.succeed('reconcile'))).toBe('Healthy Valid');
});

test.concurrent(
  'a restart list rolls once for each leaf under the RBAC of release 0.1.0',
  async ({ onTestFinished }) => {
    const shop = await deployShop(plane, onTestFinished);
    const rule = (group: string, resources: string[], verbs: string[], ...names: string[]) => ({
      apiGroups: [group],
      resources,
      verbs,
      resourceNames: names,
    });
    const toKeep = ['get', 'list', 'patch'];
    const hooks = ['validatingwebhookconfigurations', 'mutatingwebhookconfigurations'];
    const access = await plane.limitedUser(shop.namespace, [
      rule('admissionregistration.k8s.io', hooks, toKeep),
      rule('apiextensions.k8s.io', ['customresourcedefinitions'], toKeep),
      rule('apiregistration.k8s.io', ['apiservices'], toKeep),
      rule('', ['namespaces', 'services'], ['get']),
      rule('', ['secrets'], ['get', 'patch'], 'tls', 'tls-certrotor'),
      rule('', ['secrets', 'events'], ['create']),
      rule('apps', ['deployments'], ['get', 'patch'], 'web'),
    ]);
    const certificates = [{ ...shop.certificate, restart: ['deployment/web'] }];
    const cli = await createOperator(plane.folder, { main: access }, { certificates });
    const adopted = await cli.succeed('reconcile');
    expect(await shop.web.changes()).toBe(0);

    for (const leaves of [1, 2]) {
      expect(restartedBy(await cli.succeed('rotate shop'))).toHaveLength(1);
      expect(verdictOf(await cli.succeed('reconcile'))).toBe('Rotating RestartPending');
      await shop.web.roll();
      expect(verdictOf(await cli.succeed('reconcile'))).toBe(verdictOf(adopted));
      expect([await shop.web.changes(), shop.web.serving()]).toEqual([leaves, await shop.stored()]);
    }
  },
);
