// What certrotor writes is what every current Go accepts, and less. The verdict is another
// question: a chain that is refused here may well work.

import type { Bundle } from './bundle.js';
import { type Certificate, shortId } from './certificate.js';
import { allowsServerAuth, hasLoop, objectionTo } from './chain.js';
import { keyFlaws, nameFlaws, subjectFlaws } from './flaws.js';
import { NO_NAMES } from './names.js';
import type { Template } from './spec.js';

export interface Planned {
  /** Omitted: only the CAs are in question. */
  readonly leaf?:
    Certificate | (Pick<Template, 'names' | 'key'> & Partial<Pick<Template, 'subject'>>);
  /** Its CA, and those above that, up to the one for the caBundles. */
  readonly cas: Bundle;
  readonly isForServers?: boolean;
}

/** It names the certificate and the cause. */
export function whyNotWritable({ leaf, cas, isForServers }: Planned): string | undefined {
  const [flaw] =
    !leaf || 'flaws' in leaf
      ? (leaf?.flaws ?? [])
      : [
          ...nameFlaws(leaf.names),
          ...(Buffer.isBuffer(leaf.subject) ? subjectFlaws(leaf.subject) : []),
          ...(leaf.key ? keyFlaws(leaf.key.publicKey()) : []),
        ];
  if (flaw) return `the new certificate ${flaw.cause}`;
  if (isForServers && leaf && 'flaws' in leaf && hasLoop([leaf, ...cas]))
    return 'the new certificate has the subject, key and names of its CA, which Go takes for a loop';

  for (const [depth, ca] of cas.entries()) {
    const isAnchor = depth === cas.length - 1;
    const below = [leaf ?? { names: NO_NAMES }, ...cas.slice(0, depth)];
    const cause =
      objectionTo(ca, below, { isAnchor, inEveryGo: true }) ??
      ca.flaws.find(({ grade }) => !isAnchor || grade !== 'signature')?.cause ??
      (isForServers && !allowsServerAuth(ca) ? 'may not sign for servers' : undefined);
    if (cause) return `the CA ${describe(ca)} ${cause}`;
  }
  return undefined;
}

function describe(ca: Certificate): string {
  const commonName = /^CN=(.{1,64})/m.exec(ca.x509.subject)?.[1];
  return commonName ? `${shortId(ca)} (${commonName})` : shortId(ca);
}
