// Many issuers take a refresh token only once, so the next one has to reach the kubeconfig.

import { realpath } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { systemCode } from '../../../../util/errors.js';
import { decodeText } from '../../../../util/text.js';
import type { Clock } from '../../../../util/time.js';
import { KubeError } from '../../../errors.js';
import { sanitised } from '../../../redact.js';
import { type OidcFields, userSchema } from '../../fields.js';
import { readContent } from '../../files.js';
import { endOfToken } from '../../jwt.js';
import { parseKubeconfig } from '../../kubeconfig.js';
import { bearer, type Identity } from '../../provider.js';
import { locked, readRegular, retryOnConflict, swap } from '../../replace-file.js';
import { askForToken } from '../token-service/ask.js';
import { type Client, redeem } from './issuer.js';
import { type OidcLogin, unexpired } from './login.js';
import { withTokens } from './write-back.js';

/** The id-token that the file holds by now, or else a new one. */
export async function currentToken(login: OidcLogin, clock: Clock): Promise<Identity> {
  try {
    // A rename onto a link would put a file in the link's place.
    const file = await realpath(login.file);
    const held = fieldsIn(await readRegular(file), login)['id-token'];
    // Under kubectl's lock, so that of two processes the second finds the token of the first.
    return (
      unexpired(held, clock) ?? (await locked(login.file, file, () => refresh(file, login, clock)))
    );
  } catch (error) {
    if (error instanceof KubeError) throw new KubeError('BadCredentials', error.message);
    const code = systemCode(error) ?? 'unreadable';
    throw failure(login, `new tokens cannot be kept in the file (${code})`);
  }
}

async function refresh(file: string, login: OidcLogin, clock: Clock): Promise<Identity> {
  const bytes = await readRegular(file);
  const fields = fieldsIn(bytes, login);
  const held = unexpired(fields['id-token'], clock);
  if (held) return held;

  const client = await clientOf(fields, login);
  const old = client.refreshToken;
  // Both the edit and the write are tried before the token is spent.
  const trial = fieldsIn(withTokens(bytes, old, { idToken: 'id', refreshToken: 'next' }), login);
  if (trial['id-token'] !== 'id' || trial['refresh-token'] !== 'next')
    throw failure(login, 'write its tokens out in full, without YAML aliases');
  await swap(file, bytes, bytes);

  const tokens = await askForToken(attemptOf(login), (agent) => redeem(client, agent));
  // The old token is spent, so a writer that takes no lock must not make us lose the new one.
  await retryOnConflict(async () => {
    const latest = await readRegular(file);
    await swap(file, latest, withTokens(latest, old, tokens));
  });
  const { idToken } = tokens;
  if (!idToken) throw failure(login, 'the issuer sent none; sign in with the scope "openid"');
  return { authorization: bearer(idToken), expiresAt: endOfToken(idToken) };
}

function fieldsIn(bytes: Buffer, login: OidcLogin): OidcFields {
  const user = parseKubeconfig(decodeText(bytes), login.file).users.get(login.user);
  const provider = user?.read(userSchema)['auth-provider'];
  if (provider?.name === 'oidc' && provider.config) return provider.config;
  throw failure(login, 'its auth-provider is gone');
}

async function clientOf(fields: OidcFields, login: OidcLogin): Promise<Client> {
  const need = (field: keyof OidcFields): string => {
    const value = fields[field];
    if (value) return value;
    throw failure(login, `it has no ${field}`);
  };
  const { 'idp-certificate-authority-data': data, 'idp-certificate-authority': path } = fields;
  const file = path && resolve(dirname(login.file), path);
  return {
    issuer: need('idp-issuer-url'),
    id: need('client-id'),
    secret: fields['client-secret'],
    refreshToken: need('refresh-token'),
    ca: data
      ? decodeText(Buffer.from(data, 'base64'))
      : file && (await readContent({ file }, 'idp-certificate-authority')),
  };
}

function attemptOf({ user, file }: OidcLogin): string {
  return `refresh the id-token of the user "${user}" in ${file}`;
}

function failure(login: OidcLogin, cause: string): KubeError {
  return new KubeError('BadCredentials', sanitised(`cannot ${attemptOf(login)}: ${cause}`));
}
