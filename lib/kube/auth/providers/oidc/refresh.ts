// Many issuers take a refresh token only once, so the next one has to reach the kubeconfig.

import { realpath } from 'node:fs/promises';
import type { Agent } from 'node:http';
import { dirname, resolve } from 'node:path';
import { isScalar, parseDocument, visit } from 'yaml';
import { z } from 'zod';
import { systemCode } from '../../../../util/errors.js';
import { call } from '../../../../util/http.js';
import { decodeText } from '../../../../util/text.js';
import type { Clock } from '../../../../util/time.js';
import { parseJson } from '../../../../util/values.js';
import { editYaml, pairNamed, setKey, type Splice } from '../../../../util/yaml-edit.js';
import { KubeError } from '../../../errors.js';
import { sanitised } from '../../../redact.js';
import { type OidcFields, userSchema } from '../../fields.js';
import { readContent } from '../../files.js';
import { parseKubeconfig } from '../../kubeconfig.js';
import { bearer, tokenExpiry, type Identity } from '../../provider.js';
import { locked, readRegular, retryOnConflict, swap } from '../../replace-file.js';
import { askForToken } from '../token-service.js';
import { type OidcLogin, unexpired } from './login.js';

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
  return { authorization: bearer(idToken), expiresAt: tokenExpiry(idToken) };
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

export interface Client {
  readonly issuer: string;
  readonly id: string;
  readonly secret?: string;
  readonly refreshToken: string;
  /** Omitted: the system's roots. */
  readonly ca?: string;
}

/** An issuer may leave either out. */
export interface Tokens {
  readonly idToken?: string;
  readonly refreshToken?: string;
}

const discoverySchema = z.object({ token_endpoint: z.string() });
const token = z.string().min(1).optional().catch(undefined);
const grantSchema = z.object({ id_token: token, refresh_token: token });
const refusalSchema = z.object({ error: z.string() });

interface Reply {
  readonly status: number;
  readonly body: unknown;
}

/** Spends the refresh token. What it throws may quote the issuer, so it belongs in `askForToken`. */
async function redeem(client: Client, agent: Agent): Promise<Tokens> {
  const { issuer, id, secret, refreshToken, ca } = client;
  const way = { agent, ca };
  const discovery = await send(
    `${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`,
    way,
  );
  const endpoint = discoverySchema.parse(discovery.body).token_endpoint;

  // Issuers differ in where they take a client's secret. As kubectl does, try the header first.
  const grant = { grant_type: 'refresh_token', refresh_token: refreshToken };
  const inForm = { ...grant, client_id: id, ...(secret && { client_secret: secret }) };
  const pair = [id, secret ?? ''].map(encodeURIComponent).join(':');
  const first = secret ? await send(endpoint, way, grant, `Basic ${btoa(pair)}`) : undefined;
  const reply =
    first && ![400, 401].includes(first.status) ? first : await send(endpoint, way, inForm);
  if (reply.status !== 200) {
    const codes = [first, reply].map((each) => refusalSchema.safeParse(each?.body).data?.error);
    throw new Error(codes.join(' '));
  }
  const given = grantSchema.parse(reply.body);
  return { idToken: given.id_token, refreshToken: given.refresh_token };
}

async function send(
  url: string,
  way: { readonly agent: Agent; readonly ca?: string },
  form?: Record<string, string>,
  authorization?: string,
): Promise<Reply> {
  if (!url.startsWith('https://'))
    throw new KubeError('BadCredentials', 'the issuer or its token endpoint is not https://');
  const headers = {
    accept: 'application/json',
    ...(form && { 'content-type': 'application/x-www-form-urlencoded' }),
    ...(authorization && { authorization }),
  };
  const body = form && new URLSearchParams(form).toString();
  const answer = await call(new URL(url), { ...way, headers, body });
  if (answer.isTooLarge)
    throw new KubeError('BadCredentials', "the issuer's reply is larger than 1 MiB");
  return { status: answer.status, body: parseJson(answer.body.toString()) };
}

/** Gives the new tokens to every user that holds the old refresh token. */
export function withTokens(bytes: Buffer, old: string, { idToken, refreshToken }: Tokens): Buffer {
  return editYaml(bytes, (text) => {
    const splices: Splice[] = [];
    visit(parseDocument(text, { schema: 'failsafe', uniqueKeys: false }), {
      Map(_, map) {
        const held = pairNamed(map, 'refresh-token')?.value;
        if (!isScalar(held) || held.value !== old) return;
        if (refreshToken) splices.push(...setKey(text, map, 'refresh-token', refreshToken));
        if (idToken) splices.push(...setKey(text, map, 'id-token', idToken));
      },
    });
    return splices;
  });
}
