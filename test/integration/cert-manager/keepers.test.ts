// What a Certificate keeps is safe from the commands and sources beside it, and the rest is theirs.
import { expect } from 'vitest';
import { createTeam, INJECT, installCrds } from '../../support/cert-manager.js';
import { createOperator } from '../../support/operator.js';
import { reconcilePastEveryWait } from '../../support/runs.js';
import { useCluster } from '../../support/scenario.js';
import { untilAllInForce } from '../../support/webhook/replicas.js';
import { stage } from '../../support/webhook/verdicts.js';

const { plane, admin, test } = await useCluster();
await installCrds(plane);

test.concurrent.for(['the same Secret', 'no Certificate behind the annotation'])(
  'a listed takeOver entry whose chart gains inject-ca-from has a keeper, with %s',
  async (how, { onTestFinished }) => {
    const team = await createTeam(plane, onTestFinished);
    await team.issuer('self');
    const { namespace, cli } = team;
    const entry = { name: 'old', secret: `${namespace}/web-tls`, service: `${namespace}/hook` };
    const hook = await team.webhook('web-tls', {}, '');
    await team.configure({}, { certificates: [{ ...entry, takeOver: true }] });
    await reconcilePastEveryWait(cli);
    await hook.untilWorking();

    // The upgrade: the chart asks for injection, and its apply leaves no caBundle.
    if (how === 'the same Secret') await team.certificate('web');
    await admin.merge(hook.path, { metadata: { annotations: { [INJECT]: `${namespace}/web` } } });
    await admin.patch(hook.path, [{ op: 'remove', path: '/webhooks/0/clientConfig/caBundle' }]);
    await reconcilePastEveryWait(cli);

    await untilAllInForce(plane);
    expect(await hook.admit()).toBe(true);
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
