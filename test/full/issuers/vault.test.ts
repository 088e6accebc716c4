import { X509Certificate } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { createOperator } from '../../support/operator.js';
import { trusts } from '../../support/pki.js';
import { expectNewPodToWork, useSharedCluster } from '../../support/scenario.js';
import { createSearch } from '../../support/secrecy.js';
import { underVault } from '../../support/under-vault.js';
import { startVault, vaultBin } from '../../support/vault.js';
import { underTraffic } from '../../support/webhook/traffic.js';

await vaultBin();
const { plane, admin, test } = await useSharedCluster();
const DAY = 86_400_000;
const endOf = (pem: string) => Date.parse(new X509Certificate(pem).validTo);
/** Whether the root signed the last certificate of the chain. */
const leadsTo = (root: string, chain: string) =>
  trusts(root, chain.slice(chain.lastIndexOf('-----BEGIN')));

const setUp = underVault.bind(null, plane.folder);

test.concurrent(
  'first issue, renewal, a new intermediate and a new root fail no admission',
  async ({ scenario, onTestFinished }) => {
    const settings = { propagationDelay: '2s' };
    const { shop, cli, vault, signatures, writesDuring } = await setUp(
      { scenario, onTestFinished },
      { secret: 'empty', lag: 300, settings },
    );
    expect(await signatures(() => cli.run('plan'))).toBe(0);
    expect(await signatures(() => cli.succeed('reconcile'))).toBe(1);
    await shop.untilWorking();
    const leaves = [(await shop.stored()).cert];
    async function replaced(): Promise<string> {
      expect(await signatures(() => cli.succeed('reconcile --wait'))).toBe(1);
      await shop.untilReloaded();
      leaves.push((await shop.stored()).cert);
      return leaves.at(-1) ?? '';
    }

    let root = '';
    const { failures } = await underTraffic(Object.values(shop.calls), async () => {
      const { pem } = await vault.newIntermediate();
      expect(await replaced()).toContain(pem);
      expect(await shop.bundle('validating')).toBe(vault.first.root);

      root = await vault.newRoot();
      await vault.newIntermediate();
      expect(leadsTo(root, await replaced())).toBe(true);

      // The leaf has Vault's 32 days. Vault's clock stays, so it must grant more for the next one.
      await vault.api('sys/mounts/pki/tune', { max_lease_ttl: '8760h' });
      cli.advance(23 * DAY);
      expect(endOf(await replaced())).toBeGreaterThan(Date.now() + 364 * DAY);
    });

    expect([failures, new Set(leaves).size]).toEqual([[], 4]);
    expect(await shop.bundle('validating')).toBe(vault.first.root + root);
    // This one notes what the pod serves.
    await cli.succeed('reconcile');
    expect(await writesDuring(() => cli.succeed('reconcile'))).toEqual([]);
    const record = await admin.get(`${shop.secretPath}-certrotor`);
    const stored = Object.values<string>({ ...record.data }).map((value) => atob(value));
    expect(stored.join()).not.toContain('PRIVATE KEY');
    await expectNewPodToWork(shop);
  },
);

test.concurrent(
  'a running certificate moves to Vault and back with no failed admission',
  async ({ scenario, onTestFinished }) => {
    const { shop, cli, vault, issuer, configure } = await setUp(
      { scenario, onTestFinished },
      { lag: 300 },
    );
    await configure({ propagationDelay: '2s' });
    await cli.succeed('rotate shop --ca --wait');
    await shop.untilReloaded();

    const { failures } = await underTraffic(Object.values(shop.calls), async () => {
      await configure({ issuer, propagationDelay: '2s' });
      await cli.succeed('reconcile --wait');
      await shop.untilReloaded();
      expect(leadsTo(vault.first.root, (await shop.stored()).cert)).toBe(true);

      await configure({ propagationDelay: '2s' });
      await vault.stop();
      await cli.succeed('rotate shop --ca --wait');
      await shop.untilReloaded();
      expect((await cli.succeed('status')).result?.state).toBe('Healthy');
    });

    expect([failures, leadsTo(vault.first.root, (await shop.stored()).cert)]).toEqual([[], false]);
    await expectNewPodToWork(shop);
  },
);

