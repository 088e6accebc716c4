import { writeFile } from 'node:fs/promises';
import { stringify } from 'yaml';
import { type Access, encode } from './client.js';

/** A kubeconfig with a context for each key. The first is the current one. */
export function kubeconfig(contexts: Record<string, Access>, serverName?: string): string {
  const entries = Object.entries(contexts);
  return stringify({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': entries[0]?.[0],
    contexts: entries.map(([name]) => ({ name, context: { cluster: name, user: name } })),
    clusters: entries.map(([name, { server, ca }]) => ({
      name,
      cluster: { server, 'certificate-authority-data': encode(ca), 'tls-server-name': serverName },
    })),
    users: entries.map(([name, { credentials }]) => ({
      name,
      user:
        'token' in credentials
          ? { token: credentials.token }
          : {
              'client-certificate-data': encode(credentials.cert),
              'client-key-data': encode(credentials.key),
            },
    })),
  });
}

export async function writeKubeconfig(
  path: string,
  contexts: Record<string, Access>,
): Promise<string> {
  await writeFile(path, kubeconfig(contexts), { mode: 0o600 });
  return path;
}
