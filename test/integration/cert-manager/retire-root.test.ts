import { expect, type TestContext } from 'vitest';
import { createTeam, INJECT, installCrds } from '../../support/cert-manager.js';
import { encode } from '../../support/cluster/client.js';
import { reconcilePastEveryWait } from '../../support/runs.js';
import { useCluster } from '../../support/scenario.js';
import { untilAllInForce } from '../../support/webhook/replicas.js';

const { plane, admin, test } = await useCluster();
await installCrds(plane);
const issuerRef = { name: 'root' };

async function withRoot(onTestFinished: TestContext['onTestFinished']) {
  const team = await createTeam(plane, onTestFinished);
  await team.issuer('self');
  await team.certificate('root', { isCA: true, commonName: 'root', dnsNames: [] });
  await team.issuer('root', { ca: { secretName: 'root-tls' } });
  await team.certificate('web', { issuerRef });
  const retire = async () =>
    team.verdicts(await team.cli.run(`retire ${team.namespace}/root`))['team/root'];
  return { ...team, retire };
}

test.concurrent.for(['nothing', 'the Secret', 'the Certificate'])(
  'a root is not retired while an operator copies its ca.crt for a pod that has not reloaded, and %s of that pod is deleted',
  async (deleted, { onTestFinished }) => {
    const team = await withRoot(onTestFinished);
    const { namespace, cli } = team;
    await cli.succeed('reconcile');
    const hook = await team.webhook('web-tls', {}, (await team.stored('root-tls')).ca, 'never');
    async function copy(): Promise<void> {
      const value = encode((await team.stored('root-tls')).ca);
      const path = '/webhooks/0/clientConfig/caBundle';
      await admin.patch(hook.path, [{ op: 'add', path, value }]);
      await untilAllInForce(plane);
    }
    await cli.run(`rotate ${namespace}/root`);
    for (let round = 0; round < 5; round++) {
      await copy();
      cli.advance();
      await cli.run('reconcile');
    }
    if (deleted === 'the Secret') await admin.delete(team.secretPath('web-tls'));
    if (deleted === 'the Certificate') await admin.delete(team.path('certificates', 'web'));

    expect(await team.retire()).toBe('Broken RetireRefused');
    await copy();
    await hook.admit();

    await hook.pod.restart();
    expect(await team.retire()).toBe('Healthy NoTargets');
    await copy();
    await hook.admit();
    expect(await hook.bundle()).toBe((await team.stored('root-tls')).cert);
  },
);

test.concurrent.for(['a client Certificate for its host', 'a wildcard'])(
  'a root is retired once the pod serves the new leaf, beside %s',
  async (other, { onTestFinished }) => {
    const team = await withRoot(onTestFinished);
    const { namespace, cli } = team;
    const spec =
      other === 'a wildcard' ? { dnsNames: [`*.${namespace}.svc`] } : { usages: ['client auth'] };
    await team.certificate('x-other', { issuerRef, ...spec });
    const hook = await team.webhook('web-tls', { [INJECT]: `${namespace}/web` }, '', 'never');
    await cli.run('reconcile');
    await hook.pod.restart();
    await cli.run(`rotate ${namespace}/root`);
    await reconcilePastEveryWait(cli);
    await reconcilePastEveryWait(cli);
    await hook.pod.restart();

    expect(await team.retire()).toBe('Healthy NoTargets');
    await hook.untilWorking();
  },
);
