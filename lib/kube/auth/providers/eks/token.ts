// An EKS token is a signed request to STS, which the cluster sends on to learn who signed it.

import { AssumeRoleCommand, STSClient } from '@aws-sdk/client-sts';
import { SignatureV4 } from '@smithy/signature-v4';
import { orAbort } from '../../../../util/async.js';
import { createCache, memoize } from '../../../../util/memo.js';
import { awsAgents } from '../../../../util/proxy/agent.js';
import { type Clock, MINUTE, roughly, SECOND } from '../../../../util/time.js';
import { awsCause } from '../../../aws-failure.js';
import { KubeError } from '../../../errors.js';
import { sanitised } from '../../../redact.js';
import type { Identity, IdentityRequest } from '../../provider.js';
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

// The AWS identity behind EKS tokens: the process's own, or a role that it assumes.

const DEADLINE = 15 * SECOND;
const RENEW_BEFORE = 5 * MINUTE;
/** A cluster that lacks its access entry refuses every token. That must not cost a session each time. */
const MIN_SESSION_AGE = MINUTE;
const MAX_REGIONS = 64;
const REGION = /^[a-z]+(-[a-z]+)+-\d+$/;

export type AwsKeys = Awaited<ReturnType<STSClient['config']['credentials']>>;

export interface AwsSession {
  readonly sts: STSClient;
  readonly region: string;
  readonly keys: AwsKeys;
}

/** The empty string stands for the process's own region. */
const stsIn = memoize(
  MAX_REGIONS,
  (region) => new STSClient({ ...(region && { region }), requestHandler: awsAgents() }),
);
/** By region and role, so that one region's failure is not another's. */
const sessionOf = memoize(Infinity, () =>
  createCache<AwsKeys>({ expiresAt: (keys) => (keys.expiration?.getTime() ?? 0) - RENEW_BEFORE }),
);

/** A role that cannot be assumed is an error: the process's own identity never stands in. */
export async function awsSession(
  { region: given = '', roleArn }: { readonly region?: string; readonly roleArn?: string },
  clock: Clock,
  afterRefusal = false,
): Promise<AwsSession> {
  // It becomes part of a host name.
  if (given && !REGION.test(given)) {
    throw new KubeError('BadCredentials', 'the EKS region is not a name such as eu-west-1');
  }
  const sts = stsIn(given);
  const region = await sts.config.region().catch(() => {
    throw new KubeError('BadCredentials', 'EKS needs a region; name one, or set AWS_REGION');
  });
  if (roleArn === undefined) {
    const keys = await askAws('find AWS credentials', () => sts.config.credentials());
    return { sts, region, keys };
  }

  const maxAge = afterRefusal ? MIN_SESSION_AGE : Infinity;
  const keys = await sessionOf(`${region} ${roleArn}`)(() => assume(sts, roleArn), clock, maxAge);
  return { sts, region, keys };
}

async function assume(sts: STSClient, RoleArn: string): Promise<AwsKeys> {
  const attempt = `assume the role ${RoleArn}`;
  const { Credentials: given } = await askAws(attempt, (abortSignal) =>
    sts.send(new AssumeRoleCommand({ RoleArn, RoleSessionName: 'certrotor' }), { abortSignal }),
  );
  if (!given?.AccessKeyId || !given.SecretAccessKey) {
    throw new KubeError('BadCredentials', sanitised(`cannot ${attempt}: STS sent no credentials`));
  }
  return {
    accessKeyId: given.AccessKeyId,
    secretAccessKey: given.SecretAccessKey,
    sessionToken: given.SessionToken,
    expiration: given.Expiration,
  };
}

/** Ends by the deadline even where the SDK takes no signal, as in its search for credentials. */
export async function askAws<T>(
  attempt: string,
  call: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const end = new AbortController();
  const timer = setTimeout(() => end.abort(), DEADLINE);
  try {
    return await orAbort(call(end.signal), end.signal);
  } catch (error) {
    const cause = end.signal.aborted ? `no answer within ${roughly(DEADLINE)}` : awsCause(error);
    throw new KubeError('BadCredentials', sanitised(`cannot ${attempt}: ${cause}`));
  } finally {
    clearTimeout(timer);
  }
}
