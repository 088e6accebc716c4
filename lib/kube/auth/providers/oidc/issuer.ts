import type { Agent } from 'node:http';
import { z } from 'zod';
import { call } from '../../../../util/http.js';
import { parseJson } from '../../../../util/values.js';
import { KubeError } from '../../../errors.js';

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
export async function redeem(client: Client, agent: Agent): Promise<Tokens> {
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
