import { readFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { eventually } from '../support/eventually.js';
import { IMAGES } from '../support/node/images.js';
import { deployShop } from '../support/node/shop.js';
import { useNode } from '../support/node/use.js';

const node = await useNode();
const { admin } = node;
const PODS = '/api/v1/namespaces/default/pods';

/** What a pod of the image prints, with no securityContext, and the default account. */
async function output(container: { command?: string[]; args?: string[] }): Promise<string> {
  const containers = [{ name: 'main', image: IMAGES.certrotor, ...container }];
  const { metadata } = await eventually('the pod can be made', () =>
    admin.create(PODS, {
      metadata: { generateName: 'image-' },
      spec: { restartPolicy: 'Never', containers },
    }),
  );
  const path = `${PODS}/${metadata.name}`;
  const phase = await eventually('the pod has ended', async () =>
    /Succeeded|Failed/.exec((await admin.get(path)).status.phase),
  );
  const printed = await admin.get(`${path}/log`);
  expect(phase[0], printed).toBe('Succeeded');
  return printed.trim();
}

test.concurrent(
  'its user is not root, and can write neither the program, /tmp nor a home',
  async () => {
    const ids = ['node', '-p', '`${process.getuid()}:${process.getgid()}`'];
    expect(await output({ command: ids })).toBe('1000:1000');
    const writable =
      'for p in / /tmp "$HOME" /opt/certrotor /opt/certrotor/*; do [ ! -w "$p" ] || echo "$p"; done';
    expect(await output({ command: ['sh', '-c', writable] })).toBe('');
  },
);

test.concurrent('it holds the bundle and its licences, and nothing else of the build', async () => {
  const listing = 'cd /opt/certrotor && echo * && [ ! -e /src ]';
  expect(await output({ command: ['sh', '-c', listing] })).toBe(
    'LICENSE THIRD-PARTY-NOTICES.txt certrotor.js chunks package.json',
  );
});

test.concurrent("it prints the package's version", async () => {
  const { version } = JSON.parse(await readFile('package.json', 'utf8'));
  expect(await output({ args: ['--version'] })).toBe(version);
});

test.concurrent(
  "with no configuration, discover and scan --live use the pod's account",
  async () => {
    const binding = ['--clusterrole=cluster-admin', '--serviceaccount=default:default'];
    await node.kubectl('create', 'clusterrolebinding', 'default', ...binding);
    await deployShop(node, 'shop');

    expect(await output({ args: ['discover'] })).toContain('secret: shop/tls');
    const { results } = JSON.parse(await output({ args: ['scan', '--live', '-o', 'json'] }));
    expect(results).toMatchObject([{ name: 'shop/webhook', state: 'Healthy', seen: 'live' }]);
  },
);
