// The login's own clock is moved. Vault is real, and says what became of each token.
import { rmSync } from 'node:fs';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { createClient } from '../../../lib/issuers/vault/client.js';
import { createLogin } from '../../../lib/issuers/vault/login.js';
import type { VaultAuth } from '../../../lib/issuers/vault/settings.js';
import { signingRequest } from '../../../lib/pki/issue.js';
import { PrivateKey } from '../../../lib/pki/key.js';
import { NO_NAMES } from '../../../lib/pki/names.js';
import { HOUR, MINUTE } from '../../../lib/util/time.js';
import { startFront } from '../../support/front.js';
import { temporaryFolder } from '../../support/programs/processes.js';
import { startVault } from '../../support/vault.js';

const folder = temporaryFolder();
const vault = await startVault(folder);
afterAll(async () => {
  await vault.stop();
  rmSync(folder, { recursive: true });
});
await vault.api('sys/auth/approle', { type: 'approle' });

const names = { ...NO_NAMES, dns: ['hook.shop.svc'] };
const csr = await signingRequest(
  { subject: { commonName: 'hook.shop.svc' }, names },
  await PrivateKey.generate('ecdsa-p256', 'pkcs8'),
);

async function processWith(auth: VaultAuth, SECRET: string, timeout = MINUTE) {
  const front = await startFront(vault.address);
  onTestFinished(front.stop);
  let now = Date.now();
  const clock = { now: () => now, sleep: async (time: number) => void (now += time) };
  const server = { address: front.url };
  function sweep() {
    const client = createClient(server, timeout, clock, new AbortController().signal);
    const login = createLogin({ server, auth, mount: 'pki', role: 'webhooks' }, client, {
      env: { SECRET },
      clock,
    });
    const use = (role = 'webhooks') =>
      login
        .withToken((token) =>
          client({ path: `pki/sign/${role}`, body: () => ({ csr }), token, schema: z.unknown() }),
        )
        .then(
          () => 'signed',
          (error: Error) => error.message,
        );
    return { login, use };
  }
  const asked = async (work: () => Promise<unknown>) =>
    (await front.during(work)).map(({ url }) => url.split('/').at(-1)).join(' ');
  return { front, sweep, asked, pass: clock.sleep };
}

async function appRole(role: string, fields: object) {
  const path = `auth/approle/role/${role}`;
  await vault.api(path, {
    role_id: role,
    token_policies: ['certrotor'],
    token_no_default_policy: true,
    ...fields,
  });
  const { secret_id } = (await vault.api(`${path}/secret-id`, {})).data;
  return processWith(
    { method: 'appRole', mount: 'approle', role, secret: { env: 'SECRET' } },
    secret_id,
  );
}

test('a login is kept between sweeps, renewed late in its lease, and replaced once revoked', async () => {
  const { front, sweep, asked, pass } = await appRole('kept', { token_ttl: '1h' });
  expect(await asked(sweep().use)).toBe('login webhooks');
  await pass(30 * MINUTE);
  expect(await asked(sweep().use)).toBe('webhooks');
  await pass(15 * MINUTE);
  expect(await asked(sweep().use)).toBe('renew-self webhooks');

  await vault.api('auth/token/revoke', { token: front.seen.at(-1)?.headers['x-vault-token'] });
  const { use } = sweep();
  const requests = await asked(() => Promise.all([use(), use(), use()]));
  expect(requests.match(/login/g)).toHaveLength(1);
  expect(await use()).toBe('signed');
});

test('a token at its greatest age is replaced, within a sweep too', async () => {
  const { sweep, asked, pass } = await appRole('aged', {
    token_ttl: '1h',
    token_max_ttl: '1h',
    token_type: 'batch',
  });
  const { use } = sweep();
  await use();
  await pass(50 * MINUTE);
  expect(await asked(use)).toBe('renew-self login webhooks');
});

test('a right that is missing costs no further login', async () => {
  const { sweep, asked } = await appRole('narrow', {});
  const { use } = sweep();
  expect(await asked(async () => [await use('other'), await use('other')])).toBe(
    'login other other',
  );
  expect(await use('other')).toMatch(/with 403: permission denied$/);
});

test('a token that has had its uses is replaced within the sweep', async () => {
  const { use } = (await appRole('counted', { token_num_uses: 2 })).sweep();
  expect([await use(), await use(), await use()]).toEqual(['signed', 'signed', 'signed']);
});

test('a secret ID of one use goes on working, since its token is kept alive', async () => {
  const { sweep, asked, pass } = await appRole('once', {
    secret_id_num_uses: 1,
    token_period: '1h',
  });
  expect(await asked(() => sweep().login.keepAlive())).toBe('');
  await sweep().use();
  for (let round = 0; round < 3; round++) {
    await pass(30 * MINUTE);
    expect(await asked(() => sweep().login.keepAlive())).toBe('renew-self');
  }
  expect(await sweep().use()).toBe('signed');
});

const GIVEN = { method: 'token', secret: { env: 'SECRET' } } as const;

test('a token that was given is kept alive though nothing is signed', async () => {
  const token = await vault.token({ period: '24h' });
  const { sweep, asked, pass } = await processWith(GIVEN, token);
  expect(await asked(() => sweep().login.keepAlive())).toBe('renew-self');
  expect((await vault.api('auth/token/lookup', { token })).data.last_renewal_time).toBeGreaterThan(
    0,
  );
  expect(await asked(() => sweep().login.keepAlive())).toBe('');
  await pass(HOUR);
  expect(await asked(() => sweep().login.keepAlive())).toBe('renew-self');
});

test('a renewal that fails is made once, and again in the next sweep', async () => {
  const { front, sweep, asked } = await processWith(GIVEN, await vault.token({ period: '45m' }));
  front.fault = (_, response) => response.writeHead(429).end();
  for (let round = 0; round < 2; round++)
    expect(await asked(() => sweep().login.keepAlive())).toBe('renew-self');
});

test("a standby's redirect is followed once, and never to plain http elsewhere", async () => {
  const { front, sweep } = await processWith(GIVEN, await vault.token());
  const useVia = (base: string) => {
    front.fault = ({ url }, response) => response.writeHead(307, { location: base + url }).end();
    return sweep().use();
  };
  expect(await useVia(vault.address)).toBe('signed');
  expect(await useVia(front.url)).toMatch(/with 307$/);
  // This address would reach the same Vault, but is not known to be loopback.
  expect(await useVia(vault.address.replace('127.0.0.1', '[::ffff:7f00:1]'))).toMatch(/with 307$/);
});

test('a Vault that does not answer costs one timeout, and a page that is not its own is not quoted', async () => {
  const slow = await processWith(GIVEN, 'a-token-of-some-length', 100);
  slow.front.fault = () => 'never answered';
  expect(await slow.sweep().use()).toMatch(/cannot be reached: .*no answer in time/);

  const { front, sweep } = await processWith(GIVEN, 'a-token-of-some-length');
  front.fault = ({ headers }, response) => response.writeHead(502).end(JSON.stringify(headers));
  expect(await sweep().use()).toMatch(/with 502$/);
});