test.concurrent(
  'a Vault that fails leaves the leaf alone, stops no repair, and shows no token',
  async ({ scenario, onTestFinished }) => {
    const { shop, cli, vault, front, token, issuer, configure, signatures } = await setUp({
      scenario,
      onTestFinished,
    });
    const search = createSearch();
    search.plant('token', token);
    async function expectFailure(reason: string, cause: RegExp): Promise<void> {
      await shop.setBundles('', ['validating']);
      const { code, result, stdout, stderr } = await cli.run('reconcile --verbose');
      search.saw(String(cause), stdout + stderr);
      expect({ code, ...result }).toMatchObject({
        code: 1,
        reason,
        message: expect.stringMatching(cause),
      });
      expect((await shop.stored()).cert).toBe(shop.original.leaf.cert);
      expect(await shop.bundle('validating')).toBe(shop.original.ca.cert);
    }
    /** Each repair is a day after the last, or they would count as a fight with another writer. */
    const next = (...given: Parameters<typeof expectFailure>) => (
      cli.advance(DAY),
      expectFailure(...given)
    );

    await vault.seal();
    await next('IssuerUnavailable', /ca_chain with 503: Vault is sealed/);
    await vault.unseal();

    await vault.changeRole({ allowed_domains: ['example.com'] });
    await next(
      'IssuerUnavailable',
      /sign\/webhooks with 400: common name .* not allowed by this role/,
    );
    await vault.changeRole({
      allowed_domains: ['svc', 'svc.cluster.local'],
      server_flag: false,
      client_flag: true,
    });
    await next('BadCertificateIssued', /does not allow server authentication/);
    await vault.changeRole({ server_flag: true, client_flag: false });
    await configure({ issuer, usages: ['client auth'] });
    expect(await signatures(() => next('BadCertificateIssued', /client authentication/))).toBe(1);
    await configure({ issuer });

    front.fault = ({ url, headers }, response) =>
      url.includes('/sign/')
        ? response
            .writeHead(500)
            .end(JSON.stringify({ errors: [`bad token ${headers['x-vault-token']}`] }))
        : undefined;
    await next('IssuerUnavailable', /500: bad token \[omitted\]/);
    front.fault = undefined;

    await vault.api('auth/token/revoke', { token });
    await next('IssuerUnavailable', /403: permission denied/);
    front.stop();
    await next('IssuerUnavailable', /Vault cannot be reached: 127.0.0.1:\d+: ECONNREFUSED/);

    search.saw('events', await admin.get(`/api/v1/namespaces/${shop.namespace}/events`));
    expect(search.leaks()).toEqual([]);
  },
);

test.concurrent(
  'a lifetime that Vault shortens causes no loop, nor does the end of its CA',
  async ({ scenario, onTestFinished }) => {
    const settings = { renewBefore: '31d23h59m' };
    const { shop, cli, vault, signatures } = await setUp(
      { scenario, onTestFinished },
      { secret: 'empty', settings },
    );
    await cli.settle();
    expect(endOf((await shop.stored()).cert)).toBeLessThan(Date.now() + 33 * DAY);
    cli.advance(15 * DAY);
    expect(await signatures(() => cli.succeed('reconcile'))).toBe(0);

    cli.advance(-15 * DAY);
    const { pem } = await vault.newIntermediate('240h');
    expect(await signatures(() => cli.succeed('reconcile'))).toBe(1);
    expect(endOf((await shop.stored()).cert)).toBeGreaterThan(endOf(pem) - 120_000);
    cli.advance(9 * DAY);
    expect(await signatures(() => cli.succeed('reconcile'))).toBe(0);
    expect((await cli.run('status')).result?.reason).toBe('IssuerExpiring');
  },
);

test.concurrent(
  "a role that signs with another of the mount's issuers needs issuerRef",
  async ({ scenario, onTestFinished }) => {
    const { shop, cli, vault, issuer, configure, signatures } = await setUp(
      { scenario, onTestFinished },
      { secret: 'empty' },
    );
    const { id: issuerRef, pem } = vault.first.intermediate;
    await vault.newIntermediate();
    await vault.changeRole({ issuer_ref: issuerRef });

    const refused = async () =>
      expect((await cli.run('reconcile')).result?.reason).toBe('BadCertificateIssued');
    expect(await signatures(refused)).toBe(1);

    await configure({ issuer: { vault: { ...issuer.vault, issuerRef } } });
    await cli.settle();
    expect((await shop.stored()).cert).toContain(pem);
  },
);

