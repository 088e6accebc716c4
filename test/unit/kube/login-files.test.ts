import {
  appendFileSync,
  chmodSync,
  existsSync,
  readFileSync,
  symlinkSync,
  watch,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { createAuthenticator } from '../../../lib/kube/auth/authenticator.js';
import { AKS_SERVER_ID } from '../../../lib/kube/auth/providers/aks/login.js';
import { loginOfPlugin } from '../../../lib/kube/auth/providers/index.js';
import { currentToken } from '../../../lib/kube/auth/providers/oidc/refresh.js';
import { systemClock } from '../../../lib/util/time.js';
import { NO_CLOUD } from '../../support/clouds.js';
import { startTokenService } from '../../support/token-service.js';
import { failure, folderWith } from './stand-in.js';

const { signal } = new AbortController();

async function oidcUser() {
  const folder = folderWith();
  const service = await startTokenService(folder);
  onTestFinished(service.stop);
  const file = join(folder, 'kubeconfig');
  writeFileSync(
    file,
    `users:
- name: me
  user:
    auth-provider:
      name: oidc
      config:
        idp-issuer-url: ${service.issuer}
        idp-certificate-authority: token-service.crt
        client-id: kubernetes
        refresh-token: ${service.refreshToken()}
`,
  );
  const kept = () => parse(readFileSync(file, 'utf8')).users[0].user['auth-provider'].config;
  return { folder, service, file, kept, login: { kind: 'oidc', file, user: 'me' } as const };
}

test('the next refresh token is kept when someone writes the file just before the rename', async () => {
  const { folder, service, file, kept, login } = await oidcUser();
  let written = false;
  // As `aws eks update-kubeconfig` or an editor, which take no lock.
  service.fault = () => {
    const watcher = watch(folder, (_, name) => {
      if (written || !name?.startsWith('.kubeconfig.')) return;
      written = true;
      appendFileSync(file, '# Meanwhile.\n');
    });
    onTestFinished(() => watcher.close());
    return undefined;
  };
  await currentToken(login, systemClock).catch(() => undefined);
  expect(written).toBe(true);
  expect([...service.refreshTokens]).toEqual([kept()['refresh-token']]);
});

test("a refresh through a link holds kubectl's lock, which is beside the link", async () => {
  const { folder, service, file, login } = await oidcUser();
  const link = join(folder, 'config');
  symlinkSync(file, link);
  let isLocked = false;
  service.fault = () => void (isLocked = existsSync(`${link}.lock`));
  await currentToken({ ...login, file: link }, systemClock);
  expect(isLocked).toBe(true);
});

test('a command that is installed, but whose interpreter is gone, is an error', async () => {
  const bin = folderWith({ kubelogin: '#!/no/such/interpreter\n' });
  chmodSync(join(bin, 'kubelogin'), 0o755);
  const args = ['get-token', '--login', 'spn', '--server-id', AKS_SERVER_ID];
  const apiVersion = 'client.authentication.k8s.io/v1';
  const plugin = { kind: 'exec', apiVersion, command: 'kubelogin', args, env: {} } as const;
  // With no client ID, the in-process login stops before it loads Azure's library.
  const authenticator = createAuthenticator(loginOfPlugin(plugin, 'https://127.0.0.1:1'), {
    env: { ...NO_CLOUD, PATH: bin },
    clock: systemClock,
  });
  expect((await failure(authenticator.identity(signal))).message).toContain('plugin kubelogin');
});
