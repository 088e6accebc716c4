// An EKS token is a signed request to STS, which the cluster sends on to learn who signed it.

import { SignatureV4 } from '@smithy/signature-v4';
import { MINUTE } from '../../../../util/time.js';
import type { Identity, IdentityRequest } from '../../provider.js';
import { awsSession } from './aws-session.js';
import type { EksLogin } from './login.js';

/** STS honours the signature for 15 minutes, whatever the request says. The rest is for skew. */
const LIFETIME = 10 * MINUTE;
/** Ignored by STS, but older authenticators refuse more. */
const STATED_SECONDS = 60;

export async function signIn(
  login: EksLogin,
  { clock, afterRefusal }: IdentityRequest,
): Promise<Identity> {
  const { sts, region, keys } = await awsSession(login, clock, afterRefusal);
  const { endpointProvider, useFipsEndpoint, sha256 } = sts.config;
  // The cluster accepts only the public names of STS, so AWS_ENDPOINT_URL has no say here.
  const { url } = endpointProvider({ Region: region, UseFIPS: await useFipsEndpoint() });
  const now = clock.now();
  const signer = new SignatureV4({ service: 'sts', region, credentials: keys, sha256 });
  const { query = {} } = await signer.presign(
    {
      method: 'GET',
      protocol: url.protocol,
      hostname: url.hostname,
      path: '/',
      query: { Action: 'GetCallerIdentity', Version: '2011-06-15' },
      headers: { host: url.host, 'x-k8s-aws-id': login.cluster },
    },
    { expiresIn: STATED_SECONDS, signingDate: new Date(now) },
  );
  const parameters = Object.entries(query).map(
    ([name, value]) => `${name}=${encodeURIComponent(String(value))}`,
  );
  const request = Buffer.from(`${url.origin}/?${parameters.join('&')}`);
  return {
    authorization: `Bearer k8s-aws-v1.${request.toString('base64url')}`,
    expiresAt: Math.min(now + LIFETIME, keys.expiration?.getTime() ?? Infinity),
  };
}
