import { spawn } from 'node:child_process';
import { z } from 'zod';
import { decodeText } from '../../../util/text.js';
import { roughly } from '../../../util/time.js';
import { KubeError } from '../../errors.js';
import { sanitised } from '../../redact.js';
import type { Environment, ExecPlugin } from '../credentials.js';

const MAX_OUTPUT_BYTES = 1024 * 1024;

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

export type ExecStatus = z.infer<typeof execCredential>['status'];

export interface ExecOptions {
  readonly env: Environment;
  readonly timeout: number;
  readonly signal: AbortSignal;
}

/** Runs a credential plugin. What it prints may hold a credential, so no error quotes it. */
export async function runExecPlugin(plugin: ExecPlugin, options: ExecOptions): Promise<ExecStatus> {
  const output = await capture(plugin, options);
  try {
    return execCredential.parse(JSON.parse(decodeText(output))).status;
  } catch {
    throw failure(plugin, 'did not print an ExecCredential with a token or a client certificate');
  }
}

function capture(plugin: ExecPlugin, { env, timeout, signal }: ExecOptions): Promise<Buffer> {
  const info = {
    apiVersion: plugin.apiVersion,
    kind: 'ExecCredential',
    spec: { interactive: false, cluster: plugin.clusterInfo },
  };
  return new Promise((resolve, reject) => {
    const child = spawn(plugin.command, plugin.args, {
      env: { ...env, ...plugin.env, KUBERNETES_EXEC_INFO: JSON.stringify(info) },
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
      stop(code === 'ENOENT' ? 'is not installed' : `could not be run (${code ?? 'no code'})`);
    });
    child.on('close', (status, killedBy) => {
      clearTimeout(timer);
      if (status === 0) resolve(Buffer.concat(chunks));
      else
        stop(`failed (${killedBy ?? `exit code ${String(status)}`}); run it yourself to see why`);
    });
  });
}

function failure({ command }: ExecPlugin, cause: string): KubeError {
  return new KubeError('BadCredentials', `the credential plugin ${sanitised(command)} ${cause}`);
}
