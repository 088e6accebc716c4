import { KubeError } from '../../../errors.js';
import type { Environment, PluginCommand } from '../../provider.js';
import { flagsOf, TEXT } from '../exec.js';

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

/** kubelogin itself reads no variable for the other two. */
const OVERRIDABLE = [
  'login',
  'authority-host',
  'tenant-id',
  'client-id',
  'client-secret',
  'federated-token-file',
] as const;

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
  /** Those that it gives as flags, which the process's environment overrides, as for kubelogin. */
  readonly overridable: readonly Setting[];
  /** Those that a stored entry may repeat, but not change. */
  readonly fixed?: readonly Setting[];
}

function settingsIn(env: Environment): Settings {
  return Object.fromEntries(
    Object.entries(VARIABLES).flatMap(([setting, names]) => {
      const value = names.map((name) => env[name]).find(Boolean);
      return value ? [[setting, value]] : [];
    }),
  );
}

function methodOf({ login = 'workloadidentity' }: Settings): Method | undefined {
  return METHODS.find((method) => method === login);
}

/** Undefined unless the whole entry is understood, and asks for a token that only AKS accepts. */
export function aksLoginOf(plugin: PluginCommand): AksLogin | undefined {
  const known: readonly string[] = Object.values(VARIABLES).flat();
  const flags = flagsIn(plugin);
  if (!flags || Object.keys(plugin.env).some((name) => !known.includes(name))) return undefined;
  // An empty value clears a setting for the command, where here ours would take its place.
  if ([...Object.values(flags), ...Object.values(plugin.env)].includes('')) return undefined;
  const variables = settingsIn(plugin.env);
  const settings = { ...flags, ...variables };
  // A pod's own AZURE_CLIENT_ID must not be paired with the secret of the entry's client.
  const overridable = hasOwnSecret(settings) ? [] : OVERRIDABLE.filter((each) => !variables[each]);
  const isForAks = settings['server-id'] === AKS_SERVER_ID;
  return isForAks && methodOf(settings) ? { kind: 'aks', settings, overridable } : undefined;
}

export function hasOwnSecret(settings: Settings): boolean {
  return settings.login === 'spn' && settings['client-secret'] !== undefined;
}

/** With each command's defaults. The OIDC plugin that is also called kubelogin has no `--server-id`. */
function flagsIn({ command, args }: PluginCommand): Settings | undefined {
  if (command === 'argocd-k8s-auth')
    return flagsOf(args, 'azure') && { 'server-id': AKS_SERVER_ID };
  const flags = command === 'kubelogin' ? flagsOf(args, 'get-token', FLAGS) : undefined;
  return flags && { login: 'devicecode', ...flags };
}

// Who an AKS login signs in as: what its entry says, and for the rest what the process was given.

const AUTHORITIES = new Map([
  ['azurepubliccloud', 'https://login.microsoftonline.com'],
  ['azurecloud', 'https://login.microsoftonline.com'],
  ['azureusgovernmentcloud', 'https://login.microsoftonline.us'],
  ['azureusgovernment', 'https://login.microsoftonline.us'],
  ['azurechinacloud', 'https://login.chinacloudapi.cn'],
]);

type Application = Readonly<Record<'authorityHost' | 'tenantId' | 'clientId', string>>;

export type Account =
  | (Application & { readonly method: 'workloadidentity'; readonly tokenFile: string })
  | (Application & { readonly method: 'spn'; readonly secret: string })
  | { readonly method: 'msi'; readonly clientId?: string };

/** Throws `BadCredentials`, with the names of settings but never their values. */
export function accountOf(login: AksLogin, env: Environment): Account {
  const { settings, overridable, fixed = [] } = login;
  const own = settingsIn(env);
  const all = { ...own, ...settings };
  for (const setting of overridable) if (own[setting]) all[setting] = own[setting];
  const changed = fixed.find((setting) => valueOf(all, setting) !== valueOf(own, setting));
  if (changed) throw refusal(changed);

  const need = (setting: Setting): string => {
    const value = valueOf(all, setting);
    if (value) return value;
    throw failure(`neither the entry nor certrotor's environment sets ${VARIABLES[setting][0]}`);
  };
  const method = methodOf(all);
  if (!method) throw failure('AAD_LOGIN_METHOD is not workloadidentity, spn or msi');
  // In a pod with a workload identity the library takes that for msi too, but without our agent.
  const isFederated = own['federated-token-file'] && own['tenant-id'] && all['client-id'];
  if (method === 'msi' && !isFederated) return { method, clientId: all['client-id'] };

  const application = {
    authorityHost: need('authority-host'),
    clientId: need('client-id'),
    tenantId: need('tenant-id'),
  };
  if (!application.authorityHost.startsWith('https://'))
    throw failure('AZURE_AUTHORITY_HOST is not an https:// URL');
  if (!/^[a-z\d][a-z\d.-]*$/i.test(application.tenantId))
    throw failure("AZURE_TENANT_ID is not a tenant's ID or domain");
  return method === 'spn'
    ? { ...application, method, secret: need('client-secret') }
    : { ...application, method: 'workloadidentity', tokenFile: need('federated-token-file') };
}

function valueOf(settings: Settings, setting: Setting): string | undefined {
  if (setting !== 'authority-host') return settings[setting];
  const { environment = 'AzurePublicCloud' } = settings;
  const authority = settings[setting] ?? AUTHORITIES.get(environment.toLowerCase());
  if (authority) return authority.replace(/\/$/, '');
  throw failure('the Azure environment is unknown; set AZURE_AUTHORITY_HOST');
}

function refusal(setting: Setting): KubeError {
  const [name] = VARIABLES[setting];
  const remedy = setting.endsWith('-id')
    ? `If you trust all who can write it, add ${name} to its source's allow.env`
    : 'A stored entry never may';
  return failure(`its entry chooses another ${name} than certrotor's own. ${remedy}`);
}

function failure(cause: string): KubeError {
  return new KubeError('BadCredentials', `cannot get an Azure token for AKS: ${cause}`);
}
