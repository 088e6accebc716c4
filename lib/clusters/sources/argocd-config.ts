// The `config` of an Argo CD cluster Secret, and the kubeconfig entries that mean the same.

import { parseArgs } from 'node:util';
import { z } from 'zod';
import { badEntry, readFields } from '../allow.js';

/** Go reads a struct's keys in any letter case. The last one wins, unless it is null. */
function struct<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const spellings = new Map(Object.keys(shape).map((key) => [key.toLowerCase(), key]));
  return z.preprocess((value) => {
    if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
    const fields = Object.entries(value).filter(([, field]) => field !== null);
    return Object.fromEntries(
      fields.map(([key, field]) => [spellings.get(key.toLowerCase()) ?? key, field]),
    );
  }, z.object(shape));
}

const text = z.string().optional();
const configSchema = struct({
  bearerToken: text,
  username: text,
  password: text,
  proxyUrl: text,
  tlsClientConfig: struct({
    insecure: z.boolean().optional(),
    serverName: text,
    caData: text,
    certData: text,
    keyData: text,
  }).optional(),
  awsAuthConfig: struct({
    clusterName: z.string().min(1),
    roleARN: text,
    profile: text,
  }).optional(),
  execProviderConfig: struct({
    apiVersion: text,
    command: z.string().min(1),
    args: z.array(z.string()).optional(),
    env: z.record(z.string(), z.string()).optional(),
    installHint: text,
    provideClusterInfo: z.boolean().optional(),
    config: z.unknown().optional(),
  }).optional(),
});
const secretSchema = z.object({ config: configSchema.nullable() });
export type ArgoConfig = z.infer<typeof configSchema>;

export function parseArgoConfig(json: string, where: string): ArgoConfig {
  let config: unknown;
  try {
    config = JSON.parse(json.trim() || '{}');
  } catch {
    // The parser's message would quote the text.
    throw badEntry(where, 'has a "config" that is not JSON');
  }
  return readFields(secretSchema, { config }, where).config ?? {};
}

export function clusterOf(server: string, config: ArgoConfig): object {
  const { tlsClientConfig: tls, execProviderConfig: exec } = config;
  return {
    server,
    'certificate-authority-data': tls?.caData,
    'tls-server-name': tls?.serverName,
    'insecure-skip-tls-verify': tls?.insecure,
    'proxy-url': config.proxyUrl,
    extensions: [{ name: 'client.authentication.k8s.io/exec', extension: exec?.config }],
  };
}

export function userOf(config: ArgoConfig, where: string): object {
  const { tlsClientConfig: tls, awsAuthConfig, execProviderConfig } = config;
  if (awsAuthConfig?.profile)
    throw badEntry(where, 'names an AWS profile; give it a roleARN instead');
  const eks = eksOf(config);
  const exec = eks?.understood ? getToken(eks) : execProviderConfig;
  const env = Object.entries(exec?.env ?? {}).map(([name, value]) => ({ name, value }));
  return {
    'client-certificate-data': tls?.certData,
    'client-key-data': tls?.keyData,
    ...(exec ? { exec: { ...exec, env } } : staticUserOf(config)),
  };
}

export function staticUserOf({ bearerToken: token, username, password }: ArgoConfig): object {
  return { token, username, password };
}

interface Eks {
  readonly cluster: string;
  readonly role?: string | undefined;
  readonly env?: Record<string, string> | undefined;
  /** Any other flag or variable may choose another identity, so that entry stays a command. */
  readonly understood: boolean;
}

/** `argocd-k8s-auth aws` is what Argo CD itself runs for `awsAuthConfig`. */
export function eksOf({
  awsAuthConfig: aws,
  execProviderConfig: exec,
}: ArgoConfig): Eks | undefined {
  if (aws) return { cluster: aws.clusterName, role: aws.roleARN, understood: true };
  if (exec?.command !== 'argocd-k8s-auth') return undefined;
  const { args = [], env = {} } = exec;
  const flag = { type: 'string' } as const;
  const options = { 'cluster-name': flag, 'role-arn': flag };
  const { values, positionals } = parseArgs({ args, options, strict: false });
  const { 'cluster-name': cluster, 'role-arn': role, ...others } = values;
  if (!positionals.includes('aws') || !cluster) return undefined;
  if (typeof cluster !== 'string' || typeof role === 'boolean') return undefined;
  const understood =
    positionals.length === 1 &&
    Object.keys(others).length === 0 &&
    Object.keys(env).every((name) => /^AWS_(DEFAULT_)?REGION$/.test(name));
  return { cluster, role, env, understood };
}

/** The entry that is known to stand for an in-process login. */
function getToken({ cluster, role, env }: Eks): ArgoConfig['execProviderConfig'] {
  return {
    apiVersion: 'client.authentication.k8s.io/v1beta1',
    command: 'aws',
    args: [
      'eks',
      'get-token',
      `--cluster-name=${cluster}`,
      ...(role ? [`--role-arn=${role}`] : []),
    ],
    env,
  };
}
