import type * as Sdk from '@aws-sdk/client-secrets-manager';
import { awsCause } from '../../kube/aws-failure.js';
import { KubeError } from '../../kube/errors.js';
import { endsWithin } from '../../util/async.js';
import { decodeText } from '../../util/text.js';
import { roughly } from '../../util/time.js';
import { badEntry, storedCredentials } from '../allow.js';
import { asFailure, type Listing, orFailure } from '../cluster.js';
import type { AwsSecretsManagerSource } from '../settings.js';
import { fetchChanged, type SourceContext, type SourceProvider, type Versioned } from './source.js';

const PAGE_SIZE = 100;

export const awsSecretsManager: SourceProvider<AwsSecretsManagerSource> = {
  name: ({ type, prefix }) => `${type}:${prefix}`,
  list: listClusters,
  whyEmpty: ({ prefix }) => `no secret in Secrets Manager has a name that starts with ${prefix}`,
  hubRights: () => [],
};

interface Session {
  readonly sdk: typeof Sdk;
  readonly source: AwsSecretsManagerSource;
  readonly client: Sdk.SecretsManagerClient;
  readonly timeout: number;
}

/** One cluster for each secret, named by what follows the prefix, with its tags as labels. */
async function listClusters(
  source: AwsSecretsManagerSource,
  { requestTimeout: timeout }: SourceContext,
): Promise<Listing[]> {
  // It is slow to load, so only a configuration with this source pays for it.
  const sdk = await import('@aws-sdk/client-secrets-manager');
  const { awsAgents } = await import('../../util/proxy/agent.js');
  const client = new sdk.SecretsManagerClient({
    region: source.region,
    requestHandler: awsAgents(),
  });
  const session = { sdk, source, client, timeout };
  try {
    const secrets = await listSecrets(session);
    return await fetchChanged(
      source,
      secrets.map((secret) => entryOf(secret, session)),
    );
  } finally {
    client.destroy();
  }
}

async function listSecrets({
  sdk,
  source,
  client,
  timeout,
}: Session): Promise<Sdk.SecretListEntry[]> {
  // By name, since a secret that changes meanwhile can be on two pages.
  const found = new Map<string, Sdk.SecretListEntry>();
  const tokens = new Set<string | undefined>();
  let token: string | undefined;
  do {
    if (tokens.has(token)) throw new KubeError('BadResponse', 'ListSecrets repeats a page');
    tokens.add(token);
    const command = new sdk.ListSecretsCommand({
      Filters: [{ Key: 'name', Values: [source.prefix] }],
      MaxResults: PAGE_SIZE,
      NextToken: token,
    });
    const page = await call('ListSecrets', timeout, (options) => client.send(command, options));
    for (const secret of page.SecretList ?? []) {
      if (secret.Name?.startsWith(source.prefix) && !secret.DeletedDate)
        found.set(secret.Name, secret);
    }
    token = page.NextToken;
  } while (token);
  return [...found].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, secret]) => secret);
}

function entryOf(secret: Sdk.SecretListEntry, { source, client, timeout }: Session): Versioned {
  const { Name: name = '', ARN: arn = name, Tags = [], SecretVersionsToStages: stages } = secret;
  const where = `the AWS secret ${name}`;
  const tags = Object.fromEntries(Tags.map(({ Key = '', Value = '' }) => [Key, Value]));

  async function credentials(): Promise<Listing['credentials']> {
    const value = await currentValue(client, arn, timeout).catch(asFailure);
    if (value instanceof KubeError) {
      if (value.code !== 'Rejected') throw value;
      return badEntry(where, `cannot be read: ${value.message}`);
    }
    const text = decodeText(value.SecretBinary ?? Buffer.from(value.SecretString ?? ''));
    return orFailure(() => storedCredentials(text, where, source.allow));
  }

  return {
    version: stages && JSON.stringify([arn, stages, tags]),
    fetch: async () => ({
      name: name.slice(source.prefix.length).replace(/^\//, '') || name,
      labels: { ...tags, ...source.labels },
      source: where,
      store: { kind: 'awsSecretsManager', arn, region: source.region },
      credentials: await credentials(),
    }),
  };
}

export async function currentValue(
  client: Sdk.SecretsManagerClient,
  SecretId: string,
  timeout: number,
): Promise<Sdk.GetSecretValueResponse> {
  const { GetSecretValueCommand } = await import('@aws-sdk/client-secrets-manager');
  const command = new GetSecretValueCommand({ SecretId, VersionStage: 'AWSCURRENT' });
  return call('GetSecretValue', timeout, (options) => client.send(command, options));
}

/** Any other failure would befall the next secret too. */
const ABOUT_ONE_SECRET =
  /^(AccessDenied|(De|En)cryption|Invalid(Parameter|Request)|LimitExceeded|Resource|Validation)/;

/** The SDK's own signal does not cover its search for credentials, so the deadline is ours. */
export async function call<T>(
  action: string,
  timeout: number,
  send: (options: { abortSignal: AbortSignal }) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const reply = send({ abortSignal: controller.signal });
  const settled = Promise.allSettled([reply]);
  if (!(await endsWithin(settled, timeout))) {
    controller.abort();
    throw new KubeError('Timeout', `${action} got no answer within ${roughly(timeout)}`);
  }
  return reply.catch((error: unknown) => {
    const name = error instanceof Error ? error.name : 'Error';
    throw new KubeError(
      ABOUT_ONE_SECRET.test(name) ? 'Rejected' : 'ConnectionFailed',
      `${action} failed: ${awsCause(error)}`,
    );
  });
}
