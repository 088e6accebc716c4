// What a TLS server can load and its client accepts. It shares no code with lib/pki.
import { createPrivateKey, type X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { certificatesIn, type Pair } from '../../../support/pki.js';

const SERVER_AUTH = '1.3.6.1.5.5.7.3.1';

function remembering<T>(known: Map<string, T>, key: string, compute: () => T): T {
  if (known.size > 5000) known.clear();
  return known.get(key) ?? known.set(key, compute()).get(key)!;
}
const parsed = new Map<string, X509Certificate[]>();
const signatures = new Map<string, boolean>();
const pairs = new Map<string, boolean>();

export const entriesOf = ({ cert, key }: Pair) => ({ 'tls.crt': cert, 'tls.key': key });

export const parse = (pem: string): X509Certificate[] =>
  pem
    .split(/(?=-----BEGIN)/)
    .flatMap((block) => remembering(parsed, block, () => certificatesIn(block)));

export const signed = (child: X509Certificate, ca: X509Certificate) =>
  remembering(
    signatures,
    child.fingerprint256 + ca.fingerprint256,
    () => child.issuer === ca.subject && child.verify(ca.publicKey),
  );

export const isPair = ({ cert, key }: Pair) =>
  remembering(pairs, cert + key, () => parse(cert)[0]!.checkPrivateKey(createPrivateKey(key)));

export const startOf = ({ validFrom }: X509Certificate) => Date.parse(validFrom);
export const endOf = ({ validTo }: X509Certificate) => Date.parse(validTo);

export function covers(chain: string, host: string): boolean {
  const [leaf] = parse(chain);
  return Boolean(isIP(host) ? leaf?.checkIP(host) : leaf?.checkHost(host, { subject: 'never' }));
}

export function verifies(chain: string, host: string, roots: X509Certificate[], now: number) {
  const inDate = (each: X509Certificate) => startOf(each) <= now && now < endOf(each);
  // Node's `keyUsage` is the extended one, and is missing where any use is allowed.
  const mayServe = ({ keyUsage }: { keyUsage?: string[] }) =>
    keyUsage?.includes(SERVER_AUTH) ?? true;
  const leadsToRoot = ([first, ...rest]: X509Certificate[]): boolean =>
    first !== undefined &&
    inDate(first) &&
    mayServe(first) &&
    (roots.some((root) => inDate(root) && signed(first, root)) ||
      (rest[0] !== undefined && signed(first, rest[0]) && leadsToRoot(rest)));
  return leadsToRoot(parse(chain)) && covers(chain, host);
}
