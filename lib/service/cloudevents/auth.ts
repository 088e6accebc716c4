import type { SecretRef } from '../../config/events.js';
import type { Environment } from '../../kube/auth/credentials.js';
import { messageOf, UsageError } from '../../util/errors.js';
import { SECOND } from '../../util/time.js';
import type { Service } from '../service.js';
import { headersOf, HttpError, type RequestHead } from './message.js';
import { cached, createOidc } from './oidc.js';
import { clusterToken, readSecrets, sameSecret } from './tokens.js';

const SECRETS_FRESH_FOR = 5 * SECOND;

/** The clusters that a sender speaks for. */
export type Scope = readonly string[] | 'all';

export interface Auth {
  /** Whether someone has decided who may send, even if the answer is anyone. */
  readonly configured: boolean;
  /** Rejects with an `HttpError`, or with another error if a secret or key could not be read. */
  identify(request: RequestHead, purpose?: 'read'): Promise<Scope>;
}

/** Rejects with a `UsageError` if a secret cannot be read, rather than start and refuse everyone. */
export async function createAuth({ config, clock }: Service, env: Environment): Promise<Auth> {
  const {
    token,
    readToken,
    clusterTokenKey,
    oidc = [],
    insecureAllowAnonymous,
  } = config.events?.auth ?? {};
  if (!token && !readToken && !clusterTokenKey && oidc.length === 0)
    return { configured: insecureAllowAnonymous ?? false, identify: () => Promise.resolve('all') };

  async function secrets(ref?: SecretRef): Promise<() => Promise<readonly string[]>> {
    if (!ref) return () => Promise.resolve([]);
    const read = cached(clock, () => readSecrets(ref, env), 0);
    await read(0);
    return () => read(SECRETS_FRESH_FOR);
  }
  const tokens = await about('token', secrets(token));
  const readTokens = await about('readToken', secrets(readToken));
  const full = await tokens();
  if ((await readTokens()).some((each) => full.includes(each)))
    throw new UsageError('events.auth.readToken must differ from events.auth.token');
  const keys = await about('clusterTokenKey', secrets(clusterTokenKey));
  const sendersOf = await about('oidc', createOidc(oidc, env, clock));

  async function identify(request: RequestHead, purpose?: 'read'): Promise<Scope> {
    const query = new URLSearchParams(/\?([^#]*)/.exec(request.url)?.[1]);
    const bearer = /^bearer +(\S+) *$/i.exec(headersOf(request).get('authorization') ?? '')?.[1];
    const offered = [query.get('token'), bearer].flatMap((each) => each || []);
    if (offered.length === 0)
      throw new HttpError(
        401,
        'no credential; send a bearer token, or use an address with a token',
      );
    const isOffered = (secret: string): boolean => offered.some((each) => sameSecret(each, secret));

    // The narrowest first: a proxy that adds its own header must not widen an address.
    if ((await readTokens()).some(isOffered)) {
      if (purpose === 'read') return 'all';
      throw new HttpError(403, 'this credential only reads');
    }
    const cluster = query.get('cluster') ?? undefined;
    if ((await keys()).some((key) => isOffered(clusterToken(cluster, key))))
      return cluster === undefined ? 'all' : [cluster];
    if ((await tokens()).some(isOffered)) return 'all';
    const scopes = (bearer ? await sendersOf(bearer) : []).map(({ clusters }) => clusters);
    if (scopes.length === 0) throw new HttpError(401, 'the credential is wrong or has expired');
    return scopes.includes('all') ? 'all' : [...new Set(scopes.flat())];
  }

  return { configured: true, identify };
}

function about<T>(key: string, reading: Promise<T>): Promise<T> {
  return reading.catch((error: unknown) => {
    throw new UsageError(`events.auth.${key}: ${messageOf(error)}`, { cause: error });
  });
}
