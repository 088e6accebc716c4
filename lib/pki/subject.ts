import { elements, encode, members, nth, TAG } from './der.js';

/** The last arc of each, under 2.5.4, in the order in which Go writes them. */
const ATTRIBUTES = {
  C: 6,
  ST: 8,
  L: 7,
  STREET: 9,
  POSTALCODE: 17,
  O: 10,
  OU: 11,
  CN: 3,
  SERIALNUMBER: 5,
};
const STRING = { utf8: 0x0c, printable: 0x13 } as const;
const PRINTABLE = /^[A-Za-z\d '()+,./:=?-]*$/;
const OBJECT_ID = 0x06;

export type SubjectParts = Partial<Record<keyof typeof ATTRIBUTES, readonly string[] | undefined>>;

export function encodeSubject(parts: SubjectParts): Buffer {
  const given = new Map(Object.entries(parts));
  const attributes = Object.entries(ATTRIBUTES).flatMap(([name, arc]) =>
    (given.get(name) ?? []).map((text) => {
      const value = encode(
        PRINTABLE.test(text) ? STRING.printable : STRING.utf8,
        Buffer.from(text),
      );
      return encode(
        TAG.set,
        encode(TAG.sequence, encode(OBJECT_ID, Buffer.of(0x55, 4, arc)), value),
      );
    }),
  );
  return encode(TAG.sequence, ...attributes);
}

/** Whatever their order, their grouping and their type of string. */
export function haveSameAttributes(first: Buffer, second: Buffer): boolean {
  const [a, b] = [first, second].map((subject) =>
    members(subject)
      .flatMap(({ content }) => elements(content))
      .map(({ content }) => elements(content))
      .map((pair) => [0, 1].map((index) => nth(pair, index).content.toString('hex')).join())
      .sort()
      .join(' '),
  );
  return a === b;
}
