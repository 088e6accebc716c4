// What a Certificate keeps is safe from the commands and sources beside it, and the rest is theirs.
import { expect } from 'vitest';
import { createTeam, INJECT, installCrds } from '../../support/cert-manager.js';
import { encode } from '../../support/cluster/client.js';
import { createOperator } from '../../support/operator.js';
import { reconcilePastEveryWait } from '../../support/runs.js';
import { useCluster } from '../../support/scenario.js';
import { untilAllInForce } from '../../support/webhook/replicas.js';
import { stage } from '../../support/webhook/verdicts.js';

const { plane, admin, test } = await useCluster();
await installCrds(plane);

test.concurrent(
  "retire of a root Certificate is refused beside an operator that copies the root's ca.crt, while the pod has not reloaded",
  async ({ onTestFinished }) => {
    const team = await createTeam(plane, onTestFinished);
    const { namespace, cli } = team;
    await team.issuer('self');
    await team.certificate('root', { isCA: true, commonName: 'root', dnsNames: [] });
    await team.issuer('root', { ca: { secretName: 'root-tls' } });
    await team.certificate('web', { issuerRef: { name: 'root' } });
    await cli.succeed('reconcile');
    const hook = await team.webhook('web-tls', {}, (await team.stored('root-tls')).ca, 'never');
    const copy = async () => {
      const value = encode((await team.stored('root-tls')).ca);
      await admin.patch(hook.path, [
        { op: 'add', path: '/webhooks/0/clientConfig/caBundle', value },
      ]);
    };
    await cli.run(`rotate ${namespace}/root`);
    for (let round = 0; round < 5; round++) {
      await copy();
      cli.advance();
      await cli.run('reconcile');
    }
    await hook.untilWorking();
    expect(hook.pod.serving()).not.toBe((await team.stored('web-tls')).cert);

    const outcome = await cli.run(`retire ${namespace}/root`);
    await copy();
    await reconcilePastEveryWait(cli);
    await copy();

    await untilAllInForce(plane);
    expect(team.verdicts(outcome)).toMatchObject({
      'team/root': 'Broken RetireRefused',
      'team/web': 'Broken RetireRefused',
    });
    await hook.admit();

    await hook.pod.restart();
    await cli.run(`retire ${namespace}/root`);
    await copy();
    await cli.succeed('reconcile');
    await hook.untilWorking();
    expect((await team.stored('root-tls')).ca).toBe((await team.stored('root-tls')).cert);
  },
);

test.concurrent(
  'a listed takeOver entry still repairs its caBundle, where certManager selects other namespaces',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished, { settings: { takeOver: true } });
    await admin.merge(shop.path, {
      metadata: { annotations: { [INJECT]: `${shop.namespace}/gone` } },
    });
    await shop.cli.succeed('reconcile');
    const team = await createTeam(
      plane,
      onTestFinished,
      {},
      { certificates: [{ ...shop.certificate, takeOver: true }] },
    );

    await shop.setBundle('');
    const outcome = await reconcilePastEveryWait(team.cli);

    await untilAllInForce(plane);
    expect(await shop.admissions(), outcome.result?.message).toBe('admitted');
  },
);

test.concurrent.for(['has been renamed', 'cannot be listed just now'])(
  'cleanup leaves the CA of a living Certificate that %s',
  async (how, { onTestFinished, proxy }) => {
    const team = await createTeam(plane, onTestFinished);
    await team.issuer('self');
    await team.certificate('web');
    const hook = await team.webhook('web-tls', { [INJECT]: `${team.namespace}/web` }, '', 'never');
    await team.cli.succeed('reconcile');
    await admin.delete(hook.path);
    await admin.delete(`${team.base}/services/hook`);
    const isRenamed = how === 'has been renamed';
    if (isRenamed) {
      await admin.delete(team.path('certificates', 'web'));
      await team.certificate('web-v2', { secretName: 'web-tls' });
    } else await admin.delete(team.secretPath('web-tls'));
    const main = await proxy({
      before: ({ path }) => (!isRenamed && /\/certificates(\?|$)/.test(path) ? 500 : undefined),
    });
    const discovery = { mode: 'manage', namespaceSelector: `estate=${team.id}` };
    const cli = await createOperator(plane.folder, { main }, { discovery });

    const { result, code } = await cli.run(`cleanup ${team.namespace}/hook`);

    expect([code, result?.actions]).toEqual([1, []]);
  },
);
