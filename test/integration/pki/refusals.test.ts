// What the API server would refuse never reaches a caBundle or a Secret.
import { expect } from 'vitest';
import { createTeam, INJECT, installCrds } from '../../support/cert-manager.js';
import {
  type Blueprint,
  caBlueprint,
  constraints,
  der,
  extension,
  forgeChain,
  hex,
  keyOf,
  leafBlueprint,
  NAME,
  USAGE,
  usages,
} from '../../support/chains/forge.js';
import { createOperator } from '../../support/operator.js';
import { type Pair, trusts } from '../../support/pki.js';
import { holdInHub, HUB, reconcilePastEveryWait } from '../../support/runs.js';
import { expectNewPodToWork, useCluster } from '../../support/scenario.js';
import { install } from '../../support/webhook/install.js';
import { scanner } from '../../support/webhook/scan.js';

const { plane, admin, test } = await useCluster();
await installCrds(plane);

type Change = Partial<Blueprint>;
const having = (more: Buffer): Change => ({ extensions: { more } });

/** An intermediate with its key, followed by its root. */
function organisation(middle: Change, root: Change): Pair {
  const [own, above] = forgeChain([caBlueprint('middle', middle), caBlueprint('root', root)]);
  return { cert: own!.cert + above!.cert, key: own!.key };
}

test.concurrent.for<[string, Change, Change, RegExp]>([
  [
    'a constraint on a directory name',
    having(constraints([NAME.directory('a')])),
    {},
    /\(middle\) has a critical name constraint/,
  ],
  [
    'a constraint on a UPN',
    {},
    having(constraints([], [NAME.upn('@a')])),
    /\(root\) has a critical name constraint/,
  ],
  ['explicit EC parameters', {}, { key: keyOf('explicit') }, /\(root\) has explicit EC parameters/],
  [
    'a demand for a policy',
    having(extension('36', hex('3003800100'), true)),
    {},
    /\(middle\) demands an explicit policy/,
  ],
  ['no server auth', {}, having(usages(USAGE.client)), /\(root\) may not sign for servers/],
])(
  'an issuer with %s is refused, and the leaf stays',
  async ([, middle, root, cause], { onTestFinished }) => {
    const shop = await install(plane, { targets: ['validating'] });
    onTestFinished(shop.remove);
    const issuer = await holdInHub(admin, organisation(middle, root));
    const fleet = { hub: HUB, certificates: [{ ...shop.certificate, issuer }] };
    const cli = await createOperator(plane.folder, { main: plane.product }, fleet);

    const { result } = await reconcilePastEveryWait(cli);
    expect(result).toMatchObject({ state: 'Broken', message: expect.stringMatching(cause) });
    const { leaf, ca } = shop.original;
    expect([(await shop.stored()).cert, await shop.bundles()]).toEqual([leaf.cert, [ca.cert]]);
    await expectNewPodToWork(shop);
  },
);

test.concurrent(
  'a Certificate that gains a URI which Go cannot parse keeps its leaf',
  async ({ onTestFinished }) => {
    const team = await createTeam(plane, onTestFinished);
    await team.issuer('self');
    await team.certificate('web', { uris: ['spiffe://cluster.local/x'] });
    const hook = await team.webhook('web-tls', { [INJECT]: `${team.namespace}/web` }, '', 'never');
    await team.cli.run('reconcile');
    await hook.pod.restart();
    await hook.untilWorking();
    const before = await team.stored('web-tls');

    const spec = { uris: ['spiffe://cluster.local./x'] };
    await admin.merge(team.path('certificates', 'web'), { spec });
    const { results } = await reconcilePastEveryWait(team.cli);
    expect(results).toContainEqual(
      expect.objectContaining({
        reason: 'InvalidRequest',
        message: expect.stringContaining('spec.uris.0'),
      }),
    );
    expect(await team.stored('web-tls')).toEqual(before);
    await hook.pod.restart();
    await hook.admit();
  },
);

test.concurrent(
  "a ca Issuer for clients alone signs a client's certificate, and no server's",
  async ({ onTestFinished }) => {
    const team = await createTeam(plane, onTestFinished);
    const [ca] = forgeChain([caBlueprint('clients', having(usages(USAGE.client)))]);
    await team.addSecret('clients', { 'tls.crt': ca!.cert, 'tls.key': ca!.key });
    await team.issuer('clients', { ca: { secretName: 'clients' } });
    const issuerRef = { name: 'clients' };
    await team.certificate('client', {
      issuerRef,
      usages: ['client auth'],
      renewal: { policy: 'RenewBefore' },
    });
    await team.certificate('server', { issuerRef, usages: ['server auth'] });

    await team.cli.run('reconcile');
    expect([await team.ready('client'), await team.ready('server')]).toEqual([
      'True',
      expect.stringMatching(/^False/),
    ]);
    expect(trusts(ca!.cert, (await team.stored('client-tls')).cert)).toBe(true);
    expect((await team.stored('server-tls')).cert).toBe('');
  },
);

test.concurrent.for<[string, Change, string]>([
  ['a constraint on a UPN', having(constraints([NAME.upn('@a')])), 'Broken CABundleMismatch'],
  [
    'a critical key identifier',
    having(extension('14', der(4, 'a'), true)),
    'Unknown ChainUncertain',
  ],
])(
  'a webhook whose CA has %s is not called healthy, and is repaired',
  async ([, change, verdict], { scenario }) => {
    const { shop, cli } = await scenario({ targets: ['validating'] });
    const [leaf, ca] = forgeChain([leafBlueprint(shop.dnsName), caBlueprint('odd', change)]);
    await shop.writePair({ leaf: leaf!, ca: ca! });
    await shop.setBundles(ca!.cert);
    await shop.pod.restart();
    await shop.untilRefused();

    const { results } = await (await scanner(plane, { main: plane.product })).json();
    const result = results.find(({ name }) => name.startsWith(`${shop.namespace}/`));
    expect(`${result.state} ${result.reason}`).toBe(verdict);
    await reconcilePastEveryWait(cli);
    await expectNewPodToWork(shop);
  },
);
