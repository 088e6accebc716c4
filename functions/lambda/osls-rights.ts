// The AWS rights that follow from a configuration. serverless.yml has those that all of them need.

import { providerRoles } from '../../lib/clusters/providers.js';
import { type ClusterSource, OWN_IDENTITY } from '../../lib/clusters/settings.js';
import { listKubeconfigSource } from '../../lib/clusters/sources/kubeconfig.js';
import type { Config } from '../../lib/config/config.js';
import type { Issuer } from '../../lib/certificates/issuer.js';
import { KubeError } from '../../lib/kube/errors.js';
import { UsageError } from '../../lib/util/errors.js';

export interface Statement {
  readonly Effect: 'Allow';
  readonly Action: readonly string[];
  readonly Resource: readonly (string | { readonly 'Fn::Sub': string })[];
}

export async function statementsFor(
  {
    clusters = [],
    hub,
    issuers,
  }: Pick<Config, 'clusters' | 'hub'> & { readonly issuers: readonly Issuer[] },
  secretsPrefix: string,
): Promise<Statement[]> {
  const stores = clusters.filter((source) => source.type === 'awsSecretsManager');
  const outside = stores.find(({ prefix }) => !prefix.startsWith(secretsPrefix));
  if (outside) {
    throw new UsageError(
      `the functions may read only secrets under ${secretsPrefix}; add --param secretsPrefix=${outside.prefix}`,
    );
  }
  const roles = (await Promise.all(clusters.map(rolesOf))).flat();
  if (hub?.type === 'kubeconfig') roles.push(...(await rolesIn(hub.path, hub.context ?? [])));
  if (hub?.type === 'eks' && hub.roleArn) roles.push(hub.roleArn);
  const vague = roles.find((role) => role !== '*' && !role.startsWith('arn:'));
  if (vague !== undefined) {
    throw new UsageError(`IAM cannot name the role "${vague}"; start it with arn:aws:iam::`);
  }

  return [
    grant(['sts:AssumeRole'], [...new Set(roles)].sort()),
    // With a role, it is the role that asks.
    grant(
      ['eks:DescribeCluster'],
      hub?.type === 'eks' && !hub.roleArn ? [own('eks', hub.region, `cluster/${hub.name}`)] : [],
    ),
    // IAM cannot narrow this to a resource. Each value is still checked against the prefix.
    grant(['secretsmanager:ListSecrets'], stores.length > 0 ? ['*'] : []),
    grant(
      ['secretsmanager:GetSecretValue'],
      stores.flatMap(({ region, prefix }) =>
        region ? own('secretsmanager', region, `secret:${prefix}*`) : [],
      ),
    ),
    grant(
      ['secretsmanager:PutSecretValue', 'secretsmanager:UpdateSecretVersionStage'],
      stores.flatMap(({ region, prefix, renew }) =>
        renew ? own('secretsmanager', region, `secret:${prefix}*`) : [],
      ),
    ),
    grant(['kms:GetPublicKey', 'kms:Sign'], keysOf(issuers)),
  ].filter(({ Resource }) => Resource.length > 0);
}

/** A secret's ARN ends with six characters of AWS's choosing. */
export function statementsForTokens(prefix: string, names: readonly string[]): Statement[] {
  const arns = names.map((name) =>
    own('secretsmanager', undefined, `secret:${prefix}${name}-??????`),
  );
  return arns.length > 0 ? [grant(['secretsmanager:GetSecretValue'], arns)] : [];
}

function keysOf(issuers: readonly Issuer[]): Statement['Resource'] {
  const keys = new Set(issuers.flatMap(({ kmsKeyId }) => kmsKeyId ?? []));
  return [...keys].sort().map((key) => {
    if (key.includes('alias/'))
      throw new UsageError(`IAM cannot name a key by "${key}"; give issuer.awsKms the key's ARN`);
    return key.startsWith('arn:') ? key : own('kms', undefined, `key/${key}`);
  });
}

function grant(Action: Statement['Action'], Resource: Statement['Resource']): Statement {
  return { Effect: 'Allow', Action, Resource };
}

/** An ARN in the stack's own account. */
function own(service: string, region = '${AWS::Region}', path: string): { 'Fn::Sub': string } {
  const literal = path.replaceAll('${', '${!');
  return { 'Fn::Sub': `arn:\${AWS::Partition}:${service}:${region}:\${AWS::AccountId}:${literal}` };
}

async function rolesOf(source: ClusterSource): Promise<string[]> {
  if (source.type === 'kubeconfig') return rolesIn(source.path, source.contexts);
  if ('providers' in source && source.providers) return providerRoles(source.providers);
  if (!('allow' in source)) return [];
  return source.allow.eksRoles.filter((role) => role !== OWN_IDENTITY);
}

async function rolesIn(path: string, contexts: string | readonly string[]): Promise<string[]> {
  const source = { type: 'kubeconfig', path, contexts: [contexts].flat(), labels: {} } as const;
  return (await listKubeconfigSource(source)).flatMap(({ credentials }) =>
    credentials instanceof KubeError || credentials.login.kind !== 'eks'
      ? []
      : (credentials.login.roleArn ?? []),
  );
}
