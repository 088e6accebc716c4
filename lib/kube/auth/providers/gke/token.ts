import type { Agent } from 'node:http';
import {
  type AuthClient,
  BaseExternalAccountClient,
  gaxios,
  gcpMetadata,
  GoogleAuth,
} from 'google-auth-library';
import { messageOf } from '../../../../util/errors.js';
import { MINUTE } from '../../../../util/time.js';
import { KubeError } from '../../../errors.js';
import { bearer, type Identity, type IdentityRequest } from '../../provider.js';
import { askForToken } from '../token-service.js';

/** Without the second, RBAC sees a number in place of the account's address. */
const SCOPES = ['cloud-platform', 'userinfo.email'].map(
  (scope) => `https://www.googleapis.com/auth/${scope}`,
);
const UNSTATED_LIFETIME = 5 * MINUTE;

export function signIn({ clock }: IdentityRequest): Promise<Identity> {
  return askForToken('get a Google token for GKE', async (agent) => {
    // The metadata server is asked through the library's one shared client.
    const { defaults } = gaxios.instance;
    gaxios.instance.defaults = { ...defaults, agent };
    // Or a metadata server that was once slow to start would be absent for good.
    gcpMetadata.resetIsAvailableCache();
    try {
      const client = await findCredentials(agent);
      const { token } = await client.getAccessToken();
      const expiresAt = client.credentials.expiry_date ?? clock.now() + UNSTATED_LIFETIME;
      return { authorization: bearer(token ?? ''), expiresAt };
    } finally {
      gaxios.instance.defaults = defaults;
    }
  });
}

async function findCredentials(agent: Agent): Promise<AuthClient> {
  // With a project, the library does not run gcloud to look for one. A token needs none.
  const auth = new GoogleAuth({ scopes: SCOPES, projectId: 'unused' });
  // `clientOptions` would not reach the client behind an impersonated account.
  /* eslint-disable @typescript-eslint/no-deprecated -- It warns of files from strangers. This one is the process's own. */
  const fromJson = auth.fromJSON.bind(auth);
  auth.fromJSON = (json, options) => {
    const client = fromJson(json, { ...options, transporterOptions: { agent } });
    // The exchange of a federated token takes none of the client's options.
    if (client instanceof BaseExternalAccountClient)
      client['stsCredential']['transporter'].defaults.agent = agent;
    return client;
  };
  /* eslint-enable @typescript-eslint/no-deprecated */
  try {
    return await auth.getClient();
  } catch (error) {
    throw new KubeError(
      'BadCredentials',
      messageOf(error).startsWith('Could not load the default credentials')
        ? 'this process has no Google identity; use Workload Identity, or set GOOGLE_APPLICATION_CREDENTIALS'
        : "the file in GOOGLE_APPLICATION_CREDENTIALS, or else gcloud's, is missing or holds no Google credentials",
    );
  }
}
