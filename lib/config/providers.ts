// The logins for the clusters of an inventory.

import { z } from 'zod';
import { variablesIn } from '../clusters/providers.js';
import type { Provider } from '../clusters/settings.js';
import { UsageError } from '../util/errors.js';
import { isLabelKey } from '../util/selector.js';
import { suggest } from '../util/words.js';
import { parsedBy, refuser, serverGlob } from './fields.js';

const text = z.string().min(1, 'is empty; give it a value');
const API_VERSIONS = [
  'client.authentication.k8s.io/v1',
  'client.authentication.k8s.io/v1beta1',
] as const;
const VARIABLES = ['name', 'labels.KEY', 'eksCluster', 'awsAccount'];

const template = parsedBy((given) => {
  for (const variable of variablesIn(given)) {
    if (VARIABLES.includes(variable)) continue;
    if (variable.startsWith('labels.') && isLabelKey(variable.slice('labels.'.length))) continue;
    throw new UsageError(`$(${variable}) is not a variable; ${suggest(variable, VARIABLES)}`);
  }
  return given;
});

const execConfig = z.strictObject({
  apiVersion: z.enum(API_VERSIONS).optional().describe(`Default: ${API_VERSIONS[1]}.`),
  command: text.describe('A name on PATH, or a path relative to this file.'),
  args: z
    .array(template)
    .nullish()
    .describe('May use $(name) and $(labels.KEY); under argocd, $(eksCluster) and $(awsAccount).'),
  env: z
    .array(
      z.strictObject({ name: text.describe('Its name.'), value: template.describe('Its value.') }),
    )
    .nullish()
    .describe('Variables for the plugin. Their values are expanded as args are.'),
  provideClusterInfo: z.boolean().optional().describe('Tell the plugin about the cluster.'),
  installHint: z.string().optional().describe('Shown when the command is missing.'),
  interactiveMode: z.enum(['Never', 'IfAvailable']).optional().describe('It gets no terminal.'),
});

const shared = {
  servers: z
    .array(serverGlob)
    .min(1, 'the list is empty; add the servers that may be sent this login')
    .optional()
    .describe('Globs for the servers that may be sent this login, as HOST[:PORT][/PATH].'),
  execConfig: execConfig.optional().describe("A plugin, as in a kubeconfig's exec."),
  kubeconfig: text
    .optional()
    .describe("Your own kubeconfig. Without user, a cluster's context is the one of its name."),
  user: text.optional().describe('The user in that kubeconfig who signs in to every server.'),
};
const named = z.strictObject({
  name: text
    .optional()
    .describe("The access provider whose address is used, in a profile's status."),
  ...shared,
});
type Fields = z.output<typeof named>;

function check(fields: Fields, context: z.RefinementCtx, needsName = false): void {
  const refuse = refuser(context);
  const { execConfig, kubeconfig, user } = fields;
  if (!execConfig === !kubeconfig) {
    refuse('give either execConfig or kubeconfig');
    return;
  }
  if (execConfig && user) refuse('goes with kubeconfig, not execConfig; remove it', 'user');
  const usesAddress = Boolean(execConfig ?? user);
  const needs = {
    servers: "list the servers that may be sent this login, such as ['*.k8s.example.com:6443']",
    name: needsName && "give the name that the profiles' status.accessProviders have",
  };
  for (const key of ['servers', 'name'] as const) {
    if (usesAddress && needs[key] && !fields[key]) refuse(`is required; ${needs[key]}`, key);
    if (!usesAddress && fields[key])
      refuse('is not used, since a context has its own server; remove it, or add user', key);
  }
}

const EMPTY = 'the list is empty; add a provider';

export const argocdProviders = z
  .array(z.strictObject(shared).superRefine((fields, context) => check(fields, context)))
  .min(1, EMPTY);

export const profileProviders = z
  .array(named.superRefine((fields, context) => check(fields, context, true)))
  .min(1, EMPTY);

export function resolveProviders(
  providers: readonly Fields[],
  resolvePath: (path: string) => string,
): Provider[] {
  return providers.map(({ name, servers = [], execConfig, kubeconfig = '', user }) => {
    if (!execConfig) {
      const path = resolvePath(kubeconfig);
      return user ? { name, servers, kubeconfig: path, user } : { kubeconfig: path };
    }
    const { apiVersion = API_VERSIONS[1], command } = execConfig;
    const resolved = resolveCommand(command, resolvePath);
    return { name, servers, execConfig: { ...execConfig, apiVersion, command: resolved } };
  });
}

/** A bare name is looked up on PATH. */
export function resolveCommand(command: string, resolvePath: (path: string) => string): string {
  return /[/\\]/.test(command) ? resolvePath(command) : command;
}
