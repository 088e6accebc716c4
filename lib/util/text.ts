import { createReadStream } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { messageOf, systemCode, UsageError } from './errors.js';

const MEBIBYTE = 1024 * 1024;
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
  return legacyHookDecode(bytes).replace(/\r{1,2}\n|\r/g, '\n');
}

/** Reads a file or a pipe through `decodeText`. Rejects with a `UsageError` that names the path. */
export async function readTextFile(path: string, maxBytes = MAX_FILE_BYTES): Promise<string> {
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
  return decodeText(bytes);
}
