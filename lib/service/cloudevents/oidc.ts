import { createLocalJWKSet, decodeJwt, errors, jwtVerify, type JWTVerifyGetKey } from 'jose';
import { z } from 'zod';
import type { OidcSender } from '../../config/events.js';
import type { Environment } from '../../kube/auth/credentials.js';
import { UsageError } from '../../util/errors.js';
import { createCache } from '../../util/memo.js';
import { readTextFile } from '../../util/text.js';
import { type Clock, MINUTE, SECOND } from '../../util/time.js';
import { call } from '../../util/http.js';
import { readSecret } from './tokens.js';

const KEYS_FRESH_FOR = 5 * MINUTE;
/** An unknown key may be a new one, but senders must not be able to make us flood the issuer. */
const REFETCH_AFTER = 10 * SECOND;
const DISCOVERY_TIMEOUT = 5 * SECOND;
const CLOCK_TOLERANCE = '60s';

const keySet = z.object({ keys: z.array(z.looseObject({ kty: z.string() })) });
const discovery = z.object({ issuer: z.string(), jwks_uri: z.url({ protocol: /^https$/ }) });

/**
 * The senders that a token proves. Many clusters call themselves by the same issuer, so each entry
 * is checked against its own keys. Rejects if none matches and some keys could not be had.
 */
export async function createOidc(
  senders: readonly OidcSender[],
  env: Environment,
  clock: Clock,
): Promise<(token: string) => Promise<OidcSender[]>> {
  const entries = senders.map((sender) => {
    // jose's remote key set would ask an issuer that is down again for every token.
    const cache = createCache<JWTVerifyGetKey>({ failureLifetime: REFETCH_AFTER });
    return { sender, keys: (maxAge: number) => cache(() => loadKeys(sender, env), clock, maxAge) };
  });
  // Files are checked now. An issuer that is down must not stop us from starting.
  for (const { sender, keys } of entries) {
    if (sender.jwksFile) await keys(0);
    else await discoveryAccess(sender, env);
  }

  async function proves(
    token: string,
    { sender, keys }: (typeof entries)[number],
  ): Promise<boolean> {
    const { issuer, audience, subject } = sender;
    for (const maxAge of [KEYS_FRESH_FOR, REFETCH_AFTER]) {
      const known = await keys(maxAge);
      try {
        await jwtVerify(token, known, {
          ...{ issuer, audience, subject },
          requiredClaims: ['exp'],
          clockTolerance: CLOCK_TOLERANCE,
          currentDate: new Date(clock.now()),
        });
        return true;
      } catch (error) {
        if (!(error instanceof errors.JWKSNoMatchingKey)) break;
      }
    }
    return false;
  }

  return async (token) => {
    const { iss, sub } = unverifiedClaims(token);
    const failures: unknown[] = [];
    const proven = await Promise.all(
      entries
        .filter(({ sender }) => sender.issuer === iss && sender.subject === sub)
        .map(async (entry) => {
          const valid = await proves(token, entry).catch(
            (error: unknown) => void failures.push(error),
          );
          return valid ? [entry.sender] : [];
        }),
    );
    if (failures.length > 0 && proven.flat().length === 0) throw failures[0];
    return proven.flat();
  };
}

function unverifiedClaims(token: string): { iss?: string; sub?: string } {
  try {
    return decodeJwt(token);
  } catch {
    return {};
  }
}

async function loadKeys(sender: OidcSender, env: Environment): Promise<JWTVerifyGetKey> {
  const { issuer, jwksFile, discoveryUrl } = sender;
  if (jwksFile)
    return createLocalJWKSet(
      read(keySet, await readTextFile(jwksFile), `${jwksFile} is not a JWKS`),
    );

  const access = await discoveryAccess(sender, env);
  const signal = AbortSignal.timeout(DISCOVERY_TIMEOUT);
  async function get<T>(schema: z.ZodType<T>, address: string, what: string): Promise<T> {
    const url = new URL(address);
    const { status, body } = await call(url, { ...access, signal });
    if (status !== 200) throw new Error(`${url.host} answered ${status} when asked for ${what}`);
    return read(schema, body.toString(), `${url.host} did not send ${what}`);
  }
  const address = discoveryUrl ?? `${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`;
  const found = await get(discovery, address, 'an OIDC configuration with an https jwks_uri');
  if (found.issuer !== issuer) throw new Error(`discovery for ${issuer} names another issuer`);
  return createLocalJWKSet(await get(keySet, found.jwks_uri, 'a JWKS'));
}

async function discoveryAccess(
  { caFile, discoveryToken }: OidcSender,
  env: Environment,
): Promise<{ ca?: string; headers: Record<string, string> }> {
  const token = discoveryToken && (await readSecret(discoveryToken, env));
  return {
    ca: caFile && (await readTextFile(caFile)),
    headers: token ? { authorization: `Bearer ${token}` } : {},
  };
}

function read<T>(schema: z.ZodType<T>, json: string, complaint: string): T {
  try {
    return schema.parse(JSON.parse(json));
  } catch {
    throw new UsageError(complaint);
  }
}
