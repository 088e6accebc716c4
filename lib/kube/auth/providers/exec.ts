import { parseArgs, type ParseArgsConfig } from 'node:util';
import { z } from 'zod';
import { runCommand } from '../../../util/command.js';
import { MEBIBYTE } from '../../../util/text.js';
import { KubeError } from '../../errors.js';
import { redact, sanitised, shownPath } from '../../redact.js';
import type { Demand } from '../demand.js';
import { readContent } from '../files.js';
import {
  bearer,
  type CredentialProvider,
  type Identity,
  type IdentityRequest,
  type PluginCommand,
} from '../provider.js';
import type { Destination } from '../server-glob.js';
import { serverDemands } from './plugin-servers.js';

/** A program that prints an `ExecCredential`. */
export interface ExecPlugin extends PluginCommand {
  readonly kind: 'exec';
  readonly apiVersion: string;
  /** Present when the plugin asked to be told about the cluster. */
  readonly clusterInfo?: object;
  /** The cluster's CA, whose content goes into `clusterInfo`. */
  readonly caFile?: string;
  readonly installHint?: string;
}

export class NotInstalled extends KubeError {
  constructor({ command, installHint }: ExecPlugin) {
    const hint = installHint ? `. Its entry says: ${redact(installHint)}` : '';
    super('BadCredentials', `the credential plugin ${sanitised(command)} is not installed${hint}`);
  }
}

export const MAX_OUTPUT_BYTES = MEBIBYTE;

const execCredential = z.object({
  kind: z.literal('ExecCredential'),
  status: z
    .object({
      token: z.string().nullish(),
      clientCertificateData: z.string().nullish(),
      clientKeyData: z.string().nullish(),
      expirationTimestamp: z.iso.datetime({ offset: true }).nullish(),
    })
    .refine((status) => !status.clientCertificateData === !status.clientKeyData)
    .refine((status) => Boolean(status.token) || Boolean(status.clientKeyData)),
});

export const exec: CredentialProvider<ExecPlugin> = { renewal: 'automatic', demands, identity };

function demands(plugin: ExecPlugin, destination: Destination): Demand[] {
  const { command, env } = plugin;
  const shown = shownPath(command);
  return [
    {
      what: `runs the command ${shown} (exec)`,
      key: 'commands',
      item: shown,
      local: { path: command, field: 'exec.command' },
      isGranted: (allow) => allow.commands.includes(command),
    },
    // Too many variables choose what a command loads or who it is for a list of bad ones to hold.
    ...Object.keys(env).map((name): Demand => ({
      what: `sets ${name} for its command`,
      key: 'env',
      item: name,
      isGranted: (allow) => allow.env.includes(name),
    })),
    ...serverDemands(plugin, destination),
  ];
}

async function identity(plugin: ExecPlugin, request: IdentityRequest): Promise<Identity> {
  const status = statusOf(plugin, await outputOf(plugin, request));
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = status;
  return {
    authorization: token ? bearer(token) : undefined,
    client: cert && key ? { cert: { text: cert }, key: { text: key } } : undefined,
    expiresAt: expirationTimestamp ? Date.parse(expirationTimestamp) : undefined,
  };
}

/** What a plugin prints may hold a credential, so no error quotes it. */
function statusOf(plugin: ExecPlugin, output: string): z.infer<typeof execCredential>['status'] {
  try {
    return execCredential.parse(JSON.parse(output)).status;
  } catch {
    throw failure(plugin, 'did not print an ExecCredential with a token or a client certificate');
  }
}

async function execInfo({ apiVersion, clusterInfo, caFile }: ExecPlugin): Promise<object> {
  const ca = caFile && (await readContent({ file: caFile }, 'certificate-authority'));
  const cluster = ca
    ? { ...clusterInfo, 'certificate-authority-data': Buffer.from(ca).toString('base64') }
    : clusterInfo;
  return { apiVersion, kind: 'ExecCredential', spec: { interactive: false, cluster } };
}

async function outputOf(plugin: ExecPlugin, request: IdentityRequest): Promise<string> {
  const { command, args } = plugin;
  const info = JSON.stringify(await execInfo(plugin));
  const env = { ...request.env, ...plugin.env, KUBERNETES_EXEC_INFO: info };
  const output = await runCommand({ ...request, command, args, env, maxBytes: MAX_OUTPUT_BYTES });
  if (typeof output === 'string') return output;
  throw output.isMissing ? new NotInstalled(plugin) : failure(plugin, output.cause);
}

function failure({ command }: ExecPlugin, cause: string): KubeError {
  return new KubeError('BadCredentials', `the credential plugin ${sanitised(command)} ${cause}`);
}

export const TEXT = { type: 'string' } as const;

/** Undefined unless the arguments are this subcommand, with none but these flags. */
export function flagsOf(
  args: readonly string[],
  subcommand: string,
  options: ParseArgsConfig['options'] = {},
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
