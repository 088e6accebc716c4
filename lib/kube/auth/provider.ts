import { z } from 'zod';
import { createCache, memoize } from '../../util/memo.js';
import { type Clock, DAY, MINUTE, SECOND } from '../../util/time.js';
import { parseJson } from '../../util/values.js';
import { KubeError } from '../errors.js';
import type { Allow, Demand } from './demand.js';
import type { TextOrFile } from './files.js';
import type { Destination } from './server-glob.js';

/** A token must outlast the request that carries it. */
export const EXPIRY_MARGIN = 10 * SECOND;

export type Environment = Readonly<Record<string, string | undefined>>;

export interface ClientCertificate {
  readonly cert: TextOrFile;
  readonly key: TextOrFile;
}

/** What is presented to the server at one moment. */
export interface Identity {
  /** The value of the Authorization header. */
  readonly authorization?: string;
  /** Takes the place of the client certificate in the credentials. */
  readonly client?: ClientCertificate;
  readonly expiresAt?: number;
  /** Whether there is a newer one already, to be used though this has not expired. */
  readonly isReplaced?: () => boolean;
  /** The login could have been done in-process, but its command was there to run. */
  readonly byCommand?: true;
}

export interface IdentityRequest {
  readonly env: Environment;
  readonly clock: Clock;
  /** For a program or service that has to be asked. */
  readonly timeout: number;
  /** Aborted once nobody waits for the identity any more. */
  readonly signal: AbortSignal;
  /** The last identity got a 401, so whatever it was made from may have been revoked. */
  readonly afterRefusal: boolean;
}

/** What a kubeconfig's `exec` entry runs. */
export interface PluginCommand {
  readonly command: string;
  readonly args: readonly string[];
  readonly env: Environment;
}

export interface TokenLogin {
  readonly kind: 'token';
  readonly token: string;
}

/** All that certrotor knows of one kind of login. A login is plain data, compared as JSON. */
export interface CredentialProvider<L> {
  /**
   * - `never`: the identity is made once, and a 401 is final.
   * - `reread`: something else may replace it, so its `expiresAt` only says when to look again.
   * - `automatic`: the provider obtains the next one, so its expiry calls for nothing.
   */
  readonly renewal: 'never' | 'reread' | 'automatic';
  /** All that the login makes this process run, read or spend. It must do none of that yet. */
  demands(login: L, destination: Destination): Demand[];
  /** What is left of the login when someone else can write it. Omitted: all of it. */
  confined?(login: L, allow: Allow): L | TokenLogin;
  /** Fails with a `KubeError` that quotes no credential. The caller caches the result. */
  identity(login: L, request: IdentityRequest): Identity | Promise<Identity>;
  /** The bearer token that the kubeconfig holds or names, whose expiry is watched. */
  storedToken?(login: L): TextOrFile;
  /** The login that does this plugin's work in-process, if the whole entry is understood. */
  fromPlugin?(plugin: PluginCommand, server: string): L | undefined;
  /** Whether the command is passed over even where it is installed. */
  supersedes?(plugin: PluginCommand): boolean;
}

export function bearer(text: string): string {
  const token = text.trim();
  if (/^[ -~]+$/.test(token)) return `Bearer ${token}`;
  throw new KubeError('BadCredentials', 'the token is empty, or is not one line of ASCII');
}

/** No server takes a longer header, and JSON is many times larger once it is parsed. */
const MAX_CLAIMS_LENGTH = 1024 * 1024;
/** The end of the year 9999, beyond which RFC 3339 has no dates. */
const claimsSchema = z.object({
  exp: z.number().min(0).max(253_402_300_799),
  iat: z.number().catch(-Infinity),
  'kubernetes.io': z.object({ pod: z.unknown().optional() }).catch({}),
});

function claimsOf(token = ''): z.infer<typeof claimsSchema> | undefined {
  const [, payload = ''] = /^[\w-]+\.([\w-]+)\.[\w-]*$/.exec(token) ?? [];
  if (payload.length > MAX_CLAIMS_LENGTH) return undefined;
  return claimsSchema.safeParse(parseJson(Buffer.from(payload, 'base64url').toString())).data;
}

/** Undefined for a token that is no JWT, or that does not say. */
export function tokenExpiry(token?: string): number | undefined {
  const claims = claimsOf(token);
  return claims && claims.exp * SECOND;
}

/** Whether the file that holds it is rewritten: kubelet replaces a pod's, and nobody a daily one by hand. */
export function isRotatedToken(token?: string): boolean {
  const claims = claimsOf(token);
  if (!claims) return false;
  return claims['kubernetes.io'].pod !== undefined || (claims.exp - claims.iat) * SECOND <= DAY;
}

const MAX_IDENTITIES = 1024;
/** A cluster that has not granted us access refuses every token. That must not cost one each time. */
const MIN_TOKEN_AGE = MINUTE;
const FAILURE_LIFETIME = 10 * SECOND;

const cacheOf = memoize(MAX_IDENTITIES, () =>
  createCache<Identity>({
    expiresAt: ({ expiresAt = Infinity }) => expiresAt - EXPIRY_MARGIN,
    failureLifetime: FAILURE_LIFETIME,
  }),
);

/** All the clusters of one identity share a request to its token service, and its token or failure. */
export function sharedToken(
  identity: object,
  { clock, afterRefusal }: IdentityRequest,
  obtain: () => Promise<Identity>,
): Promise<Identity> {
  return cacheOf(JSON.stringify(identity))(obtain, clock, afterRefusal ? MIN_TOKEN_AGE : Infinity);
}
