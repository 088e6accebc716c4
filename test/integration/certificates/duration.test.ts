import { X509Certificate } from 'node:crypto';
import { expect } from 'vitest';
import { DAY } from '../../support/pki.js';
import { verdictOf } from '../../support/runs.js';
import { useSharedCluster } from '../../support/scenario.js';
import { admissionChecks } from '../../support/webhook/callers.js';

const { admin, test } = await useSharedCluster();
const { expectOldAndNewPodAdmitted } = admissionChecks(admin);

test.concurrent.for([
  ['made', 'empty'],
  ['adopted', 'filled'],
] as const)(
  'a shorter duration is a rotation that can wait, for a leaf that certrotor has %s',
  async ([, secret], { scenario }) => {
    const { shop, cli, configure } = await scenario({ secret });
    await cli.settle();
    await shop.pod.restart();
    const settings = { duration: '24h' };

    await cli.configure({
      certificates: [{ ...shop.certificate, ...settings }],
      rollout: { freezeUntil: '2999-01-01' },
    });
    expect(verdictOf(await cli.run('reconcile'))).toBe('Due RolloutDeferred');
    await configure(settings);
    expect(verdictOf(await cli.run('plan'))).toBe('Due DurationChanged');
    await cli.settle();

    const { validTo } = new X509Certificate((await shop.stored()).cert);
    expect(Date.parse(validTo)).toBeLessThan(Date.now() + 2 * DAY);
    await expectOldAndNewPodAdmitted(shop);
  },
);

test.concurrent('a leaf that is longer than duration is still adopted', async ({ scenario }) => {
  const { shop, cli } = await scenario({ settings: { duration: '24h', renewBefore: '8h' } });
  await cli.succeed('reconcile');
  expect(verdictOf(await cli.run('reconcile'))).toBe('Healthy Valid');
  expect((await shop.stored()).cert).toBe(shop.original.leaf.cert);
});
