// The kubeconfig that is stored for a cluster. Of the administrator's it takes the address alone.

import { stringify } from 'yaml';
import { ENROLLMENT, type Enrollment } from '../clusters/enrollment.js';
import type { Credentials } from '../kube/auth/credentials.js';
import { readContent } from '../kube/auth/files.js';
import { toBase64 } from '../kube/resources/secrets.js';
import { bundlePem } from '../pki/bundle.js';
import { readCertificates } from '../pki/certificate.js';
import { refusal } from './rbac.js';

/** As a kubeconfig's cluster, which names no file. */
export async function addressOf(credentials: Credentials): Promise<object> {
  const { server, ca, serverName, insecureSkipTlsVerify, proxyUrl } = credentials;
  const proxy = proxyUrl === undefined ? undefined : new URL(proxyUrl);
  if (proxy?.username || proxy?.password)
    throw refusal(
      "The context's proxy-url holds a login, which is not stored. Remove it, and name the proxy in HTTPS_PROXY.",
    );
  // The file of a CA may hold a key too.
  const cas = ca && readCertificates(await readContent(ca, 'certificate-authority'));
  return {
    server,
    'certificate-authority-data': cas && toBase64(bundlePem(cas)),
    'tls-server-name': serverName,
    'insecure-skip-tls-verify': insecureSkipTlsVerify || undefined,
    'proxy-url': proxyUrl,
  };
}

export function kubeconfigOf(address: object, token: string, extension: Enrollment): string {
  const name = extension.cluster;
  const extensions = [{ name: ENROLLMENT, extension }];
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    contexts: [{ name, context: { cluster: name, user: name, extensions } }],
    clusters: [{ name, cluster: address }],
    users: [{ name, user: { token } }],
  };
  return stringify(config, { compat: 'yaml-1.1', lineWidth: 0 });
}
