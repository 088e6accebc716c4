// What Vault and KMS have in common: a service outside the fleet, which a whole sweep shares.

import { unusable } from '../certificates/ca-issuer.js';
import type { Issuer, IssuerState, SigningOrder } from '../certificates/issuer.js';
import { ReconcileError } from '../job/failure.js';
import type { Run, Sweep } from '../job/run.js';
import { stoppedBy } from '../kube/errors.js';
import type { Bundle } from '../pki/bundle.js';
import { orAbort } from '../util/async.js';
import { createMemo, type Memo, oncePer } from '../util/memo.js';
import { IssuerError } from './pacer.js';

export type SigningCa = NonNullable<IssuerState['ca']>;

/** One sweep's dealings with the service. */
export interface Signing {
  readonly state: IssuerState;
  /** Rejects with an `IssuerError`. */
  sign(order: SigningOrder, ca: SigningCa, signal: AbortSignal): Promise<Bundle>;
}

/** Makes one of something in each sweep for all equal settings. */
export function sharedBy<T>(): (sweep: Sweep, settings: unknown, make: () => T) => T {
  const memoOf = oncePer<Sweep, Memo<T>>(() => createMemo<T>());
  return (sweep, settings, make) => memoOf(sweep)(JSON.stringify(settings), make);
}

const opened = sharedBy<Promise<Signing>>();

/** `open` runs once in a sweep for all the certificates with equal `settings`. */
export function remoteIssuer(
  name: string,
  settings: object,
  open: (run: Run) => Promise<Signing>,
): Issuer {
  /** The service's failure is `otherwise`'s to tell. That of the run ends its work in the cluster. */
  async function ask<T>(
    run: Run,
    work: (signing: Signing) => T | Promise<T>,
    otherwise: (cause: string) => T,
  ): Promise<T> {
    const signing = opened(run.sweep, [name, settings], () => open(run));
    try {
      return await orAbort(signing.then(work), run.signal);
    } catch (error) {
      if (run.signal.aborted) throw stoppedBy(run.signal);
      if (error instanceof IssuerError) return otherwise(error.message);
      throw error;
    }
  }

  function refuse(cause = ''): never {
    throw new ReconcileError('IssuerUnavailable', cause);
  }

  return {
    name,
    deferred: false,
    isRemote: true,
    files: [],
    state: (run) => ask(run, ({ state }) => state, unusable),
    sign: (order, run) =>
      ask(
        run,
        (signing) => {
          const { ca, problem } = signing.state;
          return ca ? signing.sign(order, ca, run.signal) : refuse(problem);
        },
        refuse,
      ),
    permissions: () => [],
    hubPermissions: () => [],
    watches: () => [],
  };
}
