// Elsewhere, what is not a certificate is passed over. Here that would take a CA away from every
// client, so a damaged source is not read at all, and a sound certificate is never left out unnamed.

import { ReconcileError } from '../job/failure.js';
import type { Bundle } from '../pki/bundle.js';
import { brief, plural } from '../util/words.js';
import { readRoot } from './read-root.js';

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
