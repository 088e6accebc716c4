// Who an AKS login signs in as: what its entry says, and for the rest what the process was given.

import { KubeError } from '../../../errors.js';
import type { Environment } from '../../provider.js';
import {
  type AksLogin,
  methodOf,
  type Setting,
  type Settings,
  settingsIn,
  VARIABLES,
} from './login.js';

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
export function accountOf({ settings, fixed = [] }: AksLogin, env: Environment): Account {
  const own = settingsIn(env);
  const all = { ...own, ...settings };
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
