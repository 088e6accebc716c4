// An inventory gives names, labels and addresses. The configuration's providers give the logins.

import { z } from 'zod';
import type { Credentials } from '../kube/auth/credentials.js';
import { readCredentialFile } from '../kube/auth/files.js';
import { type Entry, parseKubeconfig } from '../kube/auth/kubeconfig.js';
import { coversServer } from '../kube/auth/server-glob.js';
import { KubeError } from '../kube/errors.js';
import { shownPath } from '../kube/redact.js';
import { UsageError } from '../util/errors.js';
import type { Labels } from '../util/selector.js';
import { brief, listOf } from '../util/words.js';
import { badEntry, entryOf, pairCredentials, readFields } from './allow.js';
import { asFailure, type Listing, orFailure } from './cluster.js';
import { withDistinctNames } from './names.js';
import type { ExecConfig, Provider } from './settings.js';
import { listKubeconfigSource } from './sources/kubeconfig.js';

/** A cluster as an inventory has it. None of this is trusted. */
export interface Member {
  readonly name: string;
  readonly labels: Labels;
  readonly where: string;
  /** Each in the shape of a kubeconfig's `cluster`, under the name of the provider that it is for. */
  readonly addresses: ReadonlyMap<string | undefined, unknown>;
  /** For `$(...)`, besides its name and labels. */
  readonly variables?: Readonly<Record<string, string | undefined>>;
  /** Set if it is the hub, whose route and CA come from our own configuration. */
  readonly hub?: Credentials;
}

/** All that is taken from an address. Its proxy, its files and its leave to skip TLS checks are not. */
const addressSchema = z.object({
  server: z.string().min(1),
  'certificate-authority-data': z.string().nullish(),
  'tls-server-name': z.string().nullish(),
  extensions: z.unknown().optional(),
});
type Address = z.infer<typeof addressSchema>;

/** Undefined leaves the member to the next provider. Throws `BadCredentials`. */
type LoginProvider = (member: Member) => Credentials | undefined;

/** Reads the providers' files. The first provider that covers a member is the only one tried. */
export async function openProviders(
  providers: readonly Provider[],
): Promise<(member: Member) => Credentials> {
  const offers = await Promise.all(providers.map(openProvider));
  return (member) => {
    for (const offer of offers) {
      const credentials = offer(member);
      if (credentials) return credentials;
    }
    throw noProviderError(member);
  };
}

async function openProvider(provider: Provider): Promise<LoginProvider> {
  if (!('servers' in provider)) {
    const contexts = await contextsAt(provider.kubeconfig);
    // What cannot be read may hold this context, so no later provider's identity stands in.
    const unreadable = contexts.find((each) => each.unreadable);
    return ({ name, where }) => {
      // They were all given other names, and any of them may be the one that is meant.
      if (
        contexts.filter(({ store }) => store?.kind === 'file' && store.context === name).length > 1
      )
        throw badEntry(
          where,
          `has the name of several contexts in ${shownPath(provider.kubeconfig)}`,
        );
      const { credentials } = contexts.find((each) => each.name === name) ?? unreadable ?? {};
      if (credentials instanceof KubeError) throw credentials;
      return credentials;
    };
  }
  const userFor =
    'execConfig' in provider ? pluginUser(provider.execConfig) : await fileUser(provider);
  return (member) => {
    const { addresses, where, hub } = member;
    if (!addresses.has(provider.name)) return undefined;
    const address = readFields(addressSchema, addresses.get(provider.name), where);
    const { server, serverName } = endpointOf(address, where);
    if (!coversServer(provider.servers, new URL(server), serverName)) return undefined;
    const credentials = pairCredentials(address, userFor(member), where);
    const { login, client, impersonate } = credentials;
    return hub ? { ...hub, login, client, impersonate } : credentials;
  };
}

/** As it would be dialled. */
function endpointOf(address: Address, where: string): Credentials {
  if (/^http:/i.test(address.server)) throw badEntry(where, 'is refused: its server is not https');
  return pairCredentials(address, entryOf({}, where), where);
}

