import 'reflect-metadata';
import * as x509 from '@peculiar/x509';
import { makeCa, makeLeaf, type Pair, type PairOptions } from '../pki.js';

/** A serving certificate that is its own issuer, with or without CA:TRUE. */
export async function makeSelfSigned(options: PairOptions, { isCa = false } = {}): Promise<Pair> {
  const ca = await makeCa({ days: [-1, 365], ...options });
  const { subject } = new x509.X509Certificate(ca.cert);
  return isCa ? ca : makeLeaf(ca, { ...options, subject, key: ca.key });
}
