// Imported only when a configuration has this source, since the AWS SDK is slow to load.

import {
  GetSecretValueCommand,
  ListSecretsCommand,
  type SecretListEntry,
  SecretsManagerClient,
} from '@aws-sdk/client-secrets-manager';
import { KubeError } from '../../kube/errors.js';
import { decodeText } from '../../util/text.js';
import { badEntry, storedCredentials } from '../allow.js';
import { call } from '../aws-call.js';
import { asFailure, type Listing, orFailure } from '../cluster.js';
import type { AwsSecretsManagerSource } from '../settings.js';
import { fetchChanged, type Versioned } from './versioned.js';

const PAGE_SIZE = 100;

interface Session {
  readonly source: AwsSecretsManagerSource;
  readonly client: SecretsManagerClient;
  readonly timeout: number;
}

/** One cluster for each secret, named by what follows the prefix, with its tags as labels. */
export async function listSecretsManagerSource(
  source: AwsSecretsManagerSource,
  timeout: number,
): Promise<Listing[]> {
  const session = { source, timeout, client: new SecretsManagerClient({ region: source.region }) };
  try {
    const secrets = await listSecrets(session);
    return await fetchChanged(
      source,
      secrets.map((secret) => entryOf(secret, session)),
    );
  } finally {
    session.client.destroy();
  }
}

async function listSecrets({ source, client, timeout }: Session): Promise<SecretListEntry[]> {
  // By name, since a secret that changes meanwhile can be on two pages.
  const found = new Map<string, SecretListEntry>();
  const tokens = new Set<string | undefined>();
  let token: string | undefined;
  do {
    if (tokens.has(token)) throw new KubeError('BadResponse', 'ListSecrets repeats a page');
    tokens.add(token);
    const command = new ListSecretsCommand({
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

function entryOf(secret: SecretListEntry, { source, client, timeout }: Session): Versioned {
  const { Name: name = '', ARN: arn = name, Tags = [], SecretVersionsToStages: stages } = secret;
  const where = `the AWS secret ${name}`;
  const tags = Object.fromEntries(Tags.map(({ Key = '', Value = '' }) => [Key, Value]));

  async function credentials(): Promise<Listing['credentials']> {
    const command = new GetSecretValueCommand({ SecretId: arn, VersionStage: 'AWSCURRENT' });
    const value = await call('GetSecretValue', timeout, (options) =>
      client.send(command, options),
    ).catch(asFailure);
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
