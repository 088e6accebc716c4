// A process keeps its Vault token from sweep to sweep. It renews it for as long as Vault allows,
// since a secret ID may be good for only so many logins, and then logs in again.

import { z } from 'zod';
import { messageOf } from '../../util/errors.js';
import { memoize } from '../../util/memo.js';
import { placeOf, secretText } from '../../util/secret.js';
import { type Clock, HOUR, SECOND } from '../../util/time.js';
import { IssuerError } from '../pacer.js';
import { Denied, type VaultClient } from './client.js';
import type { VaultAuth, VaultSettings } from './settings.js';

const LOGINS_KEPT = 64;
const RENEW_AT = 2 / 3;

interface Lease {
  readonly token: string;
  /** In milliseconds. Zero for a token that does not end. */
  readonly duration: number;
  readonly renewAt: number;
}

interface Kept {
  lease?: Lease | undefined;
  /** When a token from a file is next renewed. */
  nextRenewal?: { readonly token: string; readonly at: number };
}

/** One sweep's use of a login. */
export interface Login {
  /** Runs `work` with a token, and once more with a new one if a kept token is denied. */
  withToken<T>(work: (token: string) => Promise<T>): Promise<T>;
  /** A token that was given to us would end in the months between two signatures. Never rejects. */
  keepAlive(): Promise<void>;
}

const token = z.string().regex(/^[!-~]+$/);
const authSchema = z.object({
  auth: z.object({ client_token: token, lease_duration: z.number().min(0) }),
});
const keptFor = memoize(LOGINS_KEPT, (): Kept => ({}));

export function createLogin(
  { server, auth }: VaultSettings,
  vault: VaultClient,
  { env, clock }: { readonly env: NodeJS.ProcessEnv; readonly clock: Clock },
): Login {
  const kept = keptFor(JSON.stringify([server, auth]));
  /** A failure stays for the sweep: Vault locks a role out after a few wrong logins. */
  let current: Promise<Lease> | undefined;
  /** Those that are as new as can be had, so that a denial is about their rights. */
  const fresh = new WeakSet<Lease>();

  async function secret(): Promise<string> {
    const none = (cause: string): IssuerError =>
      new IssuerError('refused', `there is no login for Vault: ${cause}`);
    const text = await secretText(auth.secret, env).catch((error: unknown) => {
      throw none(messageOf(error));
    });
    const word = token.safeParse(text?.trim()).data;
    if (word) return word;
    throw none(
      `${placeOf(auth.secret)} is ${text === undefined ? 'not set' : 'not one word of ASCII'}`,
    );
  }

  async function ask(
    path: string,
    more: { token: string } | ReturnType<typeof loginOf>,
  ): Promise<Lease> {
    const asked = clock.now();
    const { auth: given } = await vault({ path, schema: authSchema, body: {}, ...more });
    const duration = given.lease_duration * SECOND;
    return {
      token: given.client_token,
      duration,
      renewAt: asked + (duration || Infinity) * RENEW_AT,
    };
  }

  const renew = (token: string): Promise<Lease | undefined> =>
    ask('auth/token/renew-self', { token }).catch(() => undefined);

  async function logIn(): Promise<Lease> {
    const lease =
      auth.method === 'token'
        ? { token: await secret(), duration: 0, renewAt: Infinity }
        : (kept.lease = await ask(`auth/${auth.mount}/login`, loginOf(auth, await secret())));
    fresh.add(lease);
    return lease;
  }

  async function obtain(): Promise<Lease> {
    const { lease } = kept;
    if (!lease) return logIn();
    if (clock.now() < lease.renewAt) return lease;
    const renewed = await renew(lease.token);
    // Near its greatest age, a token is renewed for less and less.
    return renewed && renewed.duration >= lease.duration ? (kept.lease = renewed) : logIn();
  }

  /** Of many who find the same lease wanting, the first replaces it. */
  function replace(seen: typeof current, next: () => Promise<Lease>): Promise<Lease> {
    if (!current || current === seen) current = next();
    return current;
  }

  return {
    async withToken(work) {
      let seen = (current ??= obtain());
      if (clock.now() >= (await seen).renewAt) seen = replace(seen, obtain);
      const lease = await seen;
      try {
        return await work(lease.token);
      } catch (error) {
        // A token may also have ended while its request stood in the queue.
        const mayHaveEnded = !fresh.has(lease) || clock.now() >= lease.renewAt;
        if (!(error instanceof Denied && mayHaveEnded)) throw error;
        return work((await replace(seen, logIn)).token);
      }
    },
    async keepAlive() {
      const token = auth.method === 'token' && (await secret().catch(() => undefined));
      const { nextRenewal } = kept;
      if (!token || (nextRenewal?.token === token && clock.now() < nextRenewal.at)) return;
      // Vault refuses to renew a batch token, or one that does not end.
      const { duration = 2 * HOUR } = (await renew(token)) ?? {};
      kept.nextRenewal = { token, at: clock.now() + Math.min(duration / 2, HOUR) };
    },
  };
}

function loginOf(
  { method, role }: Exclude<VaultAuth, { method: 'token' }>,
  secret: string,
): { body: Record<string, unknown>; secret: string } {
  const body = method === 'appRole' ? { role_id: role, secret_id: secret } : { role, jwt: secret };
  return { body, secret };
}
