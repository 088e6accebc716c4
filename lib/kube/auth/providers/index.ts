import type { CredentialProvider } from '../provider.js';
import { aks } from './aks/index.js';
import { eks } from './eks/index.js';
import { exec, type ExecPlugin } from './exec.js';
import { gke } from './gke/index.js';
import { listedToken } from './listed-token.js';
import { oidc } from './oidc/index.js';
import { basic, none, token, tokenFile } from './static.js';

/** A kind of login exists by being listed here, under the name that is its `kind`. */
const REGISTERED = { none, token, tokenFile, listedToken, basic, exec, oidc, eks, gke, aks };

type Kind = keyof typeof REGISTERED;
type LoginOf<K extends Kind> = Parameters<(typeof REGISTERED)[K]['identity']>[0];
export type Login = LoginOf<Kind> & {
  /** The command that it stands in for. That may know another identity, so it is run if installed. */
  readonly plugin?: ExecPlugin;
};

const PROVIDERS: { readonly [K in Kind]: CredentialProvider<LoginOf<K> & { kind: K }> } =
  REGISTERED;

export function providerOf({ kind }: Login): CredentialProvider<Login> {
  return PROVIDERS[kind];
}

/** The plugin itself, unless a provider can do its work in-process. */
export function loginOfPlugin(plugin: ExecPlugin, server: string): Login {
  for (const provider of Object.values(PROVIDERS)) {
    const login = provider.fromPlugin?.(plugin, server);
    if (login) return provider.supersedes?.(plugin) ? login : { ...login, plugin };
  }
  return plugin;
}
