export interface PemBlock {
  readonly label: string;
  readonly base64: string;
}

/** Every complete block. Like Go, this passes over any text around them. */
export function pemBlocks(text: string): PemBlock[] {
  const blocks = text.matchAll(/-----BEGIN ([A-Z0-9 ]{1,40})-----([^-]*)-----END \1-----/g);
  return Array.from(blocks, ([, label = '', body = '']) => ({
    label,
    base64: body.replace(/\s+/g, ''),
  }));
}

export function toPem(label: string, der: Buffer): string {
  const lines = der.toString('base64').replace(/.{1,64}/g, '$&\n');
  return `-----BEGIN ${label}-----\n${lines}-----END ${label}-----\n`;
}

/**
 * Whether Go finds every block that `pemBlocks` does. It wants each marker on a line of its own,
 * so a byte order mark, indentation or two files joined without a newline hide a block from it.
 */
export function isStrictPem(text: string): boolean {
  const strict = text.match(
    /(?<=^|\n)-----BEGIN ([A-Z0-9 ]{1,40})-----[ \t\r]*\n[^-]*(?<=\n)-----END \1-----[ \t\r]*(?=\n|$)/g,
  );
  return (strict?.length ?? 0) === pemBlocks(text).length;
}
