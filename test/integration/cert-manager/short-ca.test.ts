// cert-manager issues leaves that outlive their CA, and keeps them when that CA is renewed.
import { expect } from 'vitest';
import { createTeam, INJECT, installCrds } from '../../support/cert-manager.js';
import { DAY, makeCa } from '../../support/pki.js';
import { reconcilePastEveryWait } from '../../support/runs.js';
import { useCluster } from '../../support/scenario.js';
import { tlsData } from '../../support/webhook/product-shapes.js';

const { plane, admin, test } = await useCluster();
await installCrds(plane);

test.concurrent.for([
  ['root', 'was renewed with the same key', 'Healthy Valid', 90],
  ['intermediate', 'was renewed with the same key', 'Healthy Valid', 90],
  ['root', 'was not renewed', 'Due IssuerExpiring', 5],
] as const)(
  'a leaf that outlives its %s, which %s, comes to be %s for %i days',
  async ([role, fate, verdict, days], { onTestFinished }) => {
    const team = await createTeam(plane, onTestFinished);
    const root = role === 'root' ? undefined : await makeCa({ subject: 'CN=root' });
    const renewed = await makeCa({ subject: 'CN=signer' }, root);
    const old = await makeCa({ subject: 'CN=signer', key: renewed.key, days: [-90, 5] }, root);
    const secretOf = (ca: typeof old) => ({ ...tlsData(ca), 'ca.crt': (root ?? ca).cert });
    await team.addSecret('authority', secretOf(renewed));
    await team.issuer('ca', { ca: { secretName: 'authority' } });
    await team.certificate('web', { issuerRef: { name: 'ca' } });
    await team.cli.succeed('reconcile');

    // A leaf that is just as requested, with no record and the CA's earlier certificate.
    const { cert, key } = await team.stored('web-tls');
    const [leaf] = cert.split(/(?=-----BEGIN)/);
    for (const name of ['web-tls', 'web-tls-certrotor']) await admin.delete(team.secretPath(name));
    const trusted = (root ?? old).cert;
    const served = root ? leaf + old.cert : leaf;
    await team.addSecret('web-tls', { 'tls.crt': served, 'tls.key': key, 'ca.crt': trusted });
    if (fate === 'was not renewed')
      await admin.merge(team.secretPath('authority'), { stringData: secretOf(old) });
    const annotations = { [INJECT]: `${team.namespace}/web` };
    const hook = await team.webhook('web-tls', annotations, trusted, 'never');

    await reconcilePastEveryWait(team.cli);
    await hook.admit();
    await hook.pod.restart();
    await hook.untilWorking();

    const outcome = await team.cli.run('status');
    expect(team.verdicts(outcome)['team/web']).toBe(verdict);
    const [{ notAfter }] = JSON.parse(outcome.stdout).results;
    expect(Math.round((Date.parse(notAfter) - Date.now()) / DAY)).toBe(days);
  },
);
