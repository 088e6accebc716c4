import { isUtf8 } from 'node:buffer';
import { createReadStream } from 'node:fs';
import { getBOMEncoding, legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { messageOf, systemCode, UsageError } from './errors.js';

export const MEBIBYTE = 1024 * 1024;
export const MAX_FILE_BYTES = 16 * 1024 * 1024;

const READ_FAILURES: Readonly<Record<string, string>> = {
  ENOENT: 'no such file',
  ENOTDIR: 'no such file',
  EISDIR: 'it is a folder, not a file',
  EACCES: 'permission denied',
};

/**
 * Text as editors save it: UTF-8, or the UTF-16 that a byte order mark announces. Lines end in `\n`.
 * Bytes that are not valid become U+FFFD, so that a Latin-1 comment does no harm.
 */
export function decodeText(bytes: Uint8Array): string {
  const text = legacyHookDecode(bytes);
  if (!text.includes('\r')) return text;
  // A part at a time: V8 takes tens of bytes for each line that one call replaces.
  return text.replace(/[^]{1,65536}\r{0,2}\n?/g, (part) => part.split(/\r{1,2}\n|\r/).join('\n'));
}

/** For changing part of a file: `encode` gives every other byte back as it was. */
export function losslessly(bytes: Buffer): { text: string; encode: (text: string) => Buffer } {
  const marked = getBOMEncoding(bytes);
  const bigEndian = marked === 'utf-16be';
  // Latin-1 gives back any bytes as they were.
  const encoding = marked?.startsWith('utf-16') ? 'utf16le' : isUtf8(bytes) ? 'utf8' : 'latin1';
  const ordered = (given: Buffer): Buffer => (bigEndian ? Buffer.from(given).swap16() : given);
  return {
    text: ordered(bytes).toString(encoding),
    encode: (text) => ordered(Buffer.from(encoding === 'latin1' ? inLatin1(text) : text, encoding)),
  };
}

/** Node would keep the low byte of any other character, and that may be a line break. */
function inLatin1(text: string): string {
  return text.replace(/[\u0100-\uffff]/g, '?');
}

/** As `readBytes`, through `decodeText`. */
export async function readTextFile(path: string, maxBytes = MAX_FILE_BYTES): Promise<string> {
  return decodeText(await readBytes(path, maxBytes));
}

/** Reads a file or a pipe. Rejects with a `UsageError` that names the path. */
export async function readBytes(path: string, maxBytes = MAX_FILE_BYTES): Promise<Buffer> {
  const chunks: Buffer[] = [];
  try {
    // A pipe has no size to ask for, so read one byte past the limit instead.
    const stream: AsyncIterable<Buffer> = createReadStream(path, { end: maxBytes });
    for await (const chunk of stream) chunks.push(chunk);
  } catch (error) {
    const cause = READ_FAILURES[systemCode(error) ?? ''] ?? messageOf(error);
    throw new UsageError(`cannot read ${path}: ${cause}`, { cause: error });
  }
  const bytes = Buffer.concat(chunks);
  if (bytes.length > maxBytes) {
    const limit = maxBytes % MEBIBYTE === 0 ? `${maxBytes / MEBIBYTE} MiB` : `${maxBytes} bytes`;
    throw new UsageError(`cannot read ${path}: it is larger than the limit of ${limit}`);
  }
  return bytes;
}
