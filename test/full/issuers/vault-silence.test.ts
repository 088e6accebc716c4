// Vault never answers, and no request times out while a test runs.
import { join } from 'node:path';
import { expect } from 'vitest';
import { eventually } from '../../support/eventually.js';
import { useSharedCluster } from '../../support/scenario.js';
import { createOperator } from '../../support/operator.js';
import { startServe } from '../../support/serve.js';
import { underVault } from '../../support/under-vault.js';
import { vaultBin } from '../../support/vault.js';

await vaultBin();
const { plane, test } = await useSharedCluster();
const requestTimeout = '10m';

test.concurrent.for(['ca_chain', 'sign'])(
  'no repair waits for %s, and SIGTERM ends the run that does',
  async (path, { scenario, onTestFinished }) => {
    const first = await underVault(plane.folder, { scenario, onTestFinished });
    const { front } = first;
    const shops = [first.shop, (await scenario()).shop];
    const auth = { tokenFile: join(first.cli.folder, 'token') };
    const issuer = { vault: { ...first.issuer.vault, auth } };
    const certificates = shops.map((shop) => ({
      ...shop.certificate,
      name: shop.namespace,
      issuer,
    }));
    const cli = await createOperator(
      plane.folder,
      { main: plane.product },
      { requestTimeout, certificates },
    );
    for (const shop of shops) await shop.setBundles('', ['validating']);
    front.fault = ({ url }) => (url.includes(path) ? 'never answered' : undefined);
    const stop = new AbortController();

    const run = cli.run('reconcile', stop.signal);
    await eventually('it waits', () => front.seen.some(({ url }) => url.includes(path)));

    for (const shop of shops) expect(await shop.bundle('validating')).toBe(shop.original.ca.cert);
    stop.abort('SIGTERM');
    expect((await run).results.map(({ reason }) => reason)).toEqual(['Cancelled', 'Cancelled']);
  },
);

test.concurrent(
  "an event's repair does not wait behind a sweep",
  async ({ scenario, onTestFinished }) => {
    const { shop, cli, front, issuer } = await underVault(plane.folder, {
      scenario,
      onTestFinished,
    });
    await cli.configure({ requestTimeout, certificates: [{ ...shop.certificate, issuer }] });
    front.fault = () => 'never answered';
    const serving = await startServe(['--watch'], cli);
    onTestFinished(() => serving.kill());
    await serving.logged(/^watching/);
    await eventually('a sweep asks Vault', () => front.seen.length > 0);

    await shop.setBundles('', ['validating']);

    expect(await eventually('it is repaired', () => shop.bundle('validating'))).toBe(
      shop.original.ca.cert,
    );
  },
);
