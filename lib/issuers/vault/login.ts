// A process keeps its Vault token from sweep to sweep. It renews it for as long as Vault allows,
// since a secret ID may be good for only so many logins, and then logs in again.

import { z } from 'zod';
import { messageOf } from '../../util/errors.js';
import { memoize } from '../../util/memo.js';
import { placeOf, secretText } from '../../util/secret.js';
import { type Clock, HOUR, SECOND } from '../../util/time.js';
import { IssuerError } from '../pacer.js';
import { Denied, type VaultClient, type VaultRequest } from './client.js';
import type { VaultAuth, VaultSettings } from './settings.js';

const LOGINS_KEPT = 64;
const RENEW = 'auth/token/renew-self';
const RENEW_AT = 2 / 3;
/** A token may be good for so few uses that its successor is spent too before our turn. */
const TRIES = 5;

interface Lease {
  readonly token: string;
  /** In milliseconds. Zero for a token that does not end. */
  readonly duration: number;
  readonly renewAt: number;
}

interface LoginState {
  lease?: Lease | undefined;
  /** When the token is next renewed though nothing is signed. */
  upkeep?: { readonly token: string; readonly dueAt: number };
}

/** One sweep's use of a login. */
export interface Login {
  /** Runs `work` with a token, and again with a new one if one that has worked is denied. */
  withToken<T>(work: (token: string) => Promise<T>): Promise<T>;
  /** A token would end in the months between two signatures. Never rejects. */
  keepAlive(): Promise<void>;
}

const token = z.string().regex(/^[!-~]+$/);
const authSchema = z.object({
  auth: z.object({ client_token: token, lease_duration: z.number().min(0) }),
});
const stateOf = memoize(LOGINS_KEPT, (): LoginState => ({}));

export function createLogin(
  { server, auth }: VaultSettings,
  vault: VaultClient,
  { env, clock }: { readonly env: NodeJS.ProcessEnv; readonly clock: Clock },
): Login {
  const kept = stateOf(JSON.stringify([server, auth]));
  /** A failure stays for the sweep: Vault locks a role out after a few wrong logins. */
  let current: Promise<Lease> | undefined;
  /** New ones that have yet to work, so that a denial is about their rights. */
  const unproven = new WeakSet<Lease>();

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

  async function ask(path: string, more: Partial<VaultRequest<never>>): Promise<Lease> {
    const asked = clock.now();
    const { auth: given } = await vault({ path, body: () => ({}), ...more, schema: authSchema });
    const duration = given.lease_duration * SECOND;
    return {
      token: given.client_token,
      duration,
      renewAt: asked + (duration || Infinity) * RENEW_AT,
    };
  }

  async function logIn(): Promise<Lease> {
    const lease =
      auth.method === 'token'
        ? { token: await secret(), duration: 0, renewAt: Infinity }
        : (kept.lease = await ask(`auth/${auth.mount}/login`, loginOf(auth, await secret())));
    unproven.add(lease);
    return lease;
  }

  async function obtain(): Promise<Lease> {
    const { lease } = kept;
    if (!lease) return logIn();
    if (clock.now() < lease.renewAt) return lease;
    const renewed = await ask(RENEW, { token: lease.token }).catch(() => undefined);
    // Near its greatest age, a token is renewed for less and less.
    return renewed && renewed.duration >= lease.duration ? (kept.lease = renewed) : logIn();
  }

  /** Of many who find the same lease wanting, the first replaces it. */
  function replace(seen: typeof current, next: () => Promise<Lease>): Promise<Lease> {
    if (!current || current === seen) current = next();
    return current;
  }

  async function withToken<T>(work: (token: string) => Promise<T>, tries = TRIES): Promise<T> {
    let seen = (current ??= obtain());
    if (clock.now() >= (await seen).renewAt) seen = replace(seen, obtain);
    const lease = await seen;
    try {
      const answer = await work(lease.token);
      unproven.delete(lease);
      return answer;
    } catch (error) {
      // A token may also have ended while its request stood in the queue.
      const mayHaveEnded = !unproven.has(lease) || clock.now() >= lease.renewAt;
      if (!(error instanceof Denied && mayHaveEnded && tries > 1)) throw error;
      await replace(seen, logIn);
      return withToken(work, tries - 1);
    }
  }

  async function keepAlive(): Promise<void> {
    const given = auth.method === 'token' && (await secret().catch(() => undefined));
    const token = given || kept.lease?.token;
    const { upkeep } = kept;
    if (!token || (upkeep?.token === token && clock.now() < upkeep.dueAt)) return;
    try {
      const { duration } = await ask(RENEW, { token, isOptional: true });
      kept.upkeep = { token, dueAt: clock.now() + Math.min(duration / 2, HOUR) };
    } catch (error) {
      // Vault refuses to renew a batch token, or one that does not end. Any other failure may pass.
      if (error instanceof IssuerError && error.kind === 'refused')
        kept.upkeep = { token, dueAt: clock.now() + HOUR };
    }
  }

  return { withToken, keepAlive };
}

function loginOf(
  { method, role }: Exclude<VaultAuth, { method: 'token' }>,
  secret: string,
): Pick<VaultRequest<never>, 'body' | 'secret'> {
  const body = method === 'appRole' ? { role_id: role, secret_id: secret } : { role, jwt: secret };
  return { body: () => body, secret };
}
