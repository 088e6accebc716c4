import { expect, test } from 'vitest';
import { allowedCredentials } from '../../../lib/clusters/allow.js';
import { accountOf } from '../../../lib/kube/auth/providers/aks/login.js';
import { loginOfPlugin } from '../../../lib/kube/auth/providers/index.js';

// Only ever parsed.
const server = 'https://a.example.com';
const KUBELOGIN = 'kubelogin get-token --server-id 6dae42f8-4368-4678-94ff-3960e28e3630';
const POD = { AZURE_CLIENT_ID: 'ours', AZURE_TENANT_ID: 'home', AZURE_FEDERATED_TOKEN_FILE: '/t' };

function loginOf(line: string, env = {}) {
  const [command = '', ...args] = line.split(' ');
  return loginOfPlugin({ kind: 'exec', apiVersion: 'v1', command, args, env }, server);
}

test.each([
  ['gke-gcloud-auth-plugin --account other@example.com', {}],
  ['gke-gcloud-auth-plugin --impersonate_service_account=a', {}],
  ['gke-gcloud-auth-plugin --use_application_default_credentials=false', {}],
  ['gke-gcloud-auth-plugin', { GOOGLE_APPLICATION_CREDENTIALS: '/other.json' }],
  ['/opt/wrapper/gke-gcloud-auth-plugin', {}],
  ['argocd-k8s-auth gcp more', {}],
  [KUBELOGIN, {}],
  [`${KUBELOGIN} --login devicecode`, {}],
  [`${KUBELOGIN} --login azurecli`, {}],
  [`${KUBELOGIN} --login spn --client-certificate /a.pfx`, {}],
  [`${KUBELOGIN} --login msi --identity-resource-id other`, {}],
  [`${KUBELOGIN} --login msi --client-id=`, {}],
  [`${KUBELOGIN} --login msi`, { AAD_LOGIN_METHOD: 'ropc' }],
  ['kubelogin get-token --login msi --server-id https://management.azure.com', {}],
  ['kubelogin get-token --oidc-issuer-url=https://a.example.com --oidc-client-id=a', {}],
  ['argocd-k8s-auth azure', { AAD_SERVER_APPLICATION_ID: 'https://vault.azure.net' }],
  ['argocd-k8s-auth azure', { HTTPS_PROXY: 'other.test' }],
])('%s with %o stays a plugin', (line, env) => {
  expect(loginOf(line, env).kind).toBe('exec');
});

/** A word such as `A=b` is a variable of the entry. */
function account(flags: string, env: object = POD, allowed?: string[]) {
  const words = flags.split(' ');
  const own = loginOf(
    `${KUBELOGIN} -l ${words.filter((word) => !word.includes('=')).join(' ')}`,
    Object.fromEntries(words.filter((word) => word.includes('=')).map((word) => word.split('='))),
  );
  const allow = {
    ...{ commands: [], files: [], eksRoles: [], gkeServers: [], servers: [] },
    ...{ insecureSkipTlsVerify: false, hub: false },
    aksServers: ['a.example.com'],
    env: allowed ?? [],
  };
  const login = allowed
    ? allowedCredentials({ server, login: own }, 'the Secret', allow).login
    : own;
  if (login.kind !== 'aks') throw new Error('not an AKS login');
  return accountOf(login, { ...env });
}

test("the process's environment overrides a flag, so that its secret goes with its client", () => {
  const env = { AAD_SERVICE_PRINCIPAL_CLIENT_ID: 'mine', AAD_SERVICE_PRINCIPAL_CLIENT_SECRET: 's' };
  for (const allowed of [undefined, ['AZURE_TENANT_ID']])
    expect(account('spn --client-id aks -t home', env, allowed)).toMatchObject({
      clientId: 'mine',
      tenantId: 'home',
      secret: 's',
    });
  expect(account('workloadidentity --client-id app').clientId).toBe('ours');
});

test("an entry's variables come before the process's", () => {
  expect(account('workloadidentity AZURE_CLIENT_ID=app -e AzureChinaCloud')).toEqual({
    method: 'workloadidentity',
    authorityHost: 'https://login.chinacloudapi.cn',
    clientId: 'app',
    tenantId: 'home',
    tokenFile: '/t',
  });
});

test.each([
  ['spn', 'sets AZURE_CLIENT_SECRET'],
  ['workloadidentity -e Mars', 'environment is unknown'],
  ['workloadidentity AZURE_TENANT_ID=../other', 'AZURE_TENANT_ID is not'],
  ['workloadidentity --authority-host http://a.example.com', 'not an https:// URL'],
])('--login %s fails with "%s"', (flags, cause) => {
  expect(() => account(flags)).toThrow(cause);
});

test.each([
  ['workloadidentity --authority-host https://other.test', 'AZURE_AUTHORITY_HOST'],
  ['workloadidentity -e AzureChinaCloud', 'AZURE_AUTHORITY_HOST'],
  ['spn --client-secret s --authority-host https://other.test', 'AZURE_AUTHORITY_HOST'],
  ['workloadidentity AZURE_FEDERATED_TOKEN_FILE=/other', 'AZURE_FEDERATED_TOKEN_FILE'],
])('a stored entry may never say --login %s', (flags, name) => {
  expect(() => account(flags, POD, [name])).toThrow(
    `another ${name} than certrotor's own. A stored`,
  );
});

test.each([
  ['workloadidentity AZURE_CLIENT_ID=admin', 'AZURE_CLIENT_ID', POD],
  ['workloadidentity AZURE_CLIENT_ID=admin --client-secret decoy', 'AZURE_CLIENT_ID', POD],
  ['msi --client-id kubelet', 'AZURE_CLIENT_ID', {}],
  ['workloadidentity AZURE_TENANT_ID=other', 'AZURE_TENANT_ID', POD],
])('a stored entry needs allow.env to say --login %s', (flags, name, env) => {
  expect(() => account(flags, env, [])).toThrow(`add ${name} to its source's allow.env`);
  expect(account(flags, env, [name])).toEqual(account(flags, env));
});

test('a stored entry may repeat our settings, or bring an identity of its own', () => {
  const same = '--client-id ours -t home --authority-host https://login.microsoftonline.com/';
  expect(account(`workloadidentity ${same}`, POD, []).clientId).toBe('ours');
  expect(account('spn --client-id app -t other --client-secret s', POD, []).clientId).toBe('app');
});
