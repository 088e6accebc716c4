import { messageOf, systemCode } from '../../util/errors.js';
import { readTextFile } from '../../util/text.js';
import { type Clock, MINUTE, SECOND } from '../../util/time.js';
import { KubeError } from '../errors.js';
import { sanitised } from '../redact.js';
import type { Environment, Identity, Login } from './credentials.js';
import { runExecPlugin } from './providers/exec.js';
import { eksIdentity } from './providers/eks/index.js';

const EXEC_TIMEOUT = 30 * SECOND;
/** kubelet replaces a projected token well over a minute before it expires. */
const TOKEN_FILE_LIFETIME = MINUTE;
/** A token must outlast the request that carries it. */
const EXPIRY_MARGIN = 10 * SECOND;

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
  switch (login.kind) {
    case 'none':
      return fixed(() => ({}));
    case 'token':
      return fixed(() => ({ authorization: bearer(login.token) }));
    case 'basic': {
      const pair = Buffer.from(`${login.username}:${login.password}`).toString('base64');
      return fixed(() => ({ authorization: `Basic ${pair}` }));
    }
    case 'tokenFile':
      return renewable(clock, async () => ({
        authorization: bearer(await readNamedFile(login.file, 'tokenFile')),
        expiresAt: clock.now() + TOKEN_FILE_LIFETIME,
      }));
    case 'eks':
      return renewable(clock, (_signal, afterRefusal) => eksIdentity(login, clock, afterRefusal));
    case 'exec':
      return renewable(clock, async (signal) => {
        const status = await runExecPlugin(login, { env, timeout, signal });
        const { token, clientCertificateData: cert, clientKeyData: key } = status;
        return {
          authorization: token ? bearer(token) : undefined,
          client: cert && key ? { cert: { text: cert }, key: { text: key } } : undefined,
          expiresAt: status.expirationTimestamp
            ? Date.parse(status.expirationTimestamp)
            : undefined,
        };
      });
  }
}

export async function readCredentialFile(file: string): Promise<string> {
  try {
    return await readTextFile(file);
  } catch (error) {
    throw new KubeError('BadCredentials', sanitised(messageOf(error)));
  }
}

/** For a path out of a kubeconfig. It is never shown: it may be a key or token in the wrong field. */
export async function readNamedFile(file: string, field: string): Promise<string> {
  try {
    return await readTextFile(file);
  } catch (error) {
    const code = (error instanceof Error && systemCode(error.cause)) || 'too large, or not text';
    throw new KubeError(
      'BadCredentials',
      `cannot read the file that the kubeconfig names as ${field} (${code})`,
    );
  }
}

function bearer(text: string): string {
  const token = text.trim();
  if (/^[ -~]+$/.test(token)) return `Bearer ${token}`;
  throw new KubeError('BadCredentials', 'the token is empty, or is not one line of ASCII');
}

function fixed(obtain: () => Identity): Authenticator {
  let identity: Promise<Identity> | undefined;
  return { identity: () => (identity ??= Promise.resolve().then(obtain)), refused: () => false };
}

interface Renewal {
  readonly identity: Promise<Identity>;
  readonly callers: Set<AbortSignal>;
  readonly controller: AbortController;
}

function renewable(
  clock: Clock,
  obtain: (signal: AbortSignal, afterRefusal: boolean) => Promise<Identity>,
): Authenticator {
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
