// Whoever can write a stored credential must not thereby run a command in our process, read its
// files or spend its identity.

import { join, resolve } from 'node:path';
import { contextCredentials } from '../kube/auth/context.js';
import type { Credentials, Pem } from '../kube/auth/credentials.js';
import { type Entry, type Kubeconfig, parseKubeconfig } from '../kube/auth/kubeconfig.js';
import { KubeError } from '../kube/errors.js';
import { sanitised, shownPath } from '../kube/redact.js';
import { globMatcher } from '../util/glob.js';
import { type Allow, OWN_IDENTITY } from './settings.js';

/** A stored kubeconfig has no folder. Its relative paths land in this one, which cannot exist. */
const NOWHERE = resolve('/\0');
export const NO_FILE = join(NOWHERE, 'kubeconfig');

/** Something that an entry asks for and may not have, with the setting that would grant it. */
interface Demand {
  readonly what: string;
  readonly key: keyof Allow;
  /** Omitted for a switch. */
  readonly item?: string;
}

export function badEntry(where: string, cause: string): KubeError {
  return new KubeError('BadCredentials', sanitised(`${where} ${cause}`));
}

/** The current context of a stored kubeconfig, or its only one. Throws `BadCredentials`. */
export function storedCredentials(text: string, where: string, allow: Allow): Credentials {
  return readStored(text, where, allow).credentials;
}

/** As `storedCredentials`, with the context that they come from. */
export function readStored(text: string, where: string, allow: Allow): Reading {
  const parsed = parseKubeconfig(text, where);
  const config = { ...parsed, clusters: homeless(parsed.clusters), users: homeless(parsed.users) };
  const context = chosenContext(config, where);
  return {
    config,
    context,
    credentials: vetted(contextCredentials(config, context), where, allow),
  };
}

function homeless(entries: ReadonlyMap<string, Entry>): Map<string, Entry> {
  return new Map([...entries].map(([name, entry]) => [name, { ...entry, file: NO_FILE }]));
}

function chosenContext({ contexts, currentContext }: Kubeconfig, where: string): Entry {
  const [first, second] = contexts.values();
  if (!first) throw badEntry(where, 'holds no kubeconfig context');
  const context = second ? contexts.get(currentContext ?? '') : first;
  if (context) return context;
  throw badEntry(where, `has ${contexts.size} contexts; set current-context to one of them`);
}

/** Throws `BadCredentials` with all that `allow` does not cover, and the line that would. */
export function vetted(credentials: Credentials, where: string, allow: Allow): Credentials {
  const demands = [
    ...fileDemands(credentials, where, allow),
    ...loginDemands(credentials, where, allow),
    ...tlsDemands(credentials, allow),
  ];
  if (demands.length > 0) throw refusal(where, demands, allow);
  return credentials;
}

/** The line keeps what is allowed already, so that it can take the place of the present one. */
export function refusal(where: string, demands: readonly Demand[], allow: Allow): KubeError {
  const settings = Object.entries(allow).flatMap(([key, present]: [string, unknown]) => {
    const wanted = demands.filter((demand) => demand.key === key);
    if (!Array.isArray(present)) return present === true || wanted[0] ? `${key}: true` : [];
    const items = new Set<unknown>(present);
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

function fileDemands({ ca, client, login }: Credentials, where: string, allow: Allow): Demand[] {
  const fileOf = (pem?: Pem): string | undefined => (pem && 'file' in pem ? pem.file : undefined);
  const named = {
    'certificate-authority': fileOf(ca),
    'client-certificate': fileOf(client?.cert),
    'client-key': fileOf(client?.key),
    tokenFile: login.kind === 'tokenFile' ? login.file : undefined,
  };
  // Each path is already resolved, so no ".." can lead out of a glob.
  const allowed = globMatcher(allow.files);
  return Object.entries(named).flatMap(([field, file]): Demand[] => {
    if (file === undefined) return [];
    refuseRelative(file, field, where);
    if (allowed(file)) return [];
    return [{ what: `names a local file as ${field}`, key: 'files', item: shownPath(file) }];
  });
}

function loginDemands({ login }: Credentials, where: string, allow: Allow): Demand[] {
  if (login.kind === 'eks') {
    const { roleArn } = login;
    const covered = roleArn
      ? globMatcher(allow.eksRoles.filter((glob) => glob !== OWN_IDENTITY))(roleArn)
      : allow.eksRoles.includes(OWN_IDENTITY);
    const how = roleArn ? `to assume ${roleArn}` : 'with no role';
    const what = `signs in to EKS using certrotor's own AWS identity ${how}`;
    return covered ? [] : [{ what, key: 'eksRoles', item: roleArn || OWN_IDENTITY }];
  }
  if (login.kind !== 'exec') return [];
  refuseRelative(login.command, 'exec.command', where);
  const command = shownPath(login.command);
  const demands: Demand[] = allow.commands.includes(login.command)
    ? []
    : [{ what: `runs the command ${command} (exec)`, key: 'commands', item: command }];
  // Too many variables choose what a command loads or who it is for a list of bad ones to hold.
  for (const name of Object.keys(login.env)) {
    if (!allow.env.includes(name))
      demands.push({ what: `sets ${name} for its command`, key: 'env', item: name });
  }
  return demands;
}

function tlsDemands({ server, insecureSkipTlsVerify }: Credentials, allow: Allow): Demand[] {
  const plain = server.startsWith('http:');
  if (allow.insecureSkipTlsVerify || !(plain || insecureSkipTlsVerify)) return [];
  const what = plain ? 'uses http://' : 'skips the TLS check (insecure-skip-tls-verify)';
  return [{ what, key: 'insecureSkipTlsVerify' }];
}

/** The path is not shown: it may be a token in the wrong field. */
function refuseRelative(path: string, field: string, where: string): void {
  if (!path.startsWith(NOWHERE)) return;
  throw badEntry(
    where,
    `is refused: its ${field} is a relative path, and it has no folder. Embed the content, or give an absolute path and list it under "allow"`,
  );
}

/** One cluster in a kubeconfig, read by the rules of its source. */
export interface Reading {
  readonly config: Kubeconfig;
  readonly context: Entry;
  readonly credentials: Credentials;
}
