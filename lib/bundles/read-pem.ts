// Elsewhere, what is not a certificate is passed over. Here that would take a CA away from every
// client, so a source is read whole or not at all.

import { ReconcileError } from '../job/failure.js';
import type { Bundle } from '../pki/bundle.js';
import { type Certificate, decodeCertificate } from '../pki/certificate.js';
import { elements } from '../pki/der.js';

export const MAX_CERTIFICATES = 2000;

const PRIVATE_KEY = /(BEGIN|END) [A-Z\d ]{0,40}PRIVATE KEY|PuTTY-User-Key-File/;
const BLOCK = /-----BEGIN CERTIFICATE-----([^-]*)-----END CERTIFICATE-----/g;
const REMAINS = [
  /-{3} ?(BEGIN|END)|(BEGIN|END) CERTIFICATE/,
  // A body that has lost its markers, and a marker that the end of the text cuts off.
  /^[ \t]*(?=[\da-fA-F]{0,63}[g-zG-Z+/])[A-Za-z\d+/]{64}/m,
  /(?<=\n)-{1,5}(B|BE|BEG|BEGI)?$/,
  // UTF-16 appended to UTF-8, as by PowerShell's `>>`, and the reverse.
  /-\0-\0|\u2d2d{2}/,
];

/** The certificates of a source. Comments between them are fine. `place` begins each complaint. */
export function readPem(text: string, place: string): Bundle {
  const lineAt = (offset: number): number => text.slice(0, offset).split('\n').length;
  const corrupt = (fault: string): ReconcileError =>
    new ReconcileError('SourceCorrupt', `${place} ${fault}`);

  const key = text.search(PRIVATE_KEY);
  if (key >= 0) {
    throw new ReconcileError(
      'SourceHoldsKey',
      `${place} holds a private key, at its line ${lineAt(key)}. Leave only certificates in it.`,
    );
  }
  if (text.trim() === '')
    throw new ReconcileError('SourceMissing', `${place} is empty. Put PEM certificates in it.`);

  const between = text.replace(BLOCK, (block) => '#'.repeat(block.length));
  const remains = REMAINS.map((pattern) => between.search(pattern)).filter((at) => at >= 0);
  if (remains.length > 0) {
    throw corrupt(
      `has a block that is cut short, or is not a CERTIFICATE, at its line ${lineAt(Math.min(...remains))}. Mend or remove it.`,
    );
  }

  const blocks = [...text.matchAll(BLOCK)];
  if (blocks.length === 0)
    throw corrupt('holds no PEM certificate. If it is DER, convert it: openssl x509 -inform der');
  if (blocks.length > MAX_CERTIFICATES) {
    throw new ReconcileError(
      'SourceTooLarge',
      `${place} holds ${blocks.length} certificates, and the limit is ${MAX_CERTIFICATES}. Remove some.`,
    );
  }
  return blocks.map(({ 1: body = '', index }) => {
    const base64 = body.replace(/\s+/g, '');
    const certificate = /^[A-Za-z\d+/]+={0,2}$/.test(base64) && decodeCertificate(base64);
    if (certificate && standsAlone(certificate)) return certificate;
    throw corrupt(
      `has a certificate that cannot be parsed, at its line ${lineAt(index)}. Mend or remove it.`,
    );
  });
}

/** A parser overlooks what follows a certificate in its block, which could be a key. */
export function standsAlone({ der }: Certificate): boolean {
  return elements(der).length === 1;
}
