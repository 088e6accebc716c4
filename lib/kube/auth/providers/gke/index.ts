import { tokenDemand } from '../../server-glob.js';
import { type CredentialProvider, type PluginCommand, sharedToken } from '../../provider.js';
import { flagsOf } from '../exec.js';

/** A token of the process's own Google identity: its Application Default Credentials. */
export interface GkeLogin {
  readonly kind: 'gke';
}

const LOGIN: GkeLogin = { kind: 'gke' };

export const gke: CredentialProvider<GkeLogin> = {
  renewal: 'automatic',
  demands: (_, destination) => [tokenDemand('Google', 'gkeServers', destination)],
  identity: (_, request) =>
    sharedToken(LOGIN, request, async () => (await import('./token.js')).signIn(request)),
  fromPlugin: (plugin) => (isUnderstood(plugin) ? LOGIN : undefined),
};

/** Any variable or other flag, such as `--account`, may choose another identity. */
function isUnderstood({ command, args, env }: PluginCommand): boolean {
  if (Object.keys(env).length > 0) return false;
  if (command === 'argocd-k8s-auth') return flagsOf(args, 'gcp') !== undefined;
  return (
    command === 'gke-gcloud-auth-plugin' &&
    args.every((arg) => /^--use_application_default_credentials(=true)?$/.test(arg))
  );
}
