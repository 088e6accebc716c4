import { mkdir, mkdtemp, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { runCli } from '../../support/cli.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { writeKubeconfig } from '../../support/cluster/kubeconfig.js';
import { trusts } from '../../support/pki.js';
import { install } from '../../support/webhook/install.js';
import { type Invocation, read, shellExamples } from '../../unit/docs/manual.js';

const plane = await startControlPlane();
const kueue = await install(plane, {
  namespace: 'kueue-system',
  service: 'kueue-webhook-service',
  lag: 0,
});
afterAll(async () => {
  await kueue.remove();
  await plane.stop();
});

/** A home folder with nothing in it but kubectl's configuration. */
const folder = await mkdtemp(join(plane.folder, 'home-'));
await mkdir(join(folder, '.kube'));
await writeKubeconfig(join(folder, '.kube/config'), { staging: plane.product });

async function follow(examples: readonly Invocation[]): Promise<string[]> {
  const printed = [];
  for (const { args, into } of examples) {
    // A shell empties the file before the command starts.
    if (into) await writeFile(join(folder, into), '');
    const { code, stdout, stderr } = await runCli(args, { folder });
    expect(code, `certrotor ${args.join(' ')}\n${stdout}${stderr}`).toBe(0);
    if (into) await writeFile(join(folder, into), stdout);
    printed.push(stdout);
  }
  return printed;
}

test("the README's first use adopts a webhook and leaves its Secret as it was", async () => {
  const examples = shellExamples(read('README.md'));
  expect(examples.map(({ args }) => args[0])).toEqual([
    'scan',
    'discover',
    'plan',
    'reconcile',
    'status',
  ]);
  const before = await kueue.data();

  const printed = await follow(examples);

  expect(printed.at(-1)).toMatch(/kueue.*Healthy|Healthy.*kueue/);
  expect(await kueue.data()).toEqual(before);
  expect((await plane.admin.send('GET', kueue.recordPath)).status).toBe(200);
  await kueue.untilWorking();
});

test('the steps after a key leak then leave the old CA untrusted and the webhook working', async () => {
  const file = join(folder, 'certrotor.yaml');
  // No kubelet runs here to forward a port, and the usual delay is two minutes.
  const defaults = `{ propagationDelay: 1s, liveAddresses: ['127.0.0.1:${kueue.pod.port}'] }`;
  await writeFile(file, `${await readFile(file, 'utf8')}\ndefaults: ${defaults}\n`);
  const examples = shellExamples(read('docs/commands.md'));
  expect(examples.map(({ args }) => args[0])).toEqual(['rotate', 'retire']);

  await follow(examples);

  const bundles = await kueue.bundles();
  expect(bundles.map((bundle) => trusts(bundle, kueue.original.leaf.cert))).toEqual([false, false]);
  await kueue.untilWorking();
});
