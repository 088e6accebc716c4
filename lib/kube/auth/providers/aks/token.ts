import {
  ClientAssertionCredential,
  ClientSecretCredential,
  ManagedIdentityCredential,
  type TokenCredential,
} from '@azure/identity';
import { KubeError } from '../../../errors.js';
import { readContent } from '../../files.js';
import { bearer, type Identity } from '../../provider.js';
import { askForToken, TokenAgent } from '../token-service.js';
import { type Account, AKS_SERVER_ID } from './login.js';

const PIPELINE = {
  // Never dialled, since the agent comes first. Given none, the library would parse HTTPS_PROXY
  // itself, and throw at a value that Go takes.
  proxyOptions: { host: 'http://127.0.0.1', port: 1 },
  // Its pauses would outlast our deadline, and keep the process alive.
  retryOptions: { maxRetries: 0 },
};

export function signIn(account: Account): Promise<Identity> {
  return askForToken(`get an Azure token for AKS by ${account.method}`, async (agent) => {
    const credential = await credentialOf(account, agent);
    const given = await credential.getToken(`${AKS_SERVER_ID}/.default`);
    return { authorization: bearer(given?.token ?? ''), expiresAt: given?.expiresOnTimestamp };
  });
}

/** Never `DefaultAzureCredential`, which tries one identity after another. */
async function credentialOf(account: Account, agent: TokenAgent): Promise<TokenCredential> {
  if (account.method === 'msi') {
    // The library keeps the first agent for all later requests, so it must outlive this attempt.
    const { clientId } = account;
    return new ManagedIdentityCredential({ ...PIPELINE, agent: new TokenAgent(), clientId });
  }
  const { tenantId, clientId, authorityHost } = account;
  // Discovery would ask the public cloud whether to believe the authority that we were given.
  const options = { ...PIPELINE, agent, authorityHost, disableInstanceDiscovery: true };
  if (account.method === 'spn')
    return new ClientSecretCredential(tenantId, clientId, account.secret, options);

  const assertion = await readContent({ file: account.tokenFile }, 'token file').catch(() => '');
  if (!assertion.trim())
    throw new KubeError('BadCredentials', 'AZURE_FEDERATED_TOKEN_FILE names no readable token');
  const getAssertion = (): Promise<string> => Promise.resolve(assertion.trim());
  return new ClientAssertionCredential(tenantId, clientId, getAssertion, options);
}
