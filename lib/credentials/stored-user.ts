import { z } from 'zod';
import type { ContextReading } from '../clusters/allow.js';
import { ReconcileError } from '../job/failure.js';
import { type Entry, entryName } from '../kube/auth/kubeconfig.js';
import { retryOnConflict } from '../kube/auth/replace-file.js';
import { KubeError } from '../kube/errors.js';
import { decodeText } from '../util/text.js';
import type { CredentialStore } from './stores/store.js';
import { type Changes, changeUser, type UserFields, userIn } from './user-entry.js';

const contextSchema = z.object({ cluster: entryName, user: entryName.nullish() });
const serverSchema = z.object({ server: z.string() });

export interface StoredUser extends ContextReading {
  readonly name: string;
  readonly fields: UserFields;
}

export function loadUser(
  store: CredentialStore,
  read: (text: string) => ContextReading,
): Promise<StoredUser> {
  return store.open(({ bytes }) => {
    const reading = read(decodeText(bytes));
    const name = reading.context.read(contextSchema).user ?? '';
    return { ...reading, name, fields: userIn(bytes, name) ?? {} };
  });
}

/** A credential is proved against one server, and another that trusts the old one may not trust it. */
export function refuseIfShared({ config, context, name }: StoredUser): void {
  const serverOf = (entry: Entry): string | undefined => {
    try {
      const { cluster, user } = entry.read(contextSchema);
      return user === name ? config.clusters.get(cluster)?.read(serverSchema).server : undefined;
    } catch (error) {
      // A context that cannot be read has nothing to lose.
      if (error instanceof KubeError) return undefined;
      throw error;
    }
  };
  const own = serverOf(context);
  const other = [...config.contexts].find(([, entry]) => (serverOf(entry) ?? own) !== own);
  if (!other) return;
  throw new ReconcileError(
    'RenewalImpossible',
    `The context "${other[0]}" uses the same user for another server. Give each its own user.`,
  );
}

/** False, with nothing written, if someone has changed this user. Their other changes are kept. */
export function saveUser(
  store: CredentialStore,
  user: StoredUser,
  changes: Changes,
): Promise<boolean> {
  return retryOnConflict(() =>
    store.open(async (version) => {
      const bytes = changeUser(version.bytes, user.name, user.fields, changes);
      if (bytes) await version.replace(bytes);
      return bytes !== undefined;
    }),
  );
}
