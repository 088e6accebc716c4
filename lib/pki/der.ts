// node:crypto hides the raw names and most extensions, which the API server's rules turn on, and
// the ASN.1 libraries take milliseconds for a certificate. This is just enough DER to reach them.

export interface Element {
  readonly tag: number;
  readonly content: Buffer;
  /** With tag and length. */
  readonly encoded: Buffer;
}

export const TAG = {
  boolean: 0x01,
  integer: 0x02,
  octetString: 0x04,
  sequence: 0x30,
  set: 0x31,
  utcTime: 0x17,
  generalizedTime: 0x18,
} as const;

/** The elements that follow each other in `bytes`. Throws when they do not fill it exactly. */
export function elements(bytes: Buffer): Element[] {
  const found: Element[] = [];
  for (let start = 0; start < bytes.length;) {
    const first = bytes.readUInt8(start + 1);
    const lengthBytes = first < 0x80 ? 0 : first - 0x80;
    const from = start + 2 + lengthBytes;
    const end = from + (first < 0x80 ? first : bytes.readUIntBE(start + 2, lengthBytes));
    if (end > bytes.length) throw new RangeError('a DER element runs past its end');
    found.push({
      tag: bytes.readUInt8(start),
      content: bytes.subarray(from, end),
      encoded: bytes.subarray(start, end),
    });
    start = end;
  }
  return found;
}

export function nth(list: readonly Element[], index: number): Element {
  const element = list.at(index);
  if (!element) throw new RangeError('a DER element is missing');
  return element;
}

/** The content of the one element in `bytes`. */
export function unwrap(bytes: Buffer): Buffer {
  return nth(elements(bytes), 0).content;
}

/** The members of the one SEQUENCE in `bytes`. */
export function members(bytes: Buffer): Element[] {
  return elements(unwrap(bytes));
}

export function objectId({ content }: Element): string {
  const arcs: number[] = [];
  let arc = 0;
  for (const byte of content) {
    arc = arc * 0x80 + (byte & 0x7f);
    if (byte >= 0x80) continue;
    const root = Math.min(2, Math.floor(arc / 40));
    arcs.push(...(arcs.length === 0 ? [root, arc - root * 40] : [arc]));
    arc = 0;
  }
  return arcs.join('.');
}

export function time({ tag, content }: Element): number {
  const text = content.toString('latin1');
  const century = tag !== TAG.utcTime ? '' : text < '50' ? '20' : '19';
  const parsed = Date.parse(
    (century + text).replace(/^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)Z$/, '$1-$2-$3T$4:$5:$6Z'),
  );
  if (Number.isNaN(parsed)) throw new RangeError('not a DER time');
  return parsed;
}

export function encode(tag: number, ...parts: Buffer[]): Buffer {
  const content = Buffer.concat(parts);
  const size: number[] = [];
  for (let rest = content.length; rest > 0; rest >>= 8) size.unshift(rest & 0xff);
  const length = content.length < 0x80 ? [content.length] : [0x80 + size.length, ...size];
  return Buffer.concat([Buffer.from([tag, ...length]), content]);
}
