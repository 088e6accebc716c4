import { realpath } from 'node:fs/promises';
import pLimit from 'p-limit';
import type { KubeApi } from '../kube/api.js';
import { locked, readRegular, swap } from '../kube/auth/replace-file.js';
import { KubeError, stoppedBy } from '../kube/errors.js';
import { shownPath } from '../kube/redact.js';
import { claimIn, releaseClaim } from '../kube/resources/claims.js';
import { SECRETS } from '../kube/resources/secrets.js';
import { systemCode } from '../util/errors.js';

/** A kubeconfig as it was read. */
export interface Version {
  readonly bytes: Buffer;
  /** All or nothing. Fails with `Stale` if another writer came in between. */
  replace(bytes: Buffer): Promise<void>;
}

/** Where a kubeconfig is kept. Its failures are `KubeError`s. */
export interface CredentialStore {
  /** As an action names it. */
  readonly object: string;
  open<T>(work: (version: Version) => Promise<T> | T): Promise<T>;
}

/** Lends a connection for as long as the work takes. */
export type WithApi = <T>(work: (api: KubeApi) => Promise<T>) => Promise<T>;

export function secretStore(
  { namespace, name, key }: Readonly<Record<'namespace' | 'name' | 'key', string>>,
  inHub: WithApi,
): CredentialStore {
  return {
    object: `Secret/${namespace}/${name}`,
    open: (work) =>
      inHub(async (hub) => {
        const secret = await hub.get(SECRETS, { namespace, name });
        if (!secret) throw new KubeError('NotFound', `the Secret ${namespace}/${name} is gone`);
        const { resourceVersion } = secret.metadata;
        return work({
          bytes: Buffer.from(secret.data?.[key] ?? '', 'base64'),
          async replace(bytes) {
            // A Secret's key has neither of the characters that a JSON pointer escapes.
            const { metadata } = await hub.patch(SECRETS, { namespace, name, resourceVersion }, [
              { op: 'add', path: `/data/${key}`, value: bytes.toString('base64') },
            ]);
            // The credential is stored, and a claim that stays behind must not make that look failed.
            if (claimIn(secret.metadata).isApplied)
              await releaseClaim(hub, SECRETS, metadata, claimIn(metadata)).catch(() => undefined);
          },
        });
      }),
  };
}

/** One at a time, or the contexts of one file would keep making each other's reads stale. */
const inTurn = pLimit(1);

export function fileStore(path: string, signal?: AbortSignal): CredentialStore {
  function explain(error: unknown): never {
    if (signal?.aborted) throw stoppedBy(signal);
    const code = systemCode(error);
    if (error instanceof KubeError || !code) throw error;
    throw new KubeError('Rejected', `cannot replace ${shownPath(path)} (${code})`);
  }

  return {
    object: `File/${shownPath(path)}`,
    open: (work) =>
      inTurn(async () => {
        signal?.throwIfAborted();
        // A rename onto a link would put a file in the link's place.
        const file = await realpath(path);
        const bytes = await readRegular(file);
        return work({
          bytes,
          replace: (next) => locked(path, file, () => swap(file, bytes, next), signal),
        });
      }).catch(explain),
  };
}
