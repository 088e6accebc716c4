import type { Environment } from '../../kube/auth/credentials.js';
import { messageOf, UsageError } from '../../util/errors.js';
import { createCache } from '../../util/memo.js';
import { SECOND } from '../../util/time.js';
import type { SecretRef } from '../../util/secret.js';
import type { Service } from '../service.js';
import { headersOf, HttpError, type RequestHead } from './message.js';
import { createOidc } from './oidc.js';
import { clusterToken, readSecrets, sameSecret } from './tokens.js';

const SECRETS_FRESH_FOR = 5 * SECOND;

/** The clusters that a sender speaks for. */
export type Scope = readonly string[] | 'all';

export interface Sender {
  readonly scope: Scope;
  /**
   * Its token is one that travels in URLs, which Knative copies into dead letters, logs and traces.
   * It learns nothing of the fleet, even when the token comes in a header.
   */
  readonly hintsOnly: boolean;
}

const TOKEN_IN_URL =
  'events.auth.token is not accepted in a URL; send it as a bearer token, or give this sender a token derived from events.auth.clusterTokenKey';

const TRUSTED: Sender = { scope: 'all', hintsOnly: false };

/** Both methods reject with an `HttpError`, or with another if a secret or key could not be read. */
export interface Auth {
  /** Whether someone has decided who may send, even if the answer is anyone. */
  readonly configured: boolean;
  senderOf(request: RequestHead): Promise<Sender>;
  admitReader(request: RequestHead): Promise<void>;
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
  if (!token && !readToken && !clusterTokenKey && oidc.length === 0) {
    return {
      configured: insecureAllowAnonymous ?? false,
      senderOf: () => Promise.resolve(TRUSTED),
      admitReader: () => Promise.resolve(),
    };
  }

  async function secrets(ref?: SecretRef): Promise<() => Promise<readonly string[]>> {
    if (!ref) return () => Promise.resolve([]);
    const cache = createCache<readonly string[]>();
    const read = (): Promise<readonly string[]> =>
      cache(() => readSecrets(ref, env), clock, SECRETS_FRESH_FOR);
    await read();
    return read;
  }
  const tokens = await about('token', secrets(token));
  const readTokens = await about('readToken', secrets(readToken));
  const full = await tokens();
  if ((await readTokens()).some((each) => full.includes(each)))
    throw new UsageError('events.auth.readToken must differ from events.auth.token');
  const keys = await about('clusterTokenKey', secrets(clusterTokenKey));
  const sendersOf = await about('oidc', createOidc(oidc, env, clock));

  /** It comes before the rest, so that no other credential hides that the fleet's is in the open. */
  async function queryOf({ url }: RequestHead): Promise<URLSearchParams> {
    const query = new URLSearchParams(/\?([^#]*)/.exec(url)?.[1]);
    const fleetTokens = await tokens();
    for (const value of query.values())
      if (fleetTokens.some((each) => sameSecret(value, each)))
        throw new HttpError(401, TOKEN_IN_URL);
    return query;
  }

  async function identify(query: URLSearchParams, header?: string): Promise<Sender | 'reader'> {
    const inUrl = query.get('token') || undefined;
    const offered = [inUrl, header].flatMap((each) => each ?? []);
    if (offered.length === 0)
      throw new HttpError(401, 'no credential; send a token in the Authorization header');
    const isOffered = (secret: string): boolean => offered.some((each) => sameSecret(each, secret));

    // The narrowest first: a proxy that adds its own header must not widen an address.
    if ((await readTokens()).some(isOffered)) return 'reader';
    const cluster = query.get('cluster') ?? undefined;
    if ((await keys()).some((key) => isOffered(clusterToken(cluster, key))))
      return { scope: cluster === undefined ? 'all' : [cluster], hintsOnly: true };
    if ((await tokens()).some(isOffered)) return TRUSTED;
    const scopes = (header ? await sendersOf(header) : []).map(({ clusters }) => clusters);
    if (scopes.length === 0) throw new HttpError(401, 'the credential is wrong or has expired');
    if (scopes.includes('all')) return TRUSTED;
    return { scope: [...new Set(scopes.flat())], hintsOnly: false };
  }

  return {
    configured: true,
    async senderOf(request) {
      // Not Basic, which a browser would add to another site's form as well.
      const sender = await identify(await queryOf(request), credentialOf(request, 'bearer'));
      if (sender === 'reader') throw new HttpError(403, 'this credential only reads');
      return sender;
    },
    async admitReader(request) {
      const query = await queryOf(request);
      const header = credentialOf(request, 'bearer') ?? passwordOf(request);
      if (header === undefined && query.has('token'))
        throw new HttpError(
          401,
          'a token in a URL cannot read; send it as a bearer token or password',
        );
      query.delete('token');
      const sender = await identify(query, header);
      if (sender === 'reader' || (sender.scope === 'all' && !sender.hintsOnly)) return;
      throw new HttpError(403, 'this credential only sends events; use events.auth.readToken');
    },
  };
}

function credentialOf(request: RequestHead, scheme: 'bearer' | 'basic'): string | undefined {
  const parts = /^(\w+) +(\S+) *$/.exec(headersOf(request).get('authorization') ?? '');
  return parts?.[1]?.toLowerCase() === scheme ? parts[2] : undefined;
}

/** How a browser sends a token. The user's name is ignored. */
function passwordOf(request: RequestHead): string | undefined {
  return /:(.+)/.exec(basicPairOf(request))?.[1];
}

export function hasOnlyUserName(request: RequestHead): boolean {
  return /^[^:]+:$/.test(basicPairOf(request));
}

function basicPairOf(request: RequestHead): string {
  return Buffer.from(credentialOf(request, 'basic') ?? '', 'base64').toString();
}

function about<T>(key: string, reading: Promise<T>): Promise<T> {
  return reading.catch((error: unknown) => {
    throw new UsageError(`events.auth.${key}: ${messageOf(error)}`, { cause: error });
  });
}
