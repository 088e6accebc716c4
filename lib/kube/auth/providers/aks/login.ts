import type { Environment, PluginCommand } from '../../provider.js';
import { flagsOf, TEXT } from '../flags.js';

/** The application that stands for every AKS API server, in every cloud. */
export const AKS_SERVER_ID = '6dae42f8-4368-4678-94ff-3960e28e3630';

const METHODS = ['workloadidentity', 'spn', 'msi'] as const;
export type Method = (typeof METHODS)[number];

/** kubelogin's flags, each with the variables that say the same. The first that is set wins. */
export const VARIABLES = {
  login: ['AAD_LOGIN_METHOD'],
  'server-id': ['AAD_SERVER_APPLICATION_ID'],
  environment: ['AAD_ENVIRONMENT_NAME'],
  'authority-host': ['AZURE_AUTHORITY_HOST'],
  'tenant-id': ['AZURE_TENANT_ID'],
  'client-id': ['AZURE_CLIENT_ID', 'AAD_SERVICE_PRINCIPAL_CLIENT_ID'],
  'client-secret': ['AZURE_CLIENT_SECRET', 'AAD_SERVICE_PRINCIPAL_CLIENT_SECRET'],
  'federated-token-file': ['AZURE_FEDERATED_TOKEN_FILE'],
} as const;
export type Setting = keyof typeof VARIABLES;
export type Settings = Readonly<Partial<Record<Setting, string>>>;

const FLAGS = {
  ...Object.fromEntries(Object.keys(VARIABLES).map((flag) => [flag, TEXT])),
  login: { ...TEXT, short: 'l' },
  environment: { ...TEXT, short: 'e' },
  'tenant-id': { ...TEXT, short: 't' },
};

/** A token of Microsoft Entra ID for AKS, made in-process. */
export interface AksLogin {
  readonly kind: 'aks';
  /** What the entry says. The rest comes from the process's environment. */
  readonly settings: Settings;
  /** Those that a stored entry may repeat, but not change. */
  readonly fixed?: readonly Setting[];
}

export function settingsIn(env: Environment): Settings {
  return Object.fromEntries(
    Object.entries(VARIABLES).flatMap(([setting, names]) => {
      const value = names.map((name) => env[name]).find(Boolean);
      return value ? [[setting, value]] : [];
    }),
  );
}

export function methodOf({ login = 'workloadidentity' }: Settings): Method | undefined {
  return METHODS.find((method) => method === login);
}

/** Undefined unless the whole entry is understood, and asks for a token that only AKS accepts. */
export function aksLoginOf(plugin: PluginCommand): AksLogin | undefined {
  const known: readonly string[] = Object.values(VARIABLES).flat();
  const flags = flagsIn(plugin);
  if (!flags || Object.keys(plugin.env).some((name) => !known.includes(name))) return undefined;
  // An empty value clears a setting for the command, where here ours would take its place.
  if ([...Object.values(flags), ...Object.values(plugin.env)].includes('')) return undefined;
  const settings = { ...flags, ...settingsIn(plugin.env) };
  const isForAks = settings['server-id'] === AKS_SERVER_ID;
  return isForAks && methodOf(settings) ? { kind: 'aks', settings } : undefined;
}

/** With each command's defaults. The OIDC plugin that is also called kubelogin has no `--server-id`. */
function flagsIn({ command, args }: PluginCommand): Settings | undefined {
  if (command === 'argocd-k8s-auth')
    return flagsOf(args, 'azure') && { 'server-id': AKS_SERVER_ID };
  const flags = command === 'kubelogin' ? flagsOf(args, 'get-token', FLAGS) : undefined;
  return flags && { login: 'devicecode', ...flags };
}
