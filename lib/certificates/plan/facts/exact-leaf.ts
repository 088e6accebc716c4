// A certificate that an object in the cluster asks for is to be just that, whatever the last one was.

import type { Certificate } from '../../../pki/certificate.js';
import { isSelfSigned } from '../../../pki/chain.js';
import { keyTypeIn, type PrivateKey } from '../../../pki/key.js';
import { isOurs, issuedAt } from '../../../pki/spec.js';
import { haveSameAttributes } from '../../../pki/subject.js';
import { MINUTE } from '../../../util/time.js';
import type { Situation } from '../situation.js';

/** Tools date a certificate back by a little, each in its own way. */
const LEEWAY = { share: 0.02, least: 5 * MINUTE };

const leewayOf = (duration: number): number => Math.max(duration * LEEWAY.share, LEEWAY.least);

function areAlike(first: readonly string[], second: readonly string[]): boolean {
  const [a, b] = [first, second].map((list) =>
    JSON.stringify([...new Set(list.map((text) => text.toLowerCase()))].sort()),
  );
  return a === b;
}

/** No certificate outlives its CA, so one that ends with it may be shorter than was asked. */
export function endsWithItsCa({ leaf: { certificate, path } }: Situation): boolean {
  const end = certificate?.notAfter ?? 0;
  return path?.certificates.slice(1).some(({ notAfter }) => notAfter <= end) ?? false;
}

export function lifetimeOf(certificate: Certificate): number {
  return certificate.notAfter - issuedAt(certificate);
}

/** A leaf that was adopted keeps its own lifetime, until someone shortens `duration`. */
export function outlastsDuration({ leaf: { certificate }, record, spec }: Situation): boolean {
  if (!certificate || spec.mode === 'monitor') return false;
  const isShortened = isOurs(certificate) || spec.duration < (record.duration ?? 0);
  return isShortened && lifetimeOf(certificate) > spec.duration + leewayOf(spec.duration);
}

/** The first way in which the pair in the Secret is not what was asked for. */
export function specMismatch(situation: Situation): string | undefined {
  const { spec, leaf, contents, record } = situation;
  const { exactLeaf: request, duration } = spec;
  const { certificate } = leaf;
  if (!request || !certificate) return undefined;
  const { names, keyType } = request;
  const surplus = lifetimeOf(certificate) - duration;
  const matches = {
    names: (['dns', 'ip', 'uri', 'email'] as const).every((type) =>
      areAlike(names[type], certificate.names[type]),
    ),
    subject: haveSameAttributes(request.subject, certificate.subject),
    isCA: request.isCa === certificate.isCa,
    usages:
      request.keyUsage === (certificate.keyUsage ?? 0) &&
      areAlike(request.extendedKeyUsages, certificate.extendedKeyUsages),
    'key algorithm': keyType === keyTypeIn(certificate),
    // Ed25519 has the one encoding.
    'key encoding': keyType === 'ed25519' || request.keyEncoding === contents.key?.encoding,
    duration: Math.abs(surplus) <= leewayOf(duration) || (surplus < 0 && endsWithItsCa(situation)),
    issuer:
      spec.issuer !== undefined ||
      record.delivered?.fingerprint !== certificate.fingerprint ||
      isSelfSigned(certificate),
  };
  return Object.entries(matches).find(([, isSame]) => !isSame)?.[0];
}

/** The Secret's key, where the request keeps it. Whoever asks for a rotation gets a new one. */
export function keyToKeep({ spec, contents: { key }, record }: Situation): PrivateKey | undefined {
  const id = spec.exactLeaf?.keepsKey && !record.requested ? key?.id() : undefined;
  return id === undefined || record.retiredKeys.includes(id) ? undefined : key;
}
