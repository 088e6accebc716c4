// Elsewhere, what is not a certificate is passed over. Here that would take a CA away from every
// client, so a damaged source is not read at all, and a sound certificate is never left out unnamed.

import { X509Certificate } from 'node:crypto';
import { ReconcileError } from '../job/failure.js';
import type { Bundle } from '../pki/bundle.js';
import { type Certificate, decodeCertificate, flawOf, SERVER_AUTH } from '../pki/certificate.js';
import { type Element, elements, objectId, TAG } from '../pki/der.js';
import { brief, plural } from '../util/words.js';

export const MAX_CERTIFICATES = 2000;
const MOST_NAMED = 4;

const PRIVATE_KEY = /(BEGIN|END) [A-Z\d ]{0,40}PRIVATE KEY|PuTTY-User-Key-File/;
const BLOCK = /-----BEGIN ((?:TRUSTED |X509 )?CERTIFICATE)-----([^-]*)-----END \1-----/g;
const REMAINS = [
  /-{3} ?(BEGIN|END)|(BEGIN|END) (TRUSTED |X509 )?CERTIFICATE/,
  // A body that has lost its markers, and a marker that the end of the text cuts off.
  /^[ \t]*(?=[\da-fA-F]{0,63}[g-zG-Z+/])[A-Za-z\d+/]{64}/m,
  /(?<=\n)-{1,5}(B|BE|BEG|BEGI)?$/,
  // UTF-16 appended to UTF-8, as by PowerShell's `>>`, and the reverse.
  /-\0-\0|\u2d2d{2}/,
];

export interface PemSource {
  readonly certificates: Bundle;
  /** What was left out, and why. */
  readonly warnings: readonly string[];
}

/** The certificates of a source. Comments between them are fine. `place` begins each complaint. */
export function readPem(text: string, place: string): PemSource {
  const lineAt = (offset: number): number => lineOf(text, offset);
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
  const roots = blocks.map(({ 1: label, 2: body = '', index }) => {
    const root = readRoot(body, label === 'TRUSTED CERTIFICATE');
    if (root) return root;
    throw corrupt(
      `has a certificate that cannot be parsed, at its line ${lineAt(index)}. Mend or remove it.`,
    );
  });
  const omitted = roots.flatMap((root, at) => ('why' in root ? { ...root, at } : []));
  const warnings = [...new Set(omitted.map(({ why }) => why))].map((why) => {
    const alike = omitted.filter((each) => each.why === why);
    const named = alike
      .slice(0, MOST_NAMED)
      .map(({ subject, at }) => `${subject} (line ${lineAt(blocks[at]?.index ?? 0)})`);
    const more = alike.length > MOST_NAMED ? ` and ${alike.length - MOST_NAMED} more` : '';
    return `${place} has ${plural(alike.length, 'certificate')} ${why}. Left out: ${named.map(brief).join('; ')}${more}.`;
  });
  return { certificates: roots.flatMap((root) => ('why' in root ? [] : root)), warnings };
}

function lineOf(text: string, offset: number): number {
  let line = 1;
  for (let at = 0; at < offset; at++) if (text[at] === '\n') line++;
  return line;
}

/** No bundle could hold a longer one. */
const LONGEST_BLOCK = 1024 * 1024;
const BIT_STRING = 0x03;
const SIGNED = [TAG.sequence, TAG.sequence, BIT_STRING].join();
/** OpenSSL's X509_CERT_AUX has these two lists of uses, and then names. */
const [TRUSTED, REJECTED] = [TAG.sequence, 0xa0];
const FOR_SERVERS = [SERVER_AUTH, '2.5.29.37.0'];

export interface Omitted {
  readonly subject: string;
  /** Completes "a certificate ...". */
  readonly why: string;
}

/** Undefined unless the block is one whole certificate, with its trust settings if it may have any. */
function readRoot(body: string, mayHaveTrust: boolean): Certificate | Omitted | undefined {
  if (body.length > LONGEST_BLOCK || /[^A-Za-z\d+/=\s]|=\s*[^=\s]/.test(body)) return undefined;
  try {
    // A parser overlooks what follows a certificate, which could be a key.
    const [signed, trust, ...more] = elements(Buffer.from(body, 'base64'));
    if (signed?.tag !== TAG.sequence || more.length > 0 || (trust && !mayHaveTrust))
      return undefined;
    const parts = elements(signed.content);
    if (parts.map(({ tag }) => tag).join() !== SIGNED) return undefined;

    const subject = (): string => subjectOf(signed.encoded);
    if (trust && !isForServers(trust))
      return { subject: subject(), why: 'whose trust settings rule out servers' };
    const certificate = decodeCertificate(signed.encoded.toString('base64'));
    // Go's AppendCertsFromPEM passes over such a certificate, but client-go refuses the whole file.
    const flaw = certificate ? flawOf(certificate, 'unreadable') : 'has a malformed field';
    return flaw ? { subject: subject(), why: flaw.replace(/^has/, 'with') } : certificate;
  } catch {
    return undefined;
  }
}

/** As OpenSSL decides: a rejection wins, and a list of trusted uses rules out all others. */
function isForServers({ content }: Element): boolean {
  const lists = elements(content);
  const names = (tag: number): boolean | undefined => {
    const list = lists.find((each) => each.tag === tag);
    return list && elements(list.content).some((use) => FOR_SERVERS.includes(objectId(use)));
  };
  return !names(REJECTED) && (names(TRUSTED) ?? true);
}

function subjectOf(der: Buffer): string {
  try {
    return new X509Certificate(der).subject.replaceAll('\n', ', ');
  } catch {
    return 'one with no readable subject';
  }
}
