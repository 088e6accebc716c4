import { appendFileSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { currentToken, withTokens } from '../../../lib/kube/auth/providers/oidc/refresh.js';
import { systemClock } from '../../../lib/util/time.js';
import { startTokenService } from '../../support/token-service.js';
import { failure, folderWith } from './stand-in.js';

async function expired(edit = (text: string) => text) {
  const folder = folderWith();
  const service = await startTokenService(folder);
  onTestFinished(service.stop);
  const file = join(folder, 'kubeconfig');
  const text = `# Mine.
users:
- name: me
  user:
    auth-provider:
      name: oidc
      config:
        idp-issuer-url: ${service.issuer}
        idp-certificate-authority: token-service.crt
        client-id: kubernetes
        client-secret: s3cret
        refresh-token: ${service.refreshToken()}
`;
  writeFileSync(file, edit(text));
  return {
    service,
    file,
    signIn: (path = file) => currentToken({ kind: 'oidc', file: path, user: 'me' }, systemClock),
    kept: () => parse(readFileSync(file, 'utf8')).users[0].user['auth-provider'].config,
  };
}

test('a secret that the issuer does not take in the header is sent in the form', async () => {
  const { service, signIn, kept } = await expired();
  service.fault = ({ authorization }) => (authorization ? [401, {}] : undefined);
  expect((await signIn()).authorization).toBe(`Bearer ${kept()['id-token']}`);
  expect(service.asked[1]?.form).toMatchObject({
    client_id: 'kubernetes',
    client_secret: 's3cret',
  });
  expect([...service.refreshTokens]).toEqual([kept()['refresh-token']]);
});

test('the next refresh token is kept even when no id-token comes with it', async () => {
  const { service, signIn, kept } = await expired();
  service.fault = () => [200, { refresh_token: 'next' }];
  expect((await failure(signIn())).message).toContain('the issuer sent none');
  expect(kept()['refresh-token']).toBe('next');
});

test('what someone writes to the file during a refresh is kept too', async () => {
  const { service, file, signIn, kept } = await expired();
  service.fault = () => void appendFileSync(file, '# Meanwhile.\n');
  await signIn();
  expect(readFileSync(file, 'utf8')).toMatch(/^# Mine\.[^]*# Meanwhile\.\n$/);
  expect([...service.refreshTokens]).toEqual([kept()['refresh-token']]);
});

test('a refresh token is not spent when the file cannot be replaced', async () => {
  const { service, file, signIn } = await expired();
  // There is room for the name of its lock, but not for that of a draft. That stops root too.
  const long = `${file}${'x'.repeat(230)}`;
  renameSync(file, long);
  expect(await failure(signIn(long))).toMatchObject({
    code: 'BadCredentials',
    message: expect.stringContaining('new tokens cannot be kept in the file'),
  });
  expect(service.asked).toEqual([]);
});

test.each([
  ['without YAML aliases', /client-secret: .*\n( +refresh-token:) (.*)/, 'spare: &a $2\n$1 *a'],
  ['it has no client-id', /client-id/, 'client'],
  ['is not https://', /https:/, 'http:'],
  ['failed: UNABLE_TO_VERIFY', /idp-certificate-authority/, 'unused'],
])('nor when "%s" applies', async (cause, pattern, replacement) => {
  const { service, signIn } = await expired((text) => text.replace(pattern, replacement));
  expect((await failure(signIn())).message).toContain(cause);
  expect(service.asked).toEqual([]);
});

test.each([
  '{"refresh-token":"old","id-token":"x"}',
  '{refresh-token: old}',
  "id-token: ''\r\nrefresh-token: 'old' # Old.\r\n",
  'id-token:\nrefresh-token: >-\n  old\n',
  '\ufeffid-token: x\nrefresh-token: old',
])('new tokens are written into %j', (text) => {
  const tokens = { idToken: 'a.b.c', refreshToken: '*1: "#' };
  expect(parse(String(withTokens(Buffer.from(text), 'old', tokens)))).toEqual({
    'id-token': tokens.idToken,
    'refresh-token': tokens.refreshToken,
  });
});
