import type { PluginCommand } from '../../provider.js';
import { flagsOf, TEXT } from '../exec.js';

/** A token for EKS, made in-process. It spends the process's own AWS identity. */
export interface EksLogin {
  readonly kind: 'eks';
  /** The cluster's name in EKS, which is signed into the token. */
  readonly cluster: string;
  /** Whose STS is used. Omitted: the process's own region. */
  readonly region?: string;
  /** Omitted: the process's own identity, as it is. */
  readonly roleArn?: string;
}

type Request = Partial<Omit<EksLogin, 'kind'>>;

const EKS_HOST =
  /\.([a-z]+(?:-[a-z]+)+-\d+)\.(?:eks\.amazonaws\.com(?:\.cn)?|api\.aws|api\.amazonwebservices\.com\.cn)$/;

/** The region in the address of an EKS API server. Undefined for any other address. */
export function eksRegionOf(server: string): string | undefined {
  return URL.canParse(server) ? EKS_HOST.exec(new URL(server).hostname)?.[1] : undefined;
}

/**
 * Recognises the commands that make EKS tokens, since Lambda has none of them.
 * Undefined unless the whole entry is understood. A profile, a key in `env`, an unknown flag or a
 * path to a wrapper could each mean another identity, so such an entry stays a plugin.
 */
export function eksLoginOf(
  { command, args, env }: PluginCommand,
  server: string,
): EksLogin | undefined {
  const {
    AWS_REGION,
    AWS_DEFAULT_REGION,
    AWS_STS_REGIONAL_ENDPOINTS = 'regional',
    ...others
  } = env;
  if (AWS_STS_REGIONAL_ENDPOINTS !== 'regional' || Object.keys(others).length > 0) return undefined;
  const { cluster, region, roleArn } = requestOf(command, args) ?? {};
  if (!cluster || roleArn === '') return undefined;
  return {
    kind: 'eks',
    cluster,
    region: region || AWS_REGION || AWS_DEFAULT_REGION || eksRegionOf(server),
    roleArn,
  };
}

/** The usual entries are never run. The rarer ones are, wherever their command is installed. */
export function isUsualEntry({ command, args }: PluginCommand): boolean {
  if (command === 'aws') return !args.some((arg) => /^--(role|cluster-id)(=|$)/.test(arg));
  return command === 'aws-iam-authenticator';
}

function requestOf(command: string, args: readonly string[]): Request | undefined {
  if (command === 'aws') return awsRequestOf(args);
  if (command === 'argocd-k8s-auth') {
    const flags = flagsOf(args, 'aws', { 'cluster-name': TEXT, 'role-arn': TEXT });
    return flags && { cluster: flags['cluster-name'], roleArn: flags['role-arn'] };
  }
  if (command === 'aws-iam-authenticator') {
    const flags = flagsOf(args, 'token', {
      'cluster-id': { ...TEXT, short: 'i' },
      role: { ...TEXT, short: 'r' },
      region: TEXT,
    });
    return flags && { cluster: flags['cluster-id'], region: flags.region, roleArn: flags.role };
  }
  return undefined;
}

/** `update-kubeconfig` shortens `--role-arn` to `--role`, and names a cluster on Outposts by its ID. */
function awsRequestOf(args: readonly string[]): Request | undefined {
  const names = ['cluster-name', 'cluster-id', 'role-arn', 'region', 'output'];
  const flags = flagsOf(
    args.map((arg) => arg.replace(/^--role(?==|$)/, '--role-arn')),
    'eks get-token',
    Object.fromEntries(names.map((name) => [name, TEXT])),
  );
  if (!flags || (flags.output ?? 'json') !== 'json') return undefined;
  const { 'cluster-name': name, 'cluster-id': id, 'role-arn': roleArn, region } = flags;
  return name && id ? undefined : { cluster: name ?? id, region, roleArn };
}
