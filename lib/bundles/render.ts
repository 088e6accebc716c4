import { ReconcileError } from '../job/failure.js';
import { type Bundle, bundlePem, union } from '../pki/bundle.js';
import { isExpired } from '../pki/certificate.js';
import { memoize } from '../util/memo.js';
import { digest } from '../util/values.js';
import { MAX_CERTIFICATES } from './read-pem.js';
import type { TrustBundle } from './spec.js';

/** The API server's limit on the values of one ConfigMap or Secret, taken together. */
export const MAX_BYTES = 1024 * 1024;
/** Where each cluster has a content of its own, there is no use in keeping them all. */
const REMEMBERED = 64;

/** What one source, or one cluster, puts into a bundle. */
export interface Part {
  readonly place: string;
  readonly certificates: Bundle;
  readonly warnings?: readonly string[];
}

export interface Rendered {
  readonly certificates: Bundle;
  readonly pem: string;
  readonly pkcs12?: Buffer | undefined;
}

export type Render = (
  bundle: TrustBundle,
  parts: readonly Part[],
  now: number,
) => Promise<Rendered>;

/** The same certificates give the same bytes, however they came. Each such set is encoded once. */
export function createRenderer(): Render {
  const entryFor = memoize(REMEMBERED, (): { rendered?: Promise<Rendered> } => ({}));

  return async ({ filterExpired, target }, parts, now) => {
    const found = union(parts.flatMap(({ certificates }) => certificates));
    const certificates = found
      .filter((certificate) => !(filterExpired && isExpired(certificate, now)))
      .sort((a, b) => (a.fingerprint < b.fingerprint ? -1 : 1));
    if (certificates.length === 0) throw empty(found, parts);
    if (certificates.length > MAX_CERTIFICATES)
      throw tooLarge(
        `${certificates.length} certificates`,
        `the limit is ${MAX_CERTIFICATES}`,
        parts,
      );

    const password = target.pkcs12?.password;
    const entry = entryFor(
      digest(JSON.stringify([password, ...certificates.map(({ fingerprint }) => fingerprint)])),
    );
    const rendered = await (entry.rendered ??= encode(certificates, password));
    const size = rendered.pem.length + (rendered.pkcs12?.length ?? 0);
    if (size <= MAX_BYTES) return rendered;
    throw tooLarge(
      `${size} bytes${rendered.pkcs12 ? ' with its truststore' : ''}`,
      `a ${target.kind} holds ${MAX_BYTES} (1 MiB)`,
      parts,
    );
  };
}

async function encode(certificates: Bundle, password: string | undefined): Promise<Rendered> {
  const pem = bundlePem(certificates);
  if (password === undefined || pem.length > MAX_BYTES) return { certificates, pem };
  const { encodeTruststore } = await import('./pkcs12.js');
  return { certificates, pem, pkcs12: await encodeTruststore(certificates, password) };
}

export function sizeOf(certificates: Bundle): number {
  return certificates.reduce((sum, { der }) => sum + der.length, 0);
}

export function warningsOf(parts: readonly Part[]): string[] {
  return parts.flatMap(({ warnings = [] }) => warnings);
}

function empty(found: Bundle, parts: readonly Part[]): ReconcileError {
  return new ReconcileError(
    'BundleEmpty',
    found.length > 0
      ? 'Every certificate in the bundle has expired. Put a current one in a source.'
      : warningsOf(parts).join('\n') ||
          "No source has a certificate for this cluster. Check the bundle's selectors and those of its certificates.",
  );
}

function tooLarge(size: string, limit: string, parts: readonly Part[]): ReconcileError {
  const { place } = parts.reduce((a, b) =>
    sizeOf(b.certificates) > sizeOf(a.certificates) ? b : a,
  );
  return new ReconcileError(
    'BundleTooLarge',
    `The bundle comes to ${size}, and ${limit}. ${place} adds the most. Remove certificates, or split the bundle.`,
  );
}
