import { expect } from 'vitest';
import { runCli } from '../../support/cli.js';
import { encode } from '../../support/cluster/client.js';
import { createEstate } from '../../support/discovery.js';
import { createOperator } from '../../support/operator.js';
import { makeCa, makeLeaf } from '../../support/pki.js';
import { reconcilePastEveryWait } from '../../support/runs.js';
import { useCluster } from '../../support/scenario.js';
import { DUE, tlsData } from '../../support/webhook/product-shapes.js';
import { webhookEntry } from '../../support/webhook/targets.js';
import { stage } from '../../support/webhook/verdicts.js';

const { plane, admin, test } = await useCluster();

const CASES = [
  ['has certrotor/ignore', 'called', true],
  ['has certrotor/ignore', 'in the leaf', true],
  ['is excluded', 'called', true],
  ['has certrotor/ignore', 'neither called nor in the leaf', false],
] as const;

test.concurrent.for(
  [200, 500].flatMap((status) => CASES.map((each) => [...each, status] as const)),
)(
  'a second Service that %s, and is %s, keeps the Secret from being written: %s (their list gives %i)',
  async ([how, use, isLeftAlone, status], { onTestFinished, proxy }) => {
    const exclude = how === 'is excluded' ? ['*/second'] : [];
    const estate = await createEstate(plane, onTestFinished, { mode: 'manage', exclude });
    const ca = await makeCa();
    const product = await estate.install('shop', async (host) => {
      const names = [host, ...(isLeftAlone ? [host.replace('hook', 'second')] : [])];
      const leaf = await makeLeaf(ca, { ...DUE, names });
      return {
        secrets: { certs: { data: { ...tlsData(leaf), 'ca.crt': ca.cert, 'ca.key': ca.key } } },
        mounts: [{ secretName: 'certs' }],
        serves: { secret: 'certs', cert: 'tls.crt', key: 'tls.key' },
        caBundle: ca.cert,
      };
    });
    const { namespace, pod } = product;
    const annotations = how === 'is excluded' ? {} : { 'certrotor/ignore': 'true' };
    await plane.network.expose(namespace, 'second', pod.port, { app: 'hook' }, { annotations });
    const service = { namespace, name: 'second', port: pod.port };
    const value = webhookEntry('second.example.com', namespace, {
      service,
      caBundle: encode(ca.cert),
    });
    if (use === 'called')
      await admin.patch(product.targetPath, [{ op: 'add', path: '/webhooks/-', value }]);
    const before = await product.entry('certs', 'tls.crt');
    const main = await proxy({
      before: ({ path }) => (/^\/api\/v1\/services(\?|$)/.test(path) ? 500 : undefined),
    });
    const discovery = { mode: 'manage', exclude, namespaceSelector: `estate=${estate.id}` };

    await reconcilePastEveryWait(
      status === 200 ? estate.cli : await createOperator(plane.folder, { main }, { discovery }),
    );

    expect((await product.entry('certs', 'tls.crt')) === before).toBe(isLeftAlone);
    await pod.restart();
    await product.untilWorking();
  },
);

test.for(['has certrotor/ignore', 'shares its Secret with an excluded Service'])(
  'discover --merge does not take up a Service that %s',
  async (how, { onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    const { namespace } = shop;
    const leaf = await shop.issue({ ...DUE, names: [shop.host, `second.${namespace}.svc`] });
    await shop.setSecret({ 'tls.crt': leaf.cert, 'tls.key': leaf.key });
    await shop.start('web-0');
    if (how.includes('ignore'))
      await shop.monitor.annotate(namespace, { 'certrotor/ignore': 'true' });
    else await plane.network.expose(namespace, 'second', 443);
    const cli = await createOperator(
      plane.folder,
      { main: plane.product },
      {
        discovery: {
          mode: 'manage',
          exclude: ['*/second'],
          namespaceSelector: `estate=${shop.monitor.id}`,
        },
      },
    );
    const stored = async () => (await admin.get(`${shop.base}/secrets/tls`)).data['tls.crt'];
    const before = await stored();
    await cli.run('reconcile');
    expect(await stored()).toBe(before);

    await runCli(['discover', '--merge'], cli);
    await cli.run('reconcile');

    expect(await stored()).toBe(before);
  },
);
