import { type Certificate, flawOf, readCertificates } from './certificate.js';
import { isStrictPem, toPem } from './pem.js';

/** Certificates as a set: order and repetition mean nothing. */
export type Bundle = readonly Certificate[];

export function same(a: Certificate | undefined, b: Certificate | undefined): boolean {
  return a !== undefined && a.fingerprint === b?.fingerprint;
}

export function holds(bundle: Bundle, certificate: Certificate): boolean {
  return bundle.some((member) => same(member, certificate));
}

/** Each certificate once, where it first appears. */
export function union(...bundles: Bundle[]): Certificate[] {
  return [...new Map(bundles.flat().map((member) => [member.fingerprint, member])).values()];
}

export function without(bundle: Bundle, others: Bundle): Certificate[] {
  const unwanted = new Set(others.map(({ fingerprint }) => fingerprint));
  return bundle.filter(({ fingerprint }) => !unwanted.has(fingerprint));
}

export function sameSet(a: Bundle, b: Bundle): boolean {
  return without(a, b).length === 0 && without(b, a).length === 0;
}

export function bundlePem(bundle: Bundle): string {
  return bundle.map(({ der }) => toPem('CERTIFICATE', der)).join('');
}

/** PEM text as it was found in a cluster. */
export interface FoundBundle {
  readonly text: string;
  /** Those that Go can read. It passes over the others, and so they are not written back. */
  readonly certificates: Bundle;
  /** False when the API server would miss some of them. */
  readonly wellFormed: boolean;
}

export function readBundle(text: string): FoundBundle {
  const certificates = readCertificates(text).filter((each) => !flawOf(each, 'unreadable'));
  return { text, certificates, wellFormed: isStrictPem(text) };
}

/** What a client that is given this text can be relied on to trust. */
export function effective({ certificates, wellFormed }: FoundBundle): Bundle {
  return wellFormed ? certificates : [];
}
