import { isDeepStrictEqual } from 'node:util';
import { isMap } from 'yaml';
import { z } from 'zod';
import type { ContextReading } from '../clusters/allow.js';
import { ReconcileError } from '../job/failure.js';
import { type Entry, entryName, parseKubeconfigYaml } from '../kube/auth/kubeconfig.js';
import { retryOnConflict } from '../kube/auth/replace-file.js';
import { KubeError } from '../kube/errors.js';
import { decodeText } from '../util/text.js';
import type { YamlFile } from '../util/yaml.js';
import { editYaml, setKey } from '../util/yaml-edit.js';
import type { CredentialStore } from './store.js';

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

const fields = z.record(z.string(), z.unknown());
export type UserFields = z.infer<typeof fields>;

const outline = z.looseObject({
  users: z.array(z.looseObject({ name: entryName, user: fields.nullish() })).default([]),
});

/** New values by key. Undefined removes a key. */
export type Changes = Readonly<Record<string, unknown>>;

function parsed(text: string): YamlFile | undefined {
  try {
    return parseKubeconfigYaml(text);
  } catch {
    return undefined;
  }
}

function read(bytes: Buffer): z.infer<typeof outline> | undefined {
  return outline.safeParse(parsed(decodeText(bytes))?.value).data;
}

export function userIn(bytes: Buffer, name: string): UserFields | undefined {
  return read(bytes)?.users.find((each) => each.name === name)?.user ?? undefined;
}

/**
 * Every other byte stays as it was. Undefined if the user's fields are no longer `expected`.
 * Throws if the user cannot be changed alone.
 */
export function changeUser(
  bytes: Buffer,
  name: string,
  expected: UserFields,
  changes: Changes,
): Buffer | undefined {
  const before = read(bytes);
  const index = before?.users.findIndex((each) => each.name === name) ?? -1;
  const entry = before?.users[index];
  if (!entry || !isDeepStrictEqual(entry.user, expected)) return undefined;

  const changed = Object.entries(changes).reduce(
    (soFar, [key, value]) => withField(soFar, index, key, value),
    bytes,
  );
  const user = Object.fromEntries(
    Object.entries({ ...expected, ...changes }).filter(([, value]) => value !== undefined),
  );
  const wanted = { ...before, users: before.users.with(index, { ...entry, user }) };
  if (isDeepStrictEqual(read(changed), wanted)) return changed;
  throw new ReconcileError(
    'RenewalImpossible',
    `The user "${name}" cannot be changed alone. Write its entry out in full, without YAML anchors, aliases, tags or repeated keys.`,
  );
}

function withField(bytes: Buffer, index: number, key: string, value: unknown): Buffer {
  return editYaml(bytes, (text) => {
    const user = parsed(text)?.nodeAt(['users', index, 'user']);
    return isMap(user) ? setKey(text, user, key, value) : [];
  });
}
