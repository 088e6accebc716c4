// An enrolled cluster's token: made, proved, and only then stored.

import type { Renew } from '../clusters/settings.js';
import { inspectCredential } from '../credentials/inspect.js';
import { signIn } from '../credentials/job.js';
import { requestToken } from '../credentials/request.js';
import { missingIn } from '../inspect/access.js';
import type { Permission } from '../job/permission.js';
import type { Run } from '../job/run.js';
import type { NamespacedName } from '../kube/api.js';
import { atAddressOf, type Credentials } from '../kube/auth/credentials.js';
import { KubeError } from '../kube/errors.js';
import { refusal } from './rbac.js';

/** An authorizer learns of new roles through a watch, and each API server by itself. */
const PROOF = { tries: 40, pause: 250 };

export interface Token {
  readonly token: string;
  readonly expiresAt: number | undefined;
}

export interface TokenOrder {
  readonly address: Credentials;
  readonly account: NamespacedName;
  readonly renew: Renew;
  readonly permissions: readonly Permission[];
  /** What is stored for this very account. */
  readonly stored: string | undefined;
}

/** The stored token while it works, and else a new one. Either has shown that it has every right. */
export async function provenToken(run: Run, order: TokenOrder): Promise<Token> {
  const { stored, account, renew } = order;
  const kept = stored && (await prove(run, order, stored).catch(unlessUnauthorized));
  if (kept) return kept;
  const token = await requestToken(
    run.api,
    { namespace: account.namespace, account: account.name, audiences: [] },
    renew,
  );
  const proven = await prove(run, order, token).catch(unlessUnauthorized);
  if (proven) return proven;
  throw refusal(
    "The context's address refuses a service account's token, as a login proxy does. Use a context that leads to the API server itself.",
  );
}

export function unlessUnauthorized(error: unknown): undefined {
  if (error instanceof KubeError && error.code === 'Unauthorized') return undefined;
  throw error;
}

async function prove(
  run: Run,
  { address, permissions }: TokenOrder,
  token: string,
): Promise<Token> {
  const credentials = atAddressOf(address, { login: { kind: 'token', token } });
  await proveRights(run, credentials, permissions);
  return { token, expiresAt: (await inspectCredential(credentials))?.expiresAt };
}

export function proveRights(
  run: Run,
  credentials: Credentials,
  permissions: readonly Permission[],
): Promise<void> {
  return signIn(run, credentials, async (api) => {
    let missing = permissions;
    for (let tries = 1; ; tries++) {
      missing = await missingIn(api, missing);
      const [first] = missing;
      if (!first) return;
      if (tries === PROOF.tries)
        throw refusal(
          `The roles are in place, yet the credential may not ${first.verb} ${first.resource}. Check that the cluster uses RBAC, and that no other authorizer denies it.`,
        );
      await run.clock.sleep(PROOF.pause, run.signal);
    }
  });
}
