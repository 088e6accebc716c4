import { expect } from 'vitest';
import { createOperator } from '../../support/operator.js';
import { makeCa } from '../../support/pki.js';
import { useCluster } from '../../support/scenario.js';

const { plane, admin, test } = await useCluster();

test('cleanup removes what a deleted bundle wrote, and nothing else', async () => {
  const at = (namespace: string) => `/api/v1/namespaces/${namespace}/configmaps`;
  await admin.create(at('kube-public'), { metadata: { name: 'ca' }, data: { theirs: 'kept' } });
  const bundleOf = async (name: string, namespaceSelector?: string) => ({
    name,
    sources: [{ inline: (await makeCa()).cert }],
    target: { configMap: 'ca', key: name, namespaceSelector },
  });
  const [old, other] = [
    await bundleOf('old'),
    await bundleOf('other', 'kubernetes.io/metadata.name=default'),
  ];
  const cli = await createOperator(
    plane.folder,
    { main: plane.product },
    { trustBundles: [old, other] },
  );
  await cli.succeed('reconcile');
  const cleanup = 'cleanup old --bundle-in configmap/ca';
  expect((await cli.run(cleanup)).result).toMatchObject({ reason: 'StillInService', actions: [] });

  await cli.configure({ trustBundles: [other] });
  expect((await cli.succeed('cleanup olde --bundle-in configmap/ca')).result?.state).toBe(
    'Skipped',
  );
  expect((await cli.succeed(cleanup)).results).toMatchObject([
    { state: 'Healthy', reason: 'CleanedUp' },
  ]);
  const { items } = await admin.get('/api/v1/configmaps?fieldSelector=metadata.name=ca');
  expect(items.map(({ metadata, data }) => [metadata.namespace, Object.keys(data)])).toEqual([
    ['default', ['other']],
    ['kube-public', ['theirs']],
  ]);
  expect((await cli.attempt('cleanup old --bundle-in ca')).code).toBe(2);
});
