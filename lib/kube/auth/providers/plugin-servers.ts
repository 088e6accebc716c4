// A plugin signs in as this process, and a stored entry chooses the server that gets its token.

import { basename } from 'node:path';
import type { Demand } from '../demand.js';
import type { PluginCommand } from '../provider.js';
import {
  awsTokenDemand,
  type Destination,
  optionalServerDemand,
  tokenDemand,
} from '../server-glob.js';

/** A cloud's plugin is known by its name, wherever it is installed and whatever its flags. */
export function serverDemands({ command, args }: PluginCommand, to: Destination): Demand[] {
  const name = basename(command).replace(/\.(exe|cmd)$/i, '');
  const isOf = (subcommand: string, ...names: string[]): boolean =>
    names.includes(name) || (name === 'argocd-k8s-auth' && args.includes(subcommand));
  const flag = (pattern: RegExp): string | undefined =>
    args.map((arg) => pattern.exec(arg)?.[1]).find(Boolean);
  // The OIDC plugin that is also called kubelogin has no such flag.
  const isAzures = name === 'kubelogin' && flag(/^(--server-id)(=|$)/) !== undefined;
  const ofLogin = isAzures && flag(/^(--authority-host|--federated-token-file)(=|$)/);

  const demands = [
    isOf('gcp', 'gke-gcloud-auth-plugin', 'gcloud') && tokenDemand('Google', 'gkeServers', to),
    (isAzures || isOf('azure', 'az')) && tokenDemand('Azure', 'aksServers', to),
    isOf('aws', 'aws', 'aws-iam-authenticator') && awsTokenDemand(to),
  ].filter((demand) => demand !== false);
  // The authority is sent that file, or our secret.
  if (ofLogin) demands.push({ what: `gives kubelogin ${ofLogin}`, isGranted: () => false });
  return demands.length > 0 ? demands : [optionalServerDemand(name, to)];
}
