import { createReadStream } from 'node:fs';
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
 * Text as editors save it: UTF-8 or UTF-16, with or without a byte order mark. Lines end in `\n`.
 * Bytes that are not valid become U+FFFD, so that a Latin-1 comment does no harm.
 */
export function decodeText(bytes: Uint8Array): string {
  return new TextDecoder(encodingOf(bytes)).decode(bytes).replace(/\r{1,2}\n|\r/g, '\n');
}

// Without a mark, UTF-16 shows by the zero half of its first character, which is ASCII in our formats.
function encodingOf([first, second]: Uint8Array): string {
  if ((first === 0xfe && second === 0xff) || first === 0) return 'utf-16be';
  if ((first === 0xff && second === 0xfe) || second === 0) return 'utf-16le';
  return 'utf-8';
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
