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
  bitString: 0x03,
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

const CONSTRUCTED = 0x20;
/** By tag, the first bytes that BER allows and DER does not: of a boolean, an integer and an identifier. */
const PADDED = new Map([
  [0x01, /^(?!00$|ff$)/],
  [0x02, /^(00[0-7]|ff[89a-f]|$)/],
  [0x06, /^(..)*[0-7].80|^80|[89a-f].$|^$/],
]);

/** OpenSSL reads BER, and Go only the one shortest encoding. */
export function isDer(bytes: Buffer): boolean {
  return elements(bytes).every(({ tag, content, encoded }) => {
    const { length } = content;
    const header = length < 0x80 ? 2 : 2 + Math.ceil(length.toString(16).length / 2);
    if (encoded.length !== header + length) return false;
    if (tag === TAG.bitString) return (content.at(-1) ?? 1) % 2 ** (content[0] ?? 1) === 0;
    return tag & CONSTRUCTED ? isDer(content) : !PADDED.get(tag)?.test(content.toString('hex'));
  });
}

/** The tags alone, in hex, such as `30<0102>` for a SEQUENCE of a boolean and an integer. */
export function outline(bytes: Buffer, depth: number): string {
  const inner = ({ tag, content }: Element): string =>
    tag & CONSTRUCTED && depth > 0 ? `<${outline(content, depth - 1)}>` : '';
  return elements(bytes)
    .map((element) => element.encoded.toString('hex', 0, 1) + inner(element))
    .join('');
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
    (century + text)
      .replace(/^\d{12}(?!\d)/, (minute) => `${minute}00`)
      .replace(/^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(Z|[+-]\d{4})$/, '$1-$2-$3T$4:$5:$6$7'),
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
