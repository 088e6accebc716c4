import { X509Certificate } from 'node:crypto';
import type { Credentials, Identity } from './credentials.js';
import { readContent, type TextOrFile } from './files.js';
import { isRotatedToken, tokenExpiry } from './provider.js';
import { type Login, providerOf } from './providers/index.js';

/** What can be said of a credential without showing it. */
export interface CredentialSummary {
  readonly kind: Login['kind'] | 'clientCertificate';
  /** Whether the next one comes by itself, so that its expiry calls for nothing. */
  readonly renews: boolean;
  /** Omitted: it does not say. */
  readonly expiresAt?: number;
}

/** Of a client certificate and a token together, the one that ends first. */
export async function summariseCredential(
  { login, client }: Credentials,
  identity: Identity,
): Promise<CredentialSummary> {
  const ownCertificate = identity.client ? undefined : client?.cert;
  const certificate: CredentialSummary | undefined = ownCertificate && {
    kind: 'clientCertificate',
    renews: false,
    expiresAt: await certificateExpiry(ownCertificate),
  };
  const kind = identity.byCommand ? 'exec' : login.kind;
  const { renewal } = providerOf(login);
  const token = identity.authorization?.replace(/^Bearer /, '');
  const renews = renewal === 'automatic' || (renewal === 'reread' && isRotatedToken(token));
  const ends = [
    renewal === 'automatic' ? identity.expiresAt : undefined,
    tokenExpiry(token),
    identity.client && (await certificateExpiry(identity.client.cert)),
  ].flatMap((end) => end ?? []);
  const summary = { kind, renews, expiresAt: ends.length > 0 ? Math.min(...ends) : undefined };

  if (!certificate) return summary;
  const endsFirst = (certificate.expiresAt ?? Infinity) < (summary.expiresAt ?? Infinity);
  return kind === 'none' || renews || endsFirst ? certificate : summary;
}

async function certificateExpiry(pem: TextOrFile): Promise<number | undefined> {
  const text = await readContent(pem, 'client-certificate');
  try {
    return Date.parse(new X509Certificate(text).validTo);
  } catch {
    // The connection says what is wrong with it.
    return undefined;
  }
}
