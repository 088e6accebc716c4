import { createServer } from 'node:net';
import { expect, onTestFinished } from 'vitest';
import { encode } from '../../support/cluster/client.js';
import { makeCa, makeLeaf, type Pair } from '../../support/pki.js';
import { listen } from '../../support/programs/processes.js';
import { useCluster } from '../../support/scenario.js';
import { VALIDATING } from '../../support/webhook/callers.js';
import { startPod } from '../../support/webhook/pod.js';
import { scanner } from '../../support/webhook/scan.js';
import { webhookEntry } from '../../support/webhook/targets.js';

const { plane, admin, test } = await useCluster();
const owner = await scanner(plane, { main: plane.product });

async function serving(pair: Pair): Promise<number> {
  const pod = await startPod(async () => pair, 'never');
  onTestFinished(pod.stop);
  return pod.port;
}

test('liveAddresses are dialled with no right to any pod', async ({ scenario }) => {
  const { shop, cli, configure } = await scenario({ behind: 'ExternalName' });
  expect((await cli.succeed('status')).result?.reason).toBe('CertificateUnseen');
  await configure({ liveAddresses: [`127.0.0.1:${shop.pod.port}`] });
  await cli.settle();
  expect((await cli.succeed('status')).result).toMatchObject({
    state: 'Healthy',
    message: expect.stringContaining(`served by 127.0.0.1:${shop.pod.port}`),
  });

  await cli.succeed('rotate shop');
  await cli.settle();
  expect((await cli.run('status')).result?.reason).toBe('StaleCertificateServed');
});

test('a URL or an ExternalName is not dialled, unless --dial names the URL’s host', async () => {
  let connections = 0;
  const counter = createServer((socket) => {
    connections++;
    socket.destroy();
  });
  onTestFinished(() => void counter.close());
  const ca = await makeCa();
  const expired = await serving(await makeLeaf(ca, { names: ['127.0.0.1'], days: [-9, -1] }));
  const port = await listen(counter);
  await admin.create('/api/v1/namespaces/default/services', {
    metadata: { name: 'outside' },
    spec: { type: 'ExternalName', externalName: '127.0.0.1' },
  });
  const addresses = [
    { url: `https://127.0.0.1:${expired}/` },
    { url: `https://localhost:${port}/` },
    { service: { namespace: 'default', name: 'outside', port } },
  ];
  const webhooks = addresses.map((address, index) =>
    webhookEntry(`h${index}.example.com`, 'nowhere', { ...address, caBundle: encode(ca.cert) }),
  );
  await admin.create(VALIDATING, { metadata: { name: 'outside' }, webhooks });

  const undialled = await owner.json(['--live']);
  const dialled = await owner.json(['--dial', '127.0.0.*']);

  expect(undialled.code).toBe(0);
  const unseen = (hint: string) => ({
    state: 'Unknown',
    reason: 'CertificateUnseen',
    message: expect.stringContaining(hint),
  });
  expect(undialled.of('127.0.0.1')).toMatchObject(unseen('--dial'));
  expect(dialled.of('localhost')).toMatchObject(unseen('--dial'));
  expect(dialled.of('default/outside')).toMatchObject(unseen('ExternalName'));
  expect(dialled.of('127.0.0.1')).toMatchObject({
    state: 'Broken',
    reason: 'Expired',
    seen: 'live',
  });
  expect(connections).toBe(0);
});
