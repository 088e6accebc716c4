import { randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, expect, onTestFinished } from 'vitest';
import { z } from 'zod';
import { createClient } from '../../../lib/issuers/vault/client.js';
import { createLogin } from '../../../lib/issuers/vault/login.js';
import type { VaultAuth } from '../../../lib/issuers/vault/settings.js';
import { MINUTE } from '../../../lib/util/time.js';
import { startFront } from '../../support/front.js';
import { createOperator } from '../../support/operator.js';
import { useCluster } from '../../support/scenario.js';
import { startVault, vaultBin } from '../../support/vault.js';

await vaultBin();
const { plane, test } = await useCluster();
const vault = await startVault(plane.folder);
afterAll(() => vault.stop());
await vault.api('sys/auth/approle', { type: 'approle' });

async function appRole(role: string, fields: object = {}): Promise<string> {
  const path = `auth/approle/role/${role}`;
  await vault.api(path, { role_id: role, token_policies: ['certrotor'], ...fields });
  return (await vault.api(`${path}/secret-id`, {})).data.secret_id;
}

/** One certificate for each of these PKI roles, all with one login. */
async function fleet(roleId: string, file: string, roles: string[]) {
  const front = await startFront(vault.address);
  onTestFinished(front.stop);
  const auth = { appRole: { roleId, secretId: { file } } };
  const certificates = roles.map((role) => ({
    name: role,
    secret: `default/${roleId}-${role}`,
    service: `default/${roleId}-${role}`,
    issuer: { vault: { address: front.url, mount: 'pki', role, auth } },
  }));
  return { front, cli: await createOperator(plane.folder, { a: plane.product }, { certificates }) };
}

test('a wrong login is tried once in a sweep, however many PKI roles share it', async () => {
  const secret_id = await appRole('shared');
  const { front, cli } = await fleet('shared', './id', ['a', 'b', 'c', 'd', 'e', 'f']);
  await writeFile(join(cli.folder, 'id'), randomUUID());

  await cli.run('reconcile');

  expect.soft(front.seen.filter(({ url }) => url.endsWith('/login')).length).toBe(1);
  await vault.api('auth/approle/login', { role_id: 'shared', secret_id });
});

test('a secret ID that stands where its path belongs is not printed', async () => {
  const secretId = await appRole('pasted');
  const { cli } = await fleet('pasted', secretId, ['webhooks']);
  const { stdout, stderr } = await cli.run('reconcile');
  expect((stdout + stderr).split('\n').filter((line) => line.includes(secretId))).toEqual([]);
});

/** The login's own clock is moved. */
async function processWith(auth: VaultAuth, SECRET: string) {
  const front = await startFront(vault.address);
  onTestFinished(front.stop);
  let now = Date.now();
  const clock = { now: () => now, sleep: async (time: number) => void (now += time) };
  const server = { address: front.url };
  function sweep() {
    const client = createClient(server, MINUTE, clock);
    const settings = { server, auth, mount: 'pki', role: 'webhooks' };
    const login = createLogin(settings, client, { env: { SECRET }, clock });
    /** Vault finds fault with the empty request only once it has accepted the token. */
    const use = () =>
      login
        .withToken((token) =>
          client({ path: 'pki/sign/webhooks', body: {}, token, schema: z.unknown() }),
        )
        .catch((error: Error) => error.message);
    return { login, use };
  }
  /** How often sweeps that sign nothing, five minutes apart, renew the token. */
  async function renewalsIn(minutes: number): Promise<number> {
    const seen = await front.during(async () => {
      for (let passed = 0; passed < minutes; passed += 5) {
        await clock.sleep(5 * MINUTE);
        await sweep().login.keepAlive();
      }
    });
    return seen.filter(({ url }) => url.endsWith('renew-self')).length;
  }
  return { front, sweep, renewalsIn };
}

const secret = { env: 'SECRET' };

test('one renewal that fails does not let a periodic token end', async () => {
  const token = await vault.token({ period: '45m' });
  const { front, sweep, renewalsIn } = await processWith({ method: 'token', secret }, token);
  front.fault = (_, response) => response.writeHead(503).end('{"errors":["Vault is sealed"]}');
  await sweep().login.keepAlive();
  front.fault = undefined;
  expect(await renewalsIn(45)).toBeGreaterThan(0);
});

test("a login's token is renewed in the last third of its lease, though nothing is signed", async () => {
  const id = await appRole('once', { secret_id_num_uses: 1, token_period: '1h' });
  const auth = { method: 'appRole', mount: 'approle', role: 'once', secret } as const;
  const { sweep, renewalsIn } = await processWith(auth, id);
  await sweep().use();
  expect(await renewalsIn(60)).toBeGreaterThan(0);
});

test('a token that has had its uses is replaced within the sweep', async () => {
  const id = await appRole('counted', { token_num_uses: 2 });
  const auth = { method: 'appRole', mount: 'approle', role: 'counted', secret } as const;
  const { use } = (await processWith(auth, id)).sweep();
  await use();
  await use();
  expect(await use()).toContain('with 400');
});
