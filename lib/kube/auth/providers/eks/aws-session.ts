// The AWS identity behind EKS tokens: the process's own, or a role that it assumes.

import { AssumeRoleCommand, STSClient } from '@aws-sdk/client-sts';
import { memoize } from '../../../../util/memo.js';
import { awsAgents } from '../../../../util/proxy/agent.js';
import { type Clock, MINUTE, roughly, SECOND } from '../../../../util/time.js';
import { awsCause } from '../../../aws-failure.js';
import { KubeError } from '../../../errors.js';
import { sanitised } from '../../../redact.js';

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
const held = new Map<string, { readonly keys: AwsKeys; readonly since: number }>();
/** By region too, so that one region's failure is not another's. */
const underWay = new Map<string, Promise<AwsKeys>>();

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

  const session = held.get(roleArn);
  if (session) {
    const expiring = clock.now() > (session.keys.expiration?.getTime() ?? 0) - RENEW_BEFORE;
    const suspect = afterRefusal && clock.now() - session.since > MIN_SESSION_AGE;
    if (!expiring && !suspect) return { sts, region, keys: session.keys };
  }
  const id = `${region} ${roleArn}`;
  const assuming =
    underWay.get(id) ?? assume(sts, roleArn, clock).finally(() => underWay.delete(id));
  underWay.set(id, assuming);
  return { sts, region, keys: await assuming };
}

async function assume(sts: STSClient, RoleArn: string, clock: Clock): Promise<AwsKeys> {
  const attempt = `assume the role ${RoleArn}`;
  const { Credentials: given } = await askAws(attempt, (abortSignal) =>
    sts.send(new AssumeRoleCommand({ RoleArn, RoleSessionName: 'certrotor' }), { abortSignal }),
  );
  if (!given?.AccessKeyId || !given.SecretAccessKey) {
    throw new KubeError('BadCredentials', sanitised(`cannot ${attempt}: STS sent no credentials`));
  }
  const keys = {
    accessKeyId: given.AccessKeyId,
    secretAccessKey: given.SecretAccessKey,
    sessionToken: given.SessionToken,
    expiration: given.Expiration,
  };
  held.set(RoleArn, { keys, since: clock.now() });
  return keys;
}

/** Ends by the deadline even where the SDK takes no signal, as in its search for credentials. */
export async function askAws<T>(
  attempt: string,
  call: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const end = new AbortController();
  const timer = setTimeout(() => end.abort(), DEADLINE);
  try {
    return await new Promise<T>((resolve, reject) => {
      end.signal.addEventListener('abort', reject);
      call(end.signal).then(resolve, reject);
    });
  } catch (error) {
    const cause = end.signal.aborted ? `no answer within ${roughly(DEADLINE)}` : awsCause(error);
    throw new KubeError('BadCredentials', sanitised(`cannot ${attempt}: ${cause}`));
  } finally {
    clearTimeout(timer);
  }
}
