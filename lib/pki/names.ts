import { isIP, SocketAddress } from 'node:net';
import { type Element, elements, encode, members, nth, TAG } from './der.js';

export interface Names {
  readonly dns: readonly string[];
  /** As `canonicalIp` writes them. */
  readonly ip: readonly string[];
  readonly uri: readonly string[];
  readonly email: readonly string[];
}

/** DNS subtrees, and IP ranges as an address followed by its mask. */
export interface Subtrees {
  readonly dns: readonly string[];
  readonly ip: readonly Buffer[];
  readonly uri: readonly string[];
  readonly email: readonly string[];
}

export interface NameConstraints {
  readonly permitted: Subtrees;
  readonly excluded: Subtrees;
}

export const NO_NAMES: Names = { dns: [], ip: [], uri: [], email: [] };
const NAME_TAG = { email: 0x81, dns: 0x82, uri: 0x86, ip: 0x87 } as const;

export function canonicalIp(address: string): string {
  if (isIP(address) !== 6) return address;
  const short = new SocketAddress({ address, family: 'ipv6' }).address;
  return short.replace(/^::ffff:(?=\d+\.)/, '');
}

export function ipBytes(address: string): Buffer {
  if (isIP(address) === 4) return Buffer.from(address.split('.').map(Number));
  const [head = [], tail = []] = new URL(`http://[${address}]`).hostname
    .slice(1, -1)
    .split('::')
    .map((half) => half.split(':').filter(Boolean));
  const zeros = Array<string>(8 - head.length - tail.length).fill('');
  return Buffer.from([...head, ...zeros, ...tail].map((g) => g.padStart(4, '0')).join(''), 'hex');
}

function ipText(bytes: Buffer): string {
  if (bytes.length === 4) return bytes.join('.');
  if (bytes.length !== 16) throw new RangeError('not an IP address');
  return canonicalIp(bytes.toString('hex').replace(/.{4}(?!$)/g, '$&:'));
}

function ofType(names: readonly Element[], type: keyof Names): Buffer[] {
  return names.filter(({ tag }) => tag === NAME_TAG[type]).map(({ content }) => content);
}

export function readNames(extension: Buffer): Names {
  const names = members(extension);
  return {
    dns: ofType(names, 'dns').map(String),
    ip: ofType(names, 'ip').map(ipText),
    uri: ofType(names, 'uri').map(String),
    email: ofType(names, 'email').map(String),
  };
}

export function readNameConstraints(extension: Buffer): NameConstraints {
  const subtrees = (tag: number): Subtrees => {
    const bases = members(extension)
      .filter((list) => list.tag === tag)
      .flatMap((list) => elements(list.content))
      .map((subtree) => nth(elements(subtree.content), 0));
    const text = (type: keyof Names): string[] => ofType(bases, type).map(String);
    return { dns: text('dns'), ip: ofType(bases, 'ip'), uri: text('uri'), email: text('email') };
  };
  return { permitted: subtrees(0xa0), excluded: subtrees(0xa1) };
}

export function writeNameConstraints({ permitted, excluded }: NameConstraints): Buffer {
  const subtrees = (tag: number, lists: Subtrees): Buffer[] => {
    const bases = (['dns', 'ip', 'uri', 'email'] as const).flatMap((type) =>
      lists[type].map((base) => encode(TAG.sequence, encode(NAME_TAG[type], Buffer.from(base)))),
    );
    return bases.length > 0 ? [encode(tag, ...bases)] : [];
  };
  return encode(TAG.sequence, ...subtrees(0xa0, permitted), ...subtrees(0xa1, excluded));
}

/** Whether a client that dials `host` accepts these names. The common name never counts. */
export function covers(names: Names, host: string): boolean {
  if (isIP(host)) return names.ip.includes(canonicalIp(host));
  const wanted = host.toLowerCase();
  const wildcard = wanted.replace(/^[^.]+(?=\.)/, '*');
  return names.dns.some((name) => [wanted, wildcard].includes(name.toLowerCase()));
}

function inDnsSubtree(dnsName: string, subtree: string): boolean {
  const [name, base] = [dnsName.toLowerCase(), subtree.toLowerCase()];
  if (base === '' || base.startsWith('.')) return name.endsWith(base);
  return name === base || name.endsWith(`.${base}`);
}

function inIpRange(address: string, range: Buffer): boolean {
  const bytes = ipBytes(address);
  return (
    range.length === 2 * bytes.length &&
    bytes.every(
      (byte, i) => ((byte ^ range.readUInt8(i)) & range.readUInt8(bytes.length + i)) === 0,
    )
  );
}

/** Go checks every name of the leaf against a CA's constraints, not only the one dialled. */
export function permits({ permitted, excluded }: NameConstraints, names: Names): boolean {
  const check = <T>(
    name: string,
    yes: readonly T[],
    no: readonly T[],
    within: (name: string, subtree: T) => boolean,
  ): boolean =>
    (yes.length === 0 || yes.some((subtree) => within(name, subtree))) &&
    !no.some((subtree) => within(name, subtree));
  return (
    names.dns.every((name) => check(name, permitted.dns, excluded.dns, inDnsSubtree)) &&
    names.ip.every((name) => check(name, permitted.ip, excluded.ip, inIpRange))
  );
}
