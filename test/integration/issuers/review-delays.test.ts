import type { ServerResponse } from 'node:http';
import { join } from 'node:path';
import { expect } from 'vitest';
import { SECOND } from '../../../lib/util/time.js';
import { eventually } from '../../support/eventually.js';
import { createOperator } from '../../support/operator.js';
import { useCluster } from '../../support/scenario.js';
import { startServe } from '../../support/serve.js';
import { underVault } from '../../support/under-vault.js';
import { vaultBin } from '../../support/vault.js';

await vaultBin();
const { plane, test } = await useCluster();
const throttle = (response: ServerResponse) =>
  response.writeHead(429).end(JSON.stringify({ errors: ['rate limit quota exceeded'] }));

test.concurrent(
  'a leaf that was signed after half a minute of throttling is used',
  async ({ scenario, onTestFinished }) => {
    const { cli, front } = await underVault(
      plane.folder,
      { scenario, onTestFinished },
      { secret: 'empty' },
    );
    let until: number | undefined;
    front.fault = ({ url }, response) =>
      url.includes('/sign/') && Date.now() < (until ??= Date.now() + 33 * SECOND)
        ? throttle(response)
        : undefined;
    const { result } = await cli.run('reconcile');
    expect(result?.state, `${result?.reason}: ${result?.message}`).toBe('Healthy');
  },
);

test.concurrent.for(['ca_chain', 'renew-self'])(
  'a scheduled repair waits no longer than requestTimeout while %s is throttled',
  async (path, { scenario, onTestFinished }) => {
    const { shop, cli, front, issuer } = await underVault(plane.folder, {
      scenario,
      onTestFinished,
    });
    await cli.configure({ requestTimeout: '5s', certificates: [{ ...shop.certificate, issuer }] });
    await shop.setBundles('', ['validating']);
    let asked = 0;
    front.fault = ({ url }, response) => {
      asked ||= Date.now();
      return url.endsWith(path) ? throttle(response) : undefined;
    };
    const run = cli.run('reconcile');
    await eventually('it is repaired', () => shop.bundle('validating'));
    const waited = Date.now() - asked;
    await run;
    expect(waited).toBeLessThan(15 * SECOND);
  },
);

test.concurrent(
  'a repair that an event asks for does not wait for Vault',
  async ({ scenario, onTestFinished }) => {
    const { shop, cli, front } = await underVault(plane.folder, { scenario, onTestFinished });
    await cli.settle();
    await cli.run('reconcile');
    const before = front.seen.length;
    front.fault = () => 'never answered';
    const serving = await startServe(['--watch'], cli);
    onTestFinished(() => serving.kill());
    await eventually('a sweep asks Vault', () => front.seen.length > before);

    await shop.setBundles('', ['validating']);
    const broken = Date.now();
    await eventually('it is repaired', () => shop.bundle('validating'), 150 * SECOND);

    // `requestTimeout` is a minute here.
    expect(Date.now() - broken).toBeLessThan(20 * SECOND);
  },
);

test.concurrent(
  "one certificate's wait for a signature holds up no other's repair",
  async ({ scenario, onTestFinished }) => {
    const first = await underVault(plane.folder, { scenario, onTestFinished });
    const shops = [first.shop, (await scenario()).shop];
    const auth = { tokenFile: join(first.cli.folder, 'token') };
    const issuer = { vault: { ...first.issuer.vault, auth } };
    const certificates = shops.map((shop) => ({
      ...shop.certificate,
      name: shop.namespace,
      issuer,
    }));
    const settings = { requestTimeout: '5s', certificates };
    const cli = await createOperator(plane.folder, { main: plane.product }, settings);
    for (const shop of shops) await shop.setBundles('', ['validating']);
    let asked = 0;
    first.front.fault = ({ url }, response) => {
      asked ||= Date.now();
      return url.includes('/sign/') ? throttle(response) : undefined;
    };
    const run = cli.run('reconcile');
    for (const shop of shops) await eventually('it is repaired', () => shop.bundle('validating'));
    const waited = Date.now() - asked;
    await run;
    expect(waited).toBeLessThan(15 * SECOND);
  },
);

test.concurrent('SIGTERM ends a run that is throttled', async ({ scenario, onTestFinished }) => {
  const { cli, front } = await underVault(plane.folder, { scenario, onTestFinished });
  front.fault = (_, response) => throttle(response);
  const stop = new AbortController();
  const run = cli.run('reconcile', stop.signal);
  await eventually('Vault is asked again', () => front.seen.length > 2);
  const stopped = Date.now();
  stop.abort('SIGTERM');
  await run;
  expect(Date.now() - stopped).toBeLessThan(15 * SECOND);
});
