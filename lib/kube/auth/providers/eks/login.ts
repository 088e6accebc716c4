// Recognises the two commands that make EKS tokens, since Lambda has neither of them.

import { parseArgs, type ParseArgsConfig } from 'node:util';
import type { EksLogin, ExecPlugin } from '../../credentials.js';
import { eksRegionOf } from './index.js';

type Request = Partial<Omit<EksLogin, 'kind'>>;

/**
 * Undefined unless the whole entry is understood. A profile, a key in `env`, an unknown flag or a
 * path to a wrapper could each mean another identity, so such an entry stays a plugin.
 */
export function eksLoginOf(
  { command, args, env }: ExecPlugin,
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
