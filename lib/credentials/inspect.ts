// What a credential says of itself. Nothing here asks a cluster.

import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { Credentials } from '../kube/auth/credentials.js';
import { readContent } from '../kube/auth/files.js';
import type { ClientCertificate } from '../kube/auth/provider.js';
import { providerOf } from '../kube/auth/providers/index.js';
import { KubeError } from '../kube/errors.js';
import { type Certificate, readCertificates } from '../pki/certificate.js';
import { MINUTE, SECOND } from '../util/time.js';
import { parseJson } from '../util/values.js';

/** How far kube-controller-manager sets a certificate's start back. */
const BACKDATE = 5 * MINUTE;
const MASTERS = 'system:masters';
const ACCOUNT = /^system:serviceaccount:([a-z0-9-]+):([a-z0-9][a-z0-9.-]*)$/;

export interface Validity {
  readonly issuedAt?: number;
  /** Omitted: it does not say. */
  readonly expiresAt?: number;
}

export interface CertificateCredential extends Validity {
  readonly kind: 'certificate';
  readonly certificate: Certificate;
}

export interface TokenCredential extends Validity {
  readonly kind: 'token';
  readonly namespace: string;
  readonly account: string;
  readonly audiences: readonly string[];
  /** The object whose deletion revokes it. */
  readonly boundTo?: { readonly kind: string; readonly name: string; readonly uid?: string };
}

export type Renewable = CertificateCredential | TokenCredential;
export type CurrentCredential =
  Renewable | (Validity & { readonly kind: 'unrenewable'; readonly why: string });

/** Up to the end of the year 9999, beyond which RFC 3339 has no dates. */
const time = z
  .number()
  .min(0)
  .max(253_402_300_799)
  .transform((seconds) => seconds * SECOND)
  .optional();
const reference = z.object({ name: z.string(), uid: z.string().optional() }).optional();
const claimsSchema = z.object({
  sub: z.string().default(''),
  aud: z.union([z.array(z.string()), z.string().transform((one) => [one])]).default([]),
  iat: time,
  exp: time,
  'kubernetes.io': z.object({ pod: reference, secret: reference, node: reference }).default({}),
});

/**
 * Undefined for a login that has no end of its own, such as a plugin or a password.
 * `isLocal`: the kubeconfig is a file, and the files that it names are its own.
 */
export async function inspectCredential(
  { client, login }: Credentials,
  isLocal = false,
): Promise<CurrentCredential | undefined> {
  const certificate = client && (await inspectCertificate(client, isLocal));
  const stored = providerOf(login).storedToken?.(login);
  if (stored && 'file' in stored && !certificate) {
    const token = inspectToken(await readContent(stored, 'tokenFile'));
    return unrenewable(token, 'a tokenFile belongs to whatever writes it; embed the token');
  }
  const token = stored && 'text' in stored ? inspectToken(stored.text) : undefined;
  if (!certificate || login.kind === 'none') return certificate ?? token;
  const first = (token?.expiresAt ?? Infinity) < (certificate.expiresAt ?? 0) ? token : undefined;
  return unrenewable(
    first ?? certificate,
    'its user has a client certificate and another login; keep one of them',
  );
}

function unrenewable({ issuedAt, expiresAt }: Validity, why: string): CurrentCredential {
  return { kind: 'unrenewable', issuedAt, expiresAt, why };
}

async function inspectCertificate(
  { cert, key }: ClientCertificate,
  isLocal: boolean,
): Promise<CurrentCredential> {
  const [certificate] = readCertificates(await readContent(cert, 'client-certificate'));
  if (!certificate) throw new KubeError('BadCredentials', 'the client certificate cannot be read');
  const { notBefore, notAfter: expiresAt } = certificate;
  const validity = { issuedAt: Math.min(notBefore + BACKDATE, expiresAt), expiresAt };
  if (subjectAttributes(certificate, 'O').includes(MASTERS)) {
    return unrenewable(
      validity,
      `Kubernetes refuses a request for the group ${MASTERS}; use a credential with the rights that \`certrotor manifests\` prints`,
    );
  }
  if (!isLocal && ('file' in cert || 'file' in key))
    return unrenewable(
      validity,
      'a stored kubeconfig never writes local files; embed the certificate and the key, as `kubectl config view --flatten` does',
    );
  return { kind: 'certificate', certificate, ...validity };
}

/** Node gives a line for each part of a name, with " + " between the members of a set. */
export function subjectAttributes(certificate: Certificate, type: 'CN' | 'O'): string[] {
  const subject = z.string().catch('').parse(certificate.x509.subject);
  return subject
    .split(/\n| \+ /)
    .flatMap((part) => (part.startsWith(`${type}=`) ? part.slice(type.length + 1) : []))
    .map((value) => value.replace(/\\(.)/g, '$1'));
}

function inspectToken(token: string): CurrentCredential {
  const [, payload = ''] = /^[\w-]+\.([\w-]+)\.[\w-]*$/.exec(token.trim()) ?? [];
  const claims = claimsSchema.safeParse(parseJson(Buffer.from(payload, 'base64url').toString()));
  const validity = { issuedAt: claims.data?.iat, expiresAt: claims.data?.exp };
  const [, namespace, account] = ACCOUNT.exec(claims.data?.sub ?? '') ?? [];
  if (!claims.success || !namespace || !account)
    return unrenewable(validity, "the token is not a service account's");

  // A pod's token names its node too, but is bound to the pod.
  const { pod, secret, node } = claims.data['kubernetes.io'];
  const boundTo =
    (pod && { kind: 'Pod', ...pod }) ??
    (secret && { kind: 'Secret', ...secret }) ??
    (node && { kind: 'Node', ...node });
  return { kind: 'token', namespace, account, audiences: claims.data.aud, boundTo, ...validity };
}

/** Whether two credentials claim to be the same user, for the same audiences. */
export function hasSameIdentity(old: Renewable, next: CurrentCredential): boolean {
  return next.kind !== 'unrenewable' && isDeepStrictEqual(identityOf(old), identityOf(next));
}

function identityOf(held: Renewable): unknown[] {
  if (held.kind === 'token')
    return [held.namespace, held.account, held.audiences.toSorted(), held.boundTo];
  // The signer encodes a subject anew, so its bytes and order are not those that were sent.
  return [
    subjectAttributes(held.certificate, 'CN').at(-1),
    new Set(subjectAttributes(held.certificate, 'O')),
  ];
}