test.concurrent(
  'a fleet has one login and one reading of the roots, and none but that when healthy',
  async ({ scenario, onTestFinished }) => {
    const { shop, vault, front, issuer } = await setUp({ scenario, onTestFinished });
    await vault.api('sys/auth/approle', { type: 'approle' });
    const role = 'auth/approle/role/certrotor';
    await vault.api(role, {
      token_policies: ['certrotor', 'other'],
      token_no_default_policy: true,
      role_id: 'ours',
    });
    const { secret_id } = (await vault.api(`${role}/secret-id`, {})).data;
    const auth = { appRole: { roleId: 'ours', secretId: { file: './secret-id' } } };
    const roles = ['webhooks', 'webhooks', 'other'];
    await vault.api('pki/roles/other', (await vault.api('pki/roles/webhooks')).data);
    await vault.api('sys/policy/other', {
      policy: 'path "pki/sign/other" { capabilities = ["update"] }',
    });
    const long = 'x'.repeat(60);
    const certificates = ['a', 'b', long].map((name, index) => ({
      name,
      secret: `${shop.namespace}/${name}`,
      service: `${shop.namespace}/${name}`,
      awaitInstall: false,
      issuer: { vault: { ...issuer.vault, auth, namespace: 'team/a/', role: roles[index] } },
    }));
    const clusters = { one: plane.product, two: plane.product, three: plane.product };
    const cli = await createOperator(plane.folder, clusters, { certificates });
    const asked = async (command: string) =>
      (await front.during(() => cli.run(command))).map(({ url }) => url.replace('/v1/', ''));

    await writeFile(join(cli.folder, 'secret-id'), 'a-secret-id-that-is-wrong');
    expect(await asked('reconcile')).toEqual(['pki/ca_chain', 'auth/approle/login']);
    await writeFile(join(cli.folder, 'secret-id'), secret_id);
    const signed = roles.map(() => expect.stringContaining('pki/sign/'));
    expect(await asked('reconcile --cluster one')).toEqual([
      'pki/ca_chain',
      'auth/approle/login',
      ...signed,
    ]);

    expect(await asked('reconcile')).toEqual(['pki/ca_chain']);
    expect((await cli.succeed('status')).results).toHaveLength(9);
    expect(new Set(front.seen.map(({ headers }) => headers['x-vault-namespace']))).toEqual(
      new Set(['team/a']),
    );
  },
);

test.concurrent(
  'a service account logs in, to a Vault with a private CA',
  async ({ scenario, onTestFinished }) => {
    const vault = await startVault(plane.folder, { tls: true });
    onTestFinished(() => vault.stop());
    const { shop, cli, configure } = await scenario({ secret: 'empty' });
    const accounts = `/api/v1/namespaces/${shop.namespace}/serviceaccounts`;
    for (const name of ['signer', 'other']) {
      await admin.create(accounts, { metadata: { name } });
      const { status } = await admin.create(`${accounts}/${name}/token`, { spec: {} });
      await writeFile(join(cli.folder, name), status.token);
    }
    await vault.api('sys/auth/hub', { type: 'kubernetes' });
    await vault.api('auth/hub/config', {
      kubernetes_host: plane.product.server,
      kubernetes_ca_cert: plane.product.ca,
      token_reviewer_jwt: 'token' in plane.product.credentials && plane.product.credentials.token,
      disable_local_ca_jwt: true,
    });
    await vault.api('auth/hub/role/certrotor', {
      bound_service_account_names: ['signer'],
      bound_service_account_namespaces: [shop.namespace],
      token_policies: ['certrotor'],
      token_no_default_policy: true,
    });
    async function reconcileAs(tokenFile: string, caFile?: string) {
      const auth = { kubernetes: { role: 'certrotor', mount: 'hub', tokenFile } };
      await configure({
        issuer: { vault: { address: vault.address, mount: 'pki', role: 'webhooks', caFile, auth } },
      });
      return (await cli.run('reconcile')).result?.message;
    }

    expect(await reconcileAs('./signer')).toMatch(/cannot be reached: .*(VERIFY|SELF_SIGNED)/);
    expect(await reconcileAs('./other', vault.caFile)).toMatch(
      /403: service account name not authorized/,
    );
    expect(await reconcileAs('./missing', vault.caFile)).toMatch(
      /no login for Vault: cannot read .*missing: no such file/,
    );
    expect(await reconcileAs('./signer', vault.caFile)).toMatch(/^Trusted by/m);
    await expectNewPodToWork(shop);
  },
);
