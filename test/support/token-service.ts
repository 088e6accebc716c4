// Stands in for an OIDC issuer and for Google's and Microsoft's token services and metadata servers.
// Every token is a JWT of that issuer, so a real API server can say whose it is.
import { randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { createServer as createPlainServer, type RequestListener } from 'node:http';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { makeCa, makeLeaf } from './pki.js';
import { listen } from './programs/processes.js';

export const HOSTS = ['oauth2.googleapis.com', 'iamcredentials.googleapis.com', 'entra.test'];
const AUDIENCE = 'kubernetes';

export interface Asked {
  readonly url: URL;
  readonly authorization: string;
  readonly form: Record<string, string>;
}

export async function startTokenService(folder: string) {
  const ca = await makeCa();
  const caFile = join(folder, 'token-service.crt');
  await writeFile(caFile, ca.cert);
  const { publicKey, privateKey } = await generateKeyPair('ES256');
  const state = {
    /** The requests for a token. */
    asked: [] as Asked[],
    /** Every token that it made. */
    issued: [] as string[],
    /** Each is good once. */
    refreshTokens: new Set<string>(),
    /** Answers in place of a token. */
    fault: undefined as ((asked: Asked) => [number, unknown] | undefined) | undefined,
  };

  async function mint(subject: string, expiry = '1h'): Promise<string> {
    const token = await new SignJWT({ iss: issuer, aud: AUDIENCE, sub: subject, jti: randomUUID() })
      .setProtectedHeader({ alg: 'ES256' })
      .setExpirationTime(expiry)
      .sign(privateKey);
    state.issued.push(token);
    return token;
  }

  function refreshToken(): string {
    const token = randomUUID();
    state.refreshTokens.add(token);
    state.issued.push(token);
    return token;
  }

  async function grant({ url, form }: Asked): Promise<[number, unknown]> {
    const access = async (subject: string) => ({
      access_token: await mint(subject),
      token_type: 'Bearer',
      expires_in: 3600,
      expires_on: String(Math.floor(Date.now() / 1000) + 3600),
    });
    const [, tenant] = url.pathname.split('/');
    if (url.pathname.startsWith('/computeMetadata/')) return [200, await access('google:node')];
    if (url.pathname.startsWith('/metadata/'))
      return [200, await access(`msi:${url.searchParams.get('client_id') ?? 'system'}`)];
    if (url.pathname.endsWith(':generateAccessToken')) {
      const expireTime = new Date(Date.now() + 3_600_000).toISOString();
      return [200, { accessToken: await mint('google:impersonated'), expireTime }];
    }
    if (form.grant_type === 'client_credentials')
      return [200, await access(`entra:${tenant}:${form.client_id}`)];
    if (form.assertion) return [200, await access('google:key')];
    if (form.subject_token) return [200, await access('google:federated')];
    if (!state.refreshTokens.delete(form.refresh_token)) return [400, { error: 'invalid_grant' }];
    return [200, { id_token: await mint('oidc:refreshed'), refresh_token: refreshToken() }];
  }

  const listener: RequestListener = async (request, response) => {
    const url = new URL(`https://${request.headers.host}${request.url}`);
    const reply = (status: number, body: unknown) =>
      response
        .writeHead(status, { 'content-type': 'application/json', 'metadata-flavor': 'Google' })
        .end(JSON.stringify(body));
    const [base, discovery] = url.href.split('/.well-known/');
    if (discovery) {
      return reply(200, {
        issuer: base,
        jwks_uri: `${issuer}/keys`,
        authorization_endpoint: `${base}/authorize`,
        token_endpoint: `${base}/token`,
      });
    }
    if (url.pathname === '/keys') return reply(200, { keys: [await exportJWK(publicKey)] });
    if (url.pathname === '/computeMetadata/v1/instance') return reply(200, {});
    const form = Object.fromEntries(new URLSearchParams(await text(request)));
    const asked = { url, form, authorization: request.headers.authorization ?? '' };
    state.asked.push(asked);
    return reply(...(state.fault?.(asked) ?? (await grant(asked))));
  };

  const pair = await makeLeaf(ca, { names: ['127.0.0.1', ...HOSTS] });
  const servers = [createServer(pair, listener), createPlainServer(listener)];
  const [port, metadataPort] = await Promise.all(servers.map((server) => listen(server)));
  const issuer = `https://127.0.0.1:${port}`;
  return Object.assign(state, {
    issuer,
    port,
    metadata: `127.0.0.1:${metadataPort}`,
    ca: ca.cert,
    caFile,
    mint,
    refreshToken,
    apiServerFlags: [
      `--oidc-issuer-url=${issuer}`,
      `--oidc-client-id=${AUDIENCE}`,
      `--oidc-ca-file=${caFile}`,
      '--oidc-signing-algs=ES256',
      '--oidc-username-prefix=-',
    ],
    stop: () => servers.forEach((server) => server.close().closeAllConnections()),
  });
}
