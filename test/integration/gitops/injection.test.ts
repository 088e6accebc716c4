import { expect } from 'vitest';
import { createTeam, installCrds } from '../../support/cert-manager.js';
import { encode } from '../../support/cluster/client.js';
import { applyAs, TOOLS, withoutCertificates } from '../../support/gitops.js';
import { makeCa, makeLeaf } from '../../support/pki.js';
import { reconcilePastEveryWait, warningsOf } from '../../support/runs.js';
import { useCluster } from '../../support/scenario.js';
import { tlsData } from '../../support/webhook/product-shapes.js';
import { untilAllInForce } from '../../support/webhook/replicas.js';

const { plane, admin, test } = await useCluster();
await installCrds(plane);

test.concurrent.for([
  ['Helm 4', 'a placeholder'],
  ['Flux', 'the CA'],
])(
  'under inject-ca-from-secret the caBundle stays when %s stops applying %s',
  async ([by, what], { onTestFinished }) => {
    const team = await createTeam(plane, onTestFinished);
    const ca = await makeCa();
    const data = { ...tlsData(await makeLeaf(ca, { names: [team.host] })), 'ca.crt': ca.cert };
    await team.addSecret('own', data, { 'cert-manager.io/allow-direct-injection': 'true' });
    const hook = await team.webhook('own', {}, '', 'never');
    const { apiVersion, kind, webhooks } = await admin.get(hook.path);
    await admin.delete(hook.path);
    webhooks[0].clientConfig.caBundle = encode(what === 'the CA' ? ca.cert : '\n');
    const annotations = { 'cert-manager.io/inject-ca-from-secret': `${team.namespace}/own` };
    const metadata = { name: team.namespace, annotations };
    const manifest = { path: hook.path, body: { apiVersion, kind, metadata, webhooks } };
    const tool = by === 'Flux' ? TOOLS.flux : { manager: 'helm' };
    await applyAs(admin, tool, manifest);
    const outcome = await reconcilePastEveryWait(team.cli);
    await hook.untilWorking();

    await applyAs(admin, tool, withoutCertificates(manifest));

    await untilAllInForce(plane);
    expect(warningsOf(outcome).includes('Flux applies')).toBe(by === 'Flux');
    expect(await hook.admit().catch(String)).toBe(true);
  },
);
