import { type Clock, SECOND } from '../../util/time.js';
import { KubeError } from '../errors.js';
import {
  type Environment,
  EXPIRY_MARGIN,
  type Identity,
  type IdentityRequest,
} from './provider.js';
import { exec, NotInstalled } from './providers/exec.js';
import { type Login, providerOf } from './providers/index.js';

const EXEC_TIMEOUT = 30 * SECOND;
const NEVER = new AbortController().signal;

/** Supplies an identity. It outlives connections, so a plugin is not run again for each visit. */
export interface Authenticator {
  /** The same object for as long as it is good. A plugin stops once all its callers have aborted. */
  identity(signal: AbortSignal): Promise<Identity>;
  /** Reports a 401. True if asking again may give something else. */
  refused(identity: Identity): boolean;
}

export interface AuthenticatorOptions {
  readonly env: Environment;
  readonly clock: Clock;
  readonly execTimeout?: number;
}

export function createAuthenticator(login: Login, options: AuthenticatorOptions): Authenticator {
  const { env, clock, execTimeout: timeout = EXEC_TIMEOUT } = options;
  const obtain: Obtain = (signal, afterRefusal) =>
    signIn(login, { env, clock, timeout, signal, afterRefusal });
  return providerOf(login).renewal === 'never' ? fixed(obtain) : renewable(clock, obtain);
}

async function signIn(login: Login, request: IdentityRequest): Promise<Identity> {
  try {
    if (login.plugin) return { ...(await exec.identity(login.plugin, request)), byCommand: true };
  } catch (error) {
    // A command that fails is not made up for with what may be another identity.
    if (!(error instanceof NotInstalled)) throw error;
  }
  return providerOf(login).identity(login, request);
}

type Obtain = (signal: AbortSignal, afterRefusal: boolean) => Promise<Identity>;

function fixed(obtain: Obtain): Authenticator {
  let identity: Promise<Identity> | undefined;
  // The outcome is kept for good, so no one caller may abort it.
  return { identity: () => (identity ??= obtain(NEVER, false)), refused: () => false };
}

interface Renewal {
  readonly identity: Promise<Identity>;
  readonly callers: Set<AbortSignal>;
  readonly controller: AbortController;
}

function renewable(clock: Clock, obtain: Obtain): Authenticator {
  let held: Identity | undefined;
  let renewal: Renewal | undefined;
  let afterRefusal = false;

  function renew(): Renewal {
    const controller = new AbortController();
    const identity = obtain(controller.signal, afterRefusal)
      .then((fresh) => {
        afterRefusal = false;
        return (held = fresh);
      })
      .finally(() => {
        if (renewal?.controller === controller) renewal = undefined;
      });
    return { identity, controller, callers: new Set() };
  }

  return {
    async identity(signal) {
      if (held?.isReplaced?.()) held = undefined;
      if (held && clock.now() < (held.expiresAt ?? Infinity) - EXPIRY_MARGIN) return held;
      signal.throwIfAborted();
      if (!renewal || renewal.controller.signal.aborted) renewal = renew();
      const { identity, callers, controller } = renewal;
      callers.add(signal);
      return new Promise((resolve, reject) => {
        const leave = (): void => {
          callers.delete(signal);
          if (callers.size === 0) controller.abort();
          reject(new KubeError('Cancelled', 'stopped while waiting for a credential'));
        };
        signal.addEventListener('abort', leave, { once: true });
        identity.finally(() => signal.removeEventListener('abort', leave)).then(resolve, reject);
      });
    },
    refused(identity) {
      // Of many requests refused together, only the first discards anything.
      if (held === identity) {
        held = undefined;
        afterRefusal = true;
      }
      return true;
    },
  };
}
