import type { KubeApi } from '../../kube/api.js';
import { KubeError } from '../../kube/errors.js';
import { claimIn, releaseClaim } from '../../kube/resources/claims.js';
import { SECRETS } from '../../kube/resources/secrets.js';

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
export type Lend = <T>(work: (api: KubeApi) => Promise<T>) => Promise<T>;

export function secretStore(
  { namespace, name, key }: Readonly<Record<'namespace' | 'name' | 'key', string>>,
  inHub: Lend,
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
