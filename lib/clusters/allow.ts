// Whoever can write a stored credential must not thereby run a command in our process, read its
// files or spend its identity.

import { join, resolve } from 'node:path';
import { z, type ZodType } from 'zod';
import { contextCredentials } from '../kube/auth/context.js';
import type { Credentials } from '../kube/auth/credentials.js';
import { type Allow, type Demand, fileDemand } from '../kube/auth/demand.js';
import { type Entry, type Kubeconfig, parseKubeconfig } from '../kube/auth/kubeconfig.js';
import { type Login, providerOf } from '../kube/auth/providers/index.js';
import { KubeError } from '../kube/errors.js';
import { sanitised } from '../kube/redact.js';

/** A stored kubeconfig has no folder. Its relative paths land in this one, which cannot exist. */
const NOWHERE = resolve('/\0');
const NO_FILE = join(NOWHERE, 'kubeconfig');

/** One cluster in a kubeconfig, read by the rules of its source. */
export interface ContextReading {
  readonly config: Kubeconfig;
  readonly context: Entry;
  readonly credentials: Credentials;
}

export function badEntry(where: string, cause: string): KubeError {
  return new KubeError('BadCredentials', sanitised(`${where} ${cause}`));
}

/** The current context of a stored kubeconfig, or its only one. Throws `BadCredentials`. */
export function storedCredentials(text: string, where: string, allow: Allow): Credentials {
  return entriesOfSecret(text, where, allow).credentials;
}

/** As `storedCredentials`, with the context that they come from. */
export function entriesOfSecret(text: string, where: string, allow: Allow): ContextReading {
  const config = parseStored(text, where);
  const context = chosenContext(config, where);
  return {
    config,
    context,
    credentials: allowedCredentials(contextCredentials(config, context), where, allow),
  };
}

/** A kubeconfig that is in no file. */
export function parseStored(text: string, where: string): Kubeconfig {
  const parsed = parseKubeconfig(text, where);
  const { clusters, users } = parsed;
  return { ...parsed, clusters: withoutFolder(clusters), users: withoutFolder(users) };
}

function withoutFolder(entries: ReadonlyMap<string, Entry>): Map<string, Entry> {
  return new Map([...entries].map(([name, entry]) => [name, { ...entry, file: NO_FILE }]));
}

function chosenContext({ contexts, currentContext }: Kubeconfig, where: string): Entry {
  const [first, second] = contexts.values();
  if (!first) throw badEntry(where, 'holds no kubeconfig context');
  const context = second ? contexts.get(currentContext ?? '') : first;
  if (context) return context;
  throw badEntry(where, `has ${contexts.size} contexts; set current-context to one of them`);
}

/**
 * The credentials as far as `allow` covers them: use these, and not those that were given.
 * Throws `BadCredentials` with all that it does not cover, and the line that would.
 */
export function allowedCredentials(
  credentials: Credentials,
  where: string,
  allow: Allow,
): Credentials {
  const demandsOf = (login: Login): Demand[] => providerOf(login).demands(login, credentials);
  const isGranted = (login: Login): boolean =>
    demandsOf(login).every((demand) => demand.isGranted(allow));

  // A command, and the login that stands in for it, are each used only if allowed.
  const { plugin, ...own } = credentials.login;
  const command = plugin && isGranted(plugin) ? plugin : undefined;
  const login = command && !isGranted(own) ? command : own;
  const demands = [...fileDemands(credentials), ...demandsOf(login), ...tlsDemands(credentials)];
  enforce(demands, where, allow);
  const confined = providerOf(login).confined?.(login, allow) ?? login;
  const both = command && login !== command;
  return { ...credentials, login: both ? { ...confined, plugin: command } : confined };
}

/** As `allowedCredentials`, for any demands. */
export function enforce(demands: readonly Demand[], where: string, allow: Allow): void {
  const relative = demands.find(({ local }) => local?.path.startsWith(NOWHERE))?.local;
  if (relative) {
    // The path is not shown: it may be a token in the wrong field.
    throw badEntry(
      where,
      `is refused: its ${relative.field} is a relative path, and it has no folder. Embed the content, or give an absolute path and list it under "allow"`,
    );
  }
  const unmet = demands.filter((demand) => !demand.isGranted(allow));
  const never = unmet.find(({ key }) => !key);
  if (never) throw badEntry(where, `is refused: it ${never.what}, which a stored entry never may`);
  if (unmet.length > 0) throw refusal(where, unmet, allow);
}

/** The line keeps what is allowed already, so that it can take the place of the present one. */
function refusal(where: string, demands: readonly Demand[], allow: Allow): KubeError {
  const settings = Object.entries(allow).flatMap(([key, present]: [string, unknown]) => {
    const wanted = demands.filter((demand) => demand.key === key);
    if (!Array.isArray(present)) return present === true || wanted[0] ? `${key}: true` : [];
    const items = new Set<unknown>(present.length > 0 ? present : wanted[0]?.byDefault);
    for (const { item } of wanted) items.add(item);
    if (items.size === 0) return [];
    return `${key}: [${[...items].map((item) => JSON.stringify(item)).join(', ')}]`;
  });
  return badEntry(
    where,
    `is refused: it ${demands.map(({ what }) => what).join(', and ')}. ` +
      `If you trust all who can write it, give its source this line: allow: {${settings.join(', ')}}`,
  );
}

function fileDemands({ ca, client }: Credentials): Demand[] {
  const named = {
    'certificate-authority': ca,
    'client-certificate': client?.cert,
    'client-key': client?.key,
  };
  return Object.entries(named).flatMap(([field, content]) =>
    content && 'file' in content ? fileDemand(content.file, field) : [],
  );
}

function tlsDemands({ server, insecureSkipTlsVerify }: Credentials): Demand[] {
  const plain = server.startsWith('http:');
  if (!plain && !insecureSkipTlsVerify) return [];
  const what = plain ? 'uses http://' : 'skips the TLS check (insecure-skip-tls-verify)';
  return [
    { what, key: 'insecureSkipTlsVerify', isGranted: (allow) => allow.insecureSkipTlsVerify },
  ];
}

// Other formats go through the kubeconfig reader, so that all obey one set of rules.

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
