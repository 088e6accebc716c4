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

export interface Term {
  readonly issuedAt?: number;
  /** Omitted: it does not say. */
  readonly expiresAt?: number;
}

export interface HeldCertificate extends Term {
  readonly kind: 'certificate';
  readonly certificate: Certificate;
}

export interface HeldToken extends Term {
  readonly kind: 'token';
  readonly namespace: string;
  readonly account: string;
  readonly audiences: readonly string[];
  /** The object whose deletion revokes it. */
  readonly boundTo?: { readonly kind: string; readonly name: string; readonly uid?: string };
}

export type Renewable = HeldCertificate | HeldToken;
export type Held = Renewable | (Term & { readonly kind: 'unrenewable'; readonly why: string });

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
export async function inspect(
  { client, login }: Credentials,
  isLocal = false,
): Promise<Held | undefined> {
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

function unrenewable({ issuedAt, expiresAt }: Term, why: string): Held {
  return { kind: 'unrenewable', issuedAt, expiresAt, why };
}

async function inspectCertificate(
  { cert, key }: ClientCertificate,
  isLocal: boolean,
): Promise<Held> {
  const [certificate] = readCertificates(await readContent(cert, 'client-certificate'));
  if (!certificate) throw new KubeError('BadCredentials', 'the client certificate cannot be read');
  const { notBefore, notAfter: expiresAt } = certificate;
  const term = { issuedAt: Math.min(notBefore + BACKDATE, expiresAt), expiresAt };
  if (partsOf(certificate, 'O').includes(MASTERS)) {
    return unrenewable(
      term,
      `Kubernetes refuses a request for the group ${MASTERS}; use a credential with the rights that \`certrotor manifests\` prints`,
    );
  }
  if (!isLocal && ('file' in cert || 'file' in key))
    return unrenewable(
      term,
      'a stored kubeconfig never writes local files; embed the certificate and the key, as `kubectl config view --flatten` does',
    );
  return { kind: 'certificate', certificate, ...term };
}

/** Node gives a line for each part of a name, with " + " between the members of a set. */
export function partsOf(certificate: Certificate, type: 'CN' | 'O'): string[] {
  const subject = z.string().catch('').parse(certificate.x509.subject);
  return subject
    .split(/\n| \+ /)
    .flatMap((part) => (part.startsWith(`${type}=`) ? part.slice(type.length + 1) : []))
    .map((value) => value.replace(/\\(.)/g, '$1'));
}

function inspectToken(token: string): Held {
  const [, payload = ''] = /^[\w-]+\.([\w-]+)\.[\w-]*$/.exec(token.trim()) ?? [];
  const claims = claimsSchema.safeParse(parseJson(Buffer.from(payload, 'base64url').toString()));
  const term = { issuedAt: claims.data?.iat, expiresAt: claims.data?.exp };
  const [, namespace, account] = ACCOUNT.exec(claims.data?.sub ?? '') ?? [];
  if (!claims.success || !namespace || !account)
    return unrenewable(term, "the token is not a service account's");

  // A pod's token names its node too, but is bound to the pod.
  const { pod, secret, node } = claims.data['kubernetes.io'];
  const boundTo =
    (pod && { kind: 'Pod', ...pod }) ??
    (secret && { kind: 'Secret', ...secret }) ??
    (node && { kind: 'Node', ...node });
  return { kind: 'token', namespace, account, audiences: claims.data.aud, boundTo, ...term };
}

/** Whether two credentials claim to be the same user, for the same audiences. */
export function claimsTheSame(old: Renewable, next: Held): boolean {
  return next.kind !== 'unrenewable' && isDeepStrictEqual(claimOf(old), claimOf(next));
}

function claimOf(held: Renewable): unknown[] {
  if (held.kind === 'token')
    return [held.namespace, held.account, held.audiences.toSorted(), held.boundTo];
  // The signer encodes a subject anew, so its bytes and order are not those that were sent.
  return [partsOf(held.certificate, 'CN').at(-1), new Set(partsOf(held.certificate, 'O'))];
}
