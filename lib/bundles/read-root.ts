// One block of a source: a certificate to distribute, one to leave out, or damage.

import { X509Certificate } from 'node:crypto';
import { type Certificate, decodeCertificate, SERVER_AUTH } from '../pki/certificate.js';
import { type Element, elements, nth, objectId, TAG } from '../pki/der.js';

/** No bundle could hold a longer one. */
const LONGEST_BLOCK = 1024 * 1024;
const BIT_STRING = 0x03;
const SIGNED = [TAG.sequence, TAG.sequence, BIT_STRING].join();
/** OpenSSL's X509_CERT_AUX has these two lists of uses, and then names. */
const [TRUSTED, REJECTED] = [TAG.sequence, 0xa0];
const FOR_SERVERS = [SERVER_AUTH, '2.5.29.37.0'];

export interface Omitted {
  readonly subject: string;
  /** Completes "a certificate ...". */
  readonly why: string;
}

/** Undefined unless the block is one whole certificate, with its trust settings if it may have any. */
export function readRoot(body: string, mayHaveTrust: boolean): Certificate | Omitted | undefined {
  if (body.length > LONGEST_BLOCK || /[^A-Za-z\d+/=\s]|=\s*[^=\s]/.test(body)) return undefined;
  try {
    // A parser overlooks what follows a certificate, which could be a key.
    const [signed, trust, ...more] = elements(Buffer.from(body, 'base64'));
    if (signed?.tag !== TAG.sequence || more.length > 0 || (trust && !mayHaveTrust))
      return undefined;
    const parts = elements(signed.content);
    if (parts.map(({ tag }) => tag).join() !== SIGNED) return undefined;

    const subject = (): string => subjectOf(signed.encoded);
    if (trust && !isForServers(trust))
      return { subject: subject(), why: 'whose trust settings rule out servers' };
    const certificate = decodeCertificate(signed.encoded.toString('base64'));
    return certificate ?? { subject: subject(), why: faultOf(nth(parts, 0)) };
  } catch {
    return undefined;
  }
}

/** As OpenSSL decides: a rejection wins, and a list of trusted uses rules out all others. */
function isForServers({ content }: Element): boolean {
  const lists = elements(content);
  const names = (tag: number): boolean | undefined => {
    const list = lists.find((each) => each.tag === tag);
    return list && elements(list.content).some((use) => FOR_SERVERS.includes(objectId(use)));
  };
  return !names(REJECTED) && (names(TRUSTED) ?? true);
}

/** Go's AppendCertsFromPEM passes over such a certificate, but client-go refuses the whole file. */
function faultOf(body: Element): string {
  const serial = elements(body.content).find(({ tag }) => tag === TAG.integer);
  return (serial?.content[0] ?? 0) >= 0x80
    ? 'with a negative serial number, which Go refuses since 1.23'
    : 'with a malformed field';
}

function subjectOf(der: Buffer): string {
  try {
    return new X509Certificate(der).subject.replaceAll('\n', ', ');
  } catch {
    return 'one with no readable subject';
  }
}
