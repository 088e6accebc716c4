import { spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { parseArgs, type ParseArgsConfig } from 'node:util';
import { z } from 'zod';
import { decodeText } from '../../../util/text.js';
import { roughly } from '../../../util/time.js';
import { KubeError } from '../../errors.js';
import { redact, sanitised, shownPath } from '../../redact.js';
import type { Demand } from '../demand.js';
import { readContent } from '../files.js';
import {
  bearer,
  type CredentialProvider,
  type Environment,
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

export const MAX_OUTPUT_BYTES = 1024 * 1024;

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
  const status = statusOf(plugin, await capture(plugin, await execInfo(plugin), request));
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = status;
  return {
    authorization: token ? bearer(token) : undefined,
    client: cert && key ? { cert: { text: cert }, key: { text: key } } : undefined,
    expiresAt: expirationTimestamp ? Date.parse(expirationTimestamp) : undefined,
  };
}

/** What a plugin prints may hold a credential, so no error quotes it. */
function statusOf(plugin: ExecPlugin, output: Buffer): z.infer<typeof execCredential>['status'] {
  try {
    return execCredential.parse(JSON.parse(decodeText(output))).status;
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

function capture(plugin: ExecPlugin, info: object, request: IdentityRequest): Promise<Buffer> {
  const { env, timeout, signal } = request;
  const environment = { ...env, ...plugin.env };
  return new Promise((resolve, reject) => {
    const child = spawn(plugin.command, plugin.args, {
      env: { ...environment, KUBERNETES_EXEC_INFO: JSON.stringify(info) },
      stdio: ['ignore', 'pipe', 'ignore'],
      signal,
      killSignal: 'SIGKILL',
      windowsHide: true,
    });
    const stop = (cause: string): void => {
      clearTimeout(timer);
      child.kill('SIGKILL');
      // A grandchild may still hold the pipe, and would keep us alive through it.
      child.stdout.destroy();
      reject(failure(plugin, cause));
    };
    const timer = setTimeout(stop, timeout, `did not finish within ${roughly(timeout)}`);

    const chunks: Buffer[] = [];
    let size = 0;
    child.stdout.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size > MAX_OUTPUT_BYTES) stop('printed more than 1 MiB');
      else chunks.push(chunk);
    });
    child.on('error', ({ code }: NodeJS.ErrnoException) => {
      // A script whose interpreter is missing fails in the same way.
      if (code === 'ENOENT' && !exists(plugin.command, environment))
        reject(new NotInstalled(plugin));
      stop(`could not be run (${code ?? 'no code'})`);
    });
    child.on('close', (status, killedBy) => {
      clearTimeout(timer);
      if (status === 0) resolve(Buffer.concat(chunks));
      else
        stop(`failed (${killedBy ?? `exit code ${String(status)}`}); run it yourself to see why`);
    });
  });
}

function exists(command: string, { PATH = '' }: Environment): boolean {
  const isPath = /[/\\]/.test(command);
  return isPath
    ? existsSync(command)
    : PATH.split(delimiter).some((folder) => existsSync(join(folder, command)));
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
