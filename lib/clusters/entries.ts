// Other formats go through the kubeconfig reader, so that all obey one set of rules.

import { z, type ZodType } from 'zod';
import { contextCredentials } from '../kube/auth/context.js';
import type { Credentials } from '../kube/auth/credentials.js';
import type { Entry } from '../kube/auth/kubeconfig.js';
import { badEntry, NO_FILE } from './allow.js';

/** A cluster or user in a kubeconfig's shape, which is part of no file. */
export function entryOf(value: object, where: string): Entry {
  return {
    file: NO_FILE,
    read: (schema) => readFields(schema, value, where),
    problem: (_path, cause) => badEntry(`${where}:`, cause),
  };
}

/** What a context of this cluster and this user would give. Throws `BadCredentials`. */
export function pairCredentials(cluster: object, user: Entry, where: string): Credentials {
  return contextCredentials(
    {
      clusters: new Map([['it', entryOf(cluster, where)]]),
      users: new Map([['it', user]]),
      contexts: new Map(),
    },
    entryOf({ cluster: 'it', user: 'it' }, where),
  );
}

/** Throws `BadCredentials`, with the field at fault and without its value. */
export function readFields<T>(schema: ZodType<T>, value: unknown, where: string): T {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const { path = [], message = 'invalid' } = parsed.error.issues[0] ?? {};
  throw badEntry(`${where}:`, `${z.core.toDotPath(path)}: ${message}`);
}
