// Changes one user of a kubeconfig by splicing its text, so that every other byte stays as it was.

import { isDeepStrictEqual } from 'node:util';
import { isMap } from 'yaml';
import { z } from 'zod';
import { ReconcileError } from '../job/failure.js';
import { entryName } from '../kube/auth/kubeconfig.js';
import { parseKubeconfigYaml } from '../kube/auth/kubeconfig-yaml.js';
import { decodeText } from '../util/text.js';
import type { YamlFile } from '../util/yaml.js';
import { editYaml, setKey } from '../util/yaml-edit.js';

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

/** Undefined if the user's fields are no longer `expected`. Throws if it cannot be changed alone. */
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
