import { X509Certificate } from 'node:crypto';
import { expect, test } from 'vitest';
import type { Login } from '../../../lib/kube/auth/credentials.js';
import { summariseCredential } from '../../../lib/kube/auth/expiry.js';
import { makeCa } from '../../support/pki.js';

const pair = await makeCa({ subject: 'CN=user' });
const client = { cert: { text: pair.cert }, key: { text: pair.key } };
const end = Date.parse(new X509Certificate(pair.cert).validTo);
const jwt = (exp: unknown) => ({
  authorization: `Bearer e30.${Buffer.from(JSON.stringify({ exp })).toString('base64url')}.c2ln`,
});
const token: Login = { kind: 'token', token: '' };
const file: Login = { kind: 'tokenFile', file: '' };
const exec: Login = { kind: 'exec', apiVersion: '', command: '', args: [], env: {} };
const none: Login = { kind: 'none' };

test.each([
  ['a JWT', { login: token }, jwt(5), 'token', 5000],
  ['an opaque token', { login: token }, { authorization: 'Bearer a.b' }, 'token', undefined],
  ['a JWT with an absurd end', { login: token }, jwt(1e30), 'token', undefined],
  ['a token file', { login: file }, { ...jwt(5), expiresAt: 1 }, 'tokenFile', 5000],
  ['a certificate', { login: none, client }, {}, 'clientCertificate', end],
  ['a JWT that ends before the certificate', { login: token, client }, jwt(5), 'token', 5000],
  ['a JWT that ends after it', { login: token, client }, jwt(end / 999), 'clientCertificate', end],
  ["a plugin's token", { login: exec }, { expiresAt: 7 }, 'exec', 7],
  ["a plugin's certificate", { login: exec }, { client }, 'exec', end],
])('%s is summarised by its kind and its end', async (_, given, identity, kind, expiresAt) => {
  expect(await summariseCredential({ server: '', ...given }, identity)).toEqual({
    kind,
    renews: kind === 'exec',
    expiresAt,
  });
});
