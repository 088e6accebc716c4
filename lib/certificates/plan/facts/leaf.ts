import type { Finding, LeafFault } from '../../../job/reasons.js';
import type { Bundle } from '../../../pki/bundle.js';
import { type Certificate, flawOf, isExpired } from '../../../pki/certificate.js';
import { allowsServerAuth, isCurrent, isForServers, type Path, paths } from '../../../pki/chain.js';
import { covers } from '../../../pki/names.js';
import { flawInChain, flawInHandshake } from '../../../servers/tls.js';
import { timestamp } from '../../../util/time.js';
import { type CertificateSpec, requiredNames } from '../../spec.js';
import type { Contents } from './layout.js';

/** The pair in the Secret, judged against every CA in sight. */
export interface Leaf {
  readonly certificate: Certificate | undefined;
  /** Its way to a CA that is in date and not retired. */
  readonly path: Path | undefined;
  /** The first thing wrong with it. */
  readonly fault: Finding<LeafFault> | undefined;
  /** It matches its key and Go can read it, so pods will come to serve it. */
  readonly loads: boolean;
  /** A pod could load it and some client accept it, whatever else it lacks. */
  readonly works: boolean;
  /** It is certain that a pod which serves it fails every call. */
  readonly fails: boolean;
}

interface Evidence {
  readonly contents: Contents;
  /** In order of preference. */
  readonly cas: Bundle;
  readonly retiredKeys: readonly string[];
  readonly spec: CertificateSpec;
  /** What its callers dial. Undefined if not all of them could be seen. */
  readonly hosts: readonly string[] | undefined;
  readonly now: number;
}

export function judgeLeaf({ contents, cas, retiredKeys, spec, hosts, now }: Evidence): Leaf {
  const { chain, key, layout } = contents;
  const [certificate] = chain;
  if (!certificate || !contents.chainIsWellFormed) {
    const fault: Finding<LeafFault> = contents.isEmpty
      ? { reason: 'CertificateMissing', message: `the Secret has no certificate in ${layout.cert}` }
      : { reason: 'CertificateUnreadable', message: `${layout.cert} is not a PEM certificate` };
    return {
      certificate: undefined,
      path: undefined,
      fault,
      loads: false,
      works: false,
      fails: false,
    };
  }

  // What was asked for need not be a server's certificate. Any caller still shows that it must be.
  const isForServer = spec.purpose === 'server';
  const spoilt = flawInHandshake(chain);
  const all = spoilt ? [] : paths(chain, cas).filter((way) => !isForServer || isForServers(way));
  const allowed = all.filter(
    ({ certificates }) => !certificates.some(({ keyId }) => retiredKeys.includes(keyId)),
  );
  // A CA that has kept its key also chains to its predecessor, which is the one to be replaced.
  if (spec.purpose === 'ca') allowed.sort((a, b) => a.certificates.length - b.certificates.length);
  const path = allowed.find((way) => isCurrent(way, now));
  const matches = key?.matches(certificate) ?? false;
  const loads = matches && !flawOf(certificate, 'unreadable');
  const required = requiredNames(spec);
  const missing = required.filter((name) => !covers(certificate.names, name));
  const { dns, ip } = certificate.names;

  const checks: (Finding<LeafFault> & { readonly found: boolean })[] = [
    {
      reason: 'CertificateUnreadable',
      found: spoilt !== undefined,
      message: `the certificate ${spoilt}`,
    },
    {
      reason: 'Expired',
      found: isExpired(certificate, now),
      message: `the certificate expired at ${timestamp(certificate.notAfter)}`,
    },
    {
      reason: 'RetiredCA',
      found: all.length > 0 && allowed.length === 0,
      message: 'the certificate was signed by a CA that has been retired',
    },
    {
      reason: 'Untrusted',
      found: all.length === 0,
      message: `the certificate ${(all.length === 0 && flawInChain(chain, cas)) || 'does not chain to any CA in the Secret, the record or a caBundle'}`,
    },
    {
      reason: 'NotYetValid',
      found: now < certificate.notBefore,
      message: `the certificate is not valid until ${timestamp(certificate.notBefore)}`,
    },
    {
      reason: 'CAExpired',
      found: !path,
      message: 'the CA of the certificate has expired, or is not valid yet',
    },
    {
      reason: 'NoSubjectAltName',
      found: isForServer && dns.length + ip.length === 0,
      message:
        'the certificate has no subject alternative name, and the API server ignores the common name',
    },
    {
      reason: 'KeyMismatch',
      found: !matches,
      message: `${layout.key} is not the key of the certificate`,
    },
    {
      reason: 'WrongUsage',
      found: isForServer && !allowsServerAuth(certificate),
      message: 'the certificate does not allow server authentication',
    },
    {
      reason: 'NameMissing',
      found: missing.length > 0,
      message: `the certificate does not cover ${missing.join(', ')}`,
    },
  ];
  const fault = checks.find(({ found }) => found);
  const coversNothing =
    isForServer && ![...required, ...(hosts ?? [])].some((name) => covers(certificate.names, name));
  const tooEarly = certificate.notBefore > now + spec.propagationDelay;

  return {
    certificate,
    path,
    fault: fault && { reason: fault.reason, message: fault.message },
    loads,
    works: !fault || (fault.reason === 'NameMissing' && !coversNothing),
    fails:
      isExpired(certificate, now) || tooEarly || !path || (coversNothing && hosts !== undefined),
  };
}