function pluginUser(exec: ExecConfig): (member: Member) => Entry {
  return ({ name, labels, variables, where }) => {
    const values = new Map([
      ...Object.entries({ name, ...variables }),
      ...Object.entries(labels).map(([key, value]) => [`labels.${key}`, value] as const),
    ]);
    const valueOf = (variable: string): string => plainWord(values.get(variable), variable, where);
    return entryOf({ exec: expanded(exec, valueOf) }, where);
  };
}

async function fileUser(provider: { kubeconfig: string; user: string }): Promise<() => Entry> {
  const { kubeconfig: file, user } = provider;
  const config = await readCredentialFile(file)
    .then((text) => parseKubeconfig(text, file))
    .catch(asFailure);
  return () => {
    if (config instanceof KubeError) throw config;
    const entry = config.users.get(user);
    if (entry) return entry;
    throw badEntry(shownPath(file), `has no user named "${user}"`);
  };
}

async function contextsAt(
  path: string,
): Promise<Pick<Listing, 'name' | 'credentials' | 'unreadable' | 'store'>[]> {
  const source = { type: 'kubeconfig', path, contexts: [], labels: {} } as const;
  return listKubeconfigSource(source).then(withDistinctNames, (error: unknown) => {
    if (!(error instanceof UsageError)) throw error;
    const cause = new KubeError('BadCredentials', error.message);
    return [{ name: path, credentials: cause, unreadable: cause }];
  });
}

function noProviderError({ addresses, where }: Member): KubeError {
  const offered = [...addresses].map(([provider, given]) => {
    const found = orFailure(() => endpointOf(readFields(addressSchema, given, where), where));
    const { server = 'no usable address', serverName } = found instanceof KubeError ? {} : found;
    const tls = serverName ? ` with the TLS name ${brief(serverName)}` : '';
    return `${server}${tls}${provider === undefined ? '' : ` for "${brief(provider)}"`}`;
  });
  const cause =
    offered.length > 0
      ? `It offers ${listOf(offered)}. If that is your cluster, list it in a provider's "servers"`
      : 'It offers no address yet';
  return badEntry(where, `matches none of its source's providers. ${cause}`);
}

/** The IAM roles that these providers assume, with `*` for what an inventory fills in. */
export async function providerRoles(providers: readonly Provider[]): Promise<string[]> {
  const where = 'a provider';
  const credentialsOf = async (provider: Provider): Promise<Listing['credentials'][]> => {
    if (!('servers' in provider))
      return (await contextsAt(provider.kubeconfig)).map(({ credentials }) => credentials);
    const user =
      'execConfig' in provider
        ? entryOf({ exec: expanded(provider.execConfig, () => '*') }, where)
        : (await fileUser(provider))();
    return [pairCredentials({ server: 'any.invalid' }, user, where)];
  };
  return (await Promise.all(providers.map(credentialsOf)))
    .flat()
    .flatMap((each) =>
      each instanceof KubeError || each.login.kind !== 'eks' ? [] : (each.login.roleArn ?? []),
    );
}

// `$(name)` and the like, by which one plugin entry serves every cluster of an inventory.

const REFERENCE = /\$\(([\w./-]+)\)/g;
/** Such a word is no flag, path or `file://` address, and means nothing to a shell. */
const PLAIN_WORD = /^[A-Za-z\d][\w.-]{0,252}$/;

export function variablesIn(text: string): string[] {
  return Array.from(text.matchAll(REFERENCE), ([, name = '']) => name);
}

/** In the arguments and the values of `env`. The command is never an inventory's choice. */
export function expanded(exec: ExecConfig, valueOf: (variable: string) => string): ExecConfig {
  const expand = (text: string): string =>
    text.replace(REFERENCE, (_, variable: string) => valueOf(variable));
  return {
    ...exec,
    args: exec.args?.map(expand),
    env: exec.env?.map(({ name, value }) => ({ name, value: expand(value) })),
  };
}

/** The value is not shown, since nobody knows what an entry's writer put there. */
function plainWord(value: string | undefined, variable: string, where: string): string {
  if (!value) throw badEntry(where, `has no value for $(${variable}), which its provider uses`);
  if (PLAIN_WORD.test(value)) return value;
  throw badEntry(
    where,
    `is refused: its $(${variable}) goes to a plugin, so it must start with a letter or digit, and hold only those and . _ -`,
  );
}
