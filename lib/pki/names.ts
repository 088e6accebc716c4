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
  const relative = wanted.replace(/\.$/, '');
  const patterns = [wanted, relative, relative.replace(/^[^.]+(?=\.)/, '*')];
  return names.dns.some((name) => patterns.includes(name.toLowerCase()));
}

/** All that Go asks of one: no empty label, and no space. */
function isDomain(text: string): boolean {
  return /^[!-~]*$/.test(text) && !/^\.|\.\.|\.$/.test(text);
}

/** With its port. Empty for a URI that has no host, and undefined for one that Go cannot parse. */
export function uriHost(uri: string): string | undefined {
  const [, scheme, authority, path = '', query = '', fragment = ''] =
    /^([a-z][a-z\d+.-]*:)?(?:\/\/([^/?#]*))?([^?#]*)([^#]*)(.*)$/is.exec(uri) ?? [];
  const isOpaque = scheme !== undefined && authority === undefined && !path.startsWith('/');
  const escaped = [authority, isOpaque ? '' : path, fragment].join(' ');
  const [, host] =
    /^(?:[\w.~!$&'()*+,;=:%@-]*@)?((?:[\w.~!$&'()*+,;=:<>"[\]-]|%25)*)$/.exec(authority ?? '') ??
    [];
  const isWellFormed =
    !/[^ -~]/.test(path + query) &&
    !/%(?![\da-f]{2})/i.test(escaped) &&
    (isOpaque || !/^[^/]*:/.test(path)) &&
    /^([^[]*\[.*\](:\d*)?|[^[]*:\d*|[^[:]*)$/.test(host ?? '');
  return host !== undefined && isWellFormed && isDomain(host) ? host : undefined;
}

function mailbox(address: string): { local: string; domain: string } | undefined {
  const [, quoted, plain, domain = '.'] =
    /^(?:"((?:[^"\\\t\r\n]|\\.)*)"|((?:\\.|[\w!#$%&'*+/=?^`{|}~.-])+))@(.*)$/.exec(address) ?? [];
  const local = (quoted ?? plain ?? '').replace(/\\(.)/g, '$1');
  const isValid = isDomain(domain) && (!plain || !/^\.|\.\.|\.$/.test(local));
  return isValid ? { local, domain: domain.toLowerCase() } : undefined;
}

/** Undefined for a type that Go does not compare, such as a directory name. */
export function isConstraintReadable({ tag, content }: Element): boolean | undefined {
  const text = content.toString('latin1');
  const isSubtree = isDomain(text.replace(/^\.(?=.)/, ''));
  if (tag === NAME_TAG.dns) return isSubtree;
  if (tag === NAME_TAG.uri) return isSubtree && !isIP(text);
  if (tag === NAME_TAG.email) return text.includes('@') ? mailbox(text) !== undefined : isSubtree;
  if (tag !== NAME_TAG.ip) return undefined;
  const mask = content.subarray(content.length / 2).toString('hex');
  return [8, 32].includes(content.length) && /^f*[8ce]?0*$/.test(mask);
}

function inDomain(dnsName: string, subtree: string): boolean {
  const [name, base] = [dnsName.toLowerCase(), subtree.toLowerCase()];
  if (base === '' || base.startsWith('.')) return name.endsWith(base);
  return name === base || name.endsWith(`.${base}`);
}

function inIpRange(bytes: Buffer, range: Buffer): boolean {
  return (
    range.length === 2 * bytes.length &&
    bytes.every(
      (byte, i) => ((byte ^ range.readUInt8(i)) & range.readUInt8(bytes.length + i)) === 0,
    )
  );
}

/**
 * Go checks every name against a CA's constraints, not only the one dialled. With `inEveryGo`, the
 * strictest version decides, and otherwise the most lenient.
 */
export function permits(
  { permitted, excluded }: NameConstraints,
  { names, encodedNames }: { names: Names; encodedNames?: Buffer | undefined },
  inEveryGo = false,
): boolean {
  const passes = <T>(yes: readonly T[], no: readonly T[], within: (base: T) => boolean): boolean =>
    (yes.length === 0 || yes.some(within)) && !no.some(within);
  // Since 1.24.11, a wildcard is refused where an excluded name's parent holds it.
  const mayOverlap = (name: string, no: readonly string[]): boolean =>
    inEveryGo &&
    name.startsWith('*') &&
    no.some((base) => inDomain(name, base.replace(/^\.?[^.]*\.?/, '')));
  const allows = (type: 'dns' | 'uri' | 'email', domain: string, local?: string): boolean =>
    !mayOverlap(domain, excluded[type]) &&
    passes(permitted[type], excluded[type], (base) => {
      const whole = type === 'email' ? mailbox(base) : undefined;
      return whole ? whole.local === local && whole.domain === domain : inDomain(domain, base);
    });
  const allowsUri = (uri: string): boolean => {
    const host = uriHost(uri)?.replace(/:\d*$/, '') ?? '';
    if (host !== '' && isDomain(host) && !isIP(host) && !/[[:]/.test(host))
      return allows('uri', host);
    // Go 1.26 refuses it under any constraint, and earlier versions under one on URIs.
    return !inEveryGo && permitted.uri.length + excluded.uri.length === 0;
  };
  // An IPv4 address that is encoded in 16 bytes is in no IPv4 range.
  const ips =
    encodedNames && names.ip[0] ? ofType(members(encodedNames), 'ip') : names.ip.map(ipBytes);
  return (
    names.dns.every((name) => isDomain(name) && allows('dns', name)) &&
    names.uri.every(allowsUri) &&
    names.email.map(mailbox).every((box) => box && allows('email', box.domain, box.local)) &&
    ips.every((ip) => passes(permitted.ip, excluded.ip, (range) => inIpRange(ip, range)))
  );
}
