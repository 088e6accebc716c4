import type { CredentialProvider } from '../provider.js';
import { eks } from './eks/index.js';
import { exec, type ExecPlugin } from './exec.js';
import { basic, none, token, tokenFile } from './static.js';

/** A kind of login exists by being listed here, under the name that is its `kind`. */
const REGISTERED = { none, token, tokenFile, basic, exec, eks };

type Kind = keyof typeof REGISTERED;
type LoginOf<K extends Kind> = Parameters<(typeof REGISTERED)[K]['identity']>[0];
export type Login = LoginOf<Kind>;

const PROVIDERS: { readonly [K in Kind]: CredentialProvider<LoginOf<K> & { kind: K }> } =
  REGISTERED;

export function providerOf({ kind }: Login): CredentialProvider<Login> {
  return PROVIDERS[kind];
}

/** A plugin is run only if no provider can do its work in-process. */
export function loginOfPlugin(plugin: ExecPlugin, server: string): Login {
  for (const provider of Object.values(PROVIDERS)) {
    const login = provider.fromPlugin?.(plugin, server);
    if (login) return login;
  }
  return plugin;
}
