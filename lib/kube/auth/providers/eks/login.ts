import { parseArgs, type ParseArgsConfig } from 'node:util';
import type { PluginCommand } from '../../provider.js';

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
 * Recognises the two commands that make EKS tokens, since Lambda has neither of them.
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

function requestOf(command: string, args: readonly string[]): Request | undefined {
  const text = { type: 'string' } as const;
  if (command === 'aws') {
    const options = { 'cluster-name': text, 'role-arn': text, region: text, output: text };
    const flags = flagsOf(args, 'eks get-token', options);
    if (!flags || (flags.output ?? 'json') !== 'json') return undefined;
    return { cluster: flags['cluster-name'], region: flags.region, roleArn: flags['role-arn'] };
  }
  if (command === 'aws-iam-authenticator') {
    const flags = flagsOf(args, 'token', {
      'cluster-id': { ...text, short: 'i' },
      role: { ...text, short: 'r' },
      region: text,
    });
    return flags && { cluster: flags['cluster-id'], region: flags.region, roleArn: flags.role };
  }
  return undefined;
}

function flagsOf(
  args: readonly string[],
  subcommand: string,
  options: ParseArgsConfig['options'],
): Partial<Record<string, string>> | undefined {
  // To Go, -i=prod is the value "prod". To parseArgs it is "=prod".
  if (args.some((arg) => /^-\w=/.test(arg))) return undefined;
  try {
    const { values, positionals } = parseArgs({ args: [...args], options, allowPositionals: true });
    if (positionals.join(' ') !== subcommand) return undefined;
    return Object.fromEntries(Object.entries(values).map(([flag, value]) => [flag, String(value)]));
  } catch {
    return undefined;
  }
}
