import { X509Certificate } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { expect } from 'vitest';
import { DAY, MINUTE, SECOND } from '../../../lib/util/time.js';
import { makeCa } from '../../support/pki.js';
import { useSharedCluster } from '../../support/scenario.js';
import { underVault } from '../../support/under-vault.js';
import { vaultBin } from '../../support/vault.js';

await vaultBin();
const { plane, test } = await useSharedCluster();
const endOf = (pem: string) => Date.parse(new X509Certificate(pem).validTo);

test.concurrent(
  'a working leaf is not replaced by one that ends before the next sweep',
  async ({ scenario, onTestFinished }) => {
    const { shop, cli, vault } = await underVault(plane.folder, { scenario, onTestFinished });
    await cli.settle();
    // Meant as days. Vault takes a bare number for seconds.
    await vault.changeRole({ max_ttl: 90 });

    const { code, result } = await cli.run('rotate shop');

    expect(result?.reason).toBe('BadCertificateIssued');
    const left = endOf((await shop.stored()).cert) - Date.now();
    expect(left, `exit ${code}, ${result?.state}`).toBeGreaterThan(5 * MINUTE);
  },
);

test.concurrent(
  'an order that has all but run out in the record is not delivered',
  async ({ scenario, onTestFinished }) => {
    const { shop, cli, vault } = await underVault(plane.folder, { scenario, onTestFinished });
    await vault.changeRole({ max_ttl: '24h' });
    const end = Date.now() + DAY;
    expect((await cli.succeed('reconcile')).result?.state).toBe('Rotating');
    await vault.changeRole({ max_ttl: '720h' });

    cli.advance(DAY - MINUTE);
    const { code, result } = await cli.run('reconcile');

    const left = endOf((await shop.stored()).cert) - (end - MINUTE);
    expect(left, `exit ${code}, ${result?.state}`).toBeGreaterThan(5 * MINUTE);
  },
);

test.concurrent(
  'a leaf that is signed and staged is delivered though Vault is then sealed',
  async ({ scenario, onTestFinished }) => {
    const { shop, cli, vault } = await underVault(plane.folder, { scenario, onTestFinished });
    await vault.changeRole({ max_ttl: '1h' });
    await cli.settle();
    await vault.changeRole({ max_ttl: '720h' });
    await vault.newRoot();
    await vault.newIntermediate();
    expect((await cli.succeed('reconcile')).result?.state).toBe('Rotating');

    await vault.seal();
    cli.advance(2 * 60 * MINUTE);
    const { result } = await cli.run('reconcile');

    const left = endOf((await shop.stored()).cert) - (Date.now() + 2 * 60 * MINUTE);
    expect(left, result?.message).toBeGreaterThan(0);
  },
);

test.concurrent(
  'a root that was reissued for longer takes over from the one that is ending',
  async ({ scenario, onTestFinished }) => {
    const { shop, cli, vault } = await underVault(
      plane.folder,
      { scenario, onTestFinished },
      { secret: 'empty' },
    );
    const root = await makeCa({ subject: 'CN=root', days: [-100, 10] });
    const own = await makeCa({ subject: 'CN=issuing', days: [-100, 1000] }, root);
    const pem_bundle = own.key + own.cert + root.cert;
    const { mapping } = (await vault.api('pki/issuers/import/bundle', { pem_bundle })).data;
    await vault.api('pki/config/issuers', {
      default: Object.keys(mapping).find((id) => mapping[id]),
    });
    await cli.settle();
    cli.advance(9 * DAY);
    expect((await cli.run('status')).result?.reason).toBe('IssuerExpiring');

    // Vault lists the two in an order of its own, so it is told one.
    const again = await makeCa({ subject: 'CN=root', key: root.key });
    const added = await vault.api('pki/issuers/import/bundle', { pem_bundle: again.cert });
    const manual_chain = [
      'self',
      Object.keys(mapping).find((id) => !mapping[id]),
      ...added.data.imported_issuers,
    ];
    await vault.api('pki/issuer/default', {
      manual_chain,
      usage: 'read-only,issuing-certificates',
    });
    await cli.run('reconcile');
    cli.advance();
    const { result } = await cli.run('reconcile');

    expect(await shop.bundle('validating'), result?.message).toContain(again.cert);
  },
);

test.concurrent(
  "the last leaf under a CA is signed though certrotor's clock is behind",
  async ({ scenario, onTestFinished }) => {
    const { shop, cli, vault } = await underVault(
      plane.folder,
      { scenario, onTestFinished },
      { secret: 'empty' },
    );
    await vault.newIntermediate('240h');
    cli.skew(-2 * MINUTE);
    await cli.succeed('reconcile');
    await shop.pod.restart();
    const { result } = await cli.run('status');
    expect(result?.state, result?.message).toBe('Healthy');
  },
);

test.concurrent(
  'a leaf that Vault was slow to sign is judged by the time of its arrival',
  async ({ scenario, onTestFinished }) => {
    const { shop, cli, vault, front } = await underVault(
      plane.folder,
      { scenario, onTestFinished },
      { secret: 'empty' },
    );
    await vault.changeRole({ not_before_duration: '3s' });
    front.fault = ({ url }) => (url.includes('/sign/') ? setTimeout(6 * SECOND) : undefined);
    await cli.succeed('reconcile');
    await shop.pod.restart();
    expect((await cli.run('status')).result?.state).toBe('Healthy');
  },
);
