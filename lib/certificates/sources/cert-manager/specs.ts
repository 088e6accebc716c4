// A Certificate as the planner takes it.

import type { Issuer } from '../../issuer.js';
import type { Run } from '../../../job/run.js';
import { idOf, type NamespacedName } from '../../../kube/api.js';
import { covers } from '../../../pki/names.js';
import type { CertificateSpec } from '../../spec.js';
import { type Admitted, ancestorsOf, type CertificateObject } from './catalogue.js';
import { type CertManager, clusterCaIssuer, SELF_SIGNED } from './issuers.js';
import type { Survey } from './survey.js';

/** How many leaves' lifetimes a CA of its own lasts, at least. */
const LEAVES_IN_A_CA = 4;

/** Enough to judge it, and to tell its callers from those of others. */
export function monitoredSpec(
  entry: CertificateObject,
  secret: NamespacedName,
  { callers, twinned }: Survey,
  { template }: CertManager,
): CertificateSpec {
  const own = callers.get(entry) ?? [];
  const services = own.flatMap(({ service, host }) =>
    service && covers(entry.names, host)
      ? { namespace: service.namespace, name: service.name }
      : [],
  );
  return {
    ...template,
    ...entry.lifetime,
    name: entry.name,

    mode: 'monitor',
    secret,
    services: [...new Map(services.map((service) => [idOf(service), service])).values()],
    dnsNames: entry.names.dns.map((name) => name.toLowerCase()),
    targets: own.map(({ source: { kind, name }, webhook }) => ({ kind, name, webhook })),
    keys: { cert: 'tls.crt', key: 'tls.key', ca: 'ca.crt' },
    createSecret: 'always',
    takes: 'any',
    purpose: entry.isCa ? 'ca' : 'any',
    names: 'observed',
    targetMatch: 'exact',
    unknownCas: 'keep',
    // Its callers may be served by another Certificate of the same CA.
    earlierCas:
      twinned.has(entry) || own.some(({ host }) => !covers(entry.names, host))
        ? 'untilExpiry'
        : 'untilLastLeaf',
    advice: {
      addNames: (hosts) => `Add ${hosts} to the Certificate`,
      addTrust: `Annotate it with cert-manager.io/inject-ca-from: ${entry.name}`,
    },
  };
}

export function servedSpec(
  run: Run,
  entry: CertificateObject,
  admitted: Admitted,
  survey: Survey,
  settings: CertManager,
): CertificateSpec {
  const { secret, request, duration } = admitted;
  const { ca } = settings.template;
  const caDuration = Math.max(ca.duration, LEAVES_IN_A_CA * duration);
  return {
    ...monitoredSpec(entry, secret, survey, settings),
    mode: 'manage',
    // The annotations that would show another owner are ours, or those of one that is gone.
    takeOver: true,
    exactLeaf: request,
    issuer: issuerOf(run, entry, admitted, survey),
    dependents: [...(entry.isCa ? survey.callers : [])].flatMap(([other, callers]) =>
      other.secret && ancestorsOf(other, survey.catalogue).includes(entry)
        ? { secret: other.secret, callers }
        : [],
    ),
    // It is replaced while it can still sign a leaf of the whole duration.
    ca: {
      duration: caDuration,
      renewBefore: { milliseconds: Math.max(caDuration / 3, duration) },
      maxOverlap: ca.maxOverlap,
    },
  };
}

function issuerOf(
  run: Run,
  entry: CertificateObject,
  { signing }: Admitted,
  { catalogue, isDialled }: Survey,
): Issuer | undefined {
  if (signing.kind === 'configured') return signing.issuer;
  if (signing.kind === 'selfSigned')
    return entry.isCa || !isDialled(entry) ? SELF_SIGNED : undefined;
  return clusterCaIssuer(run, signing.secret, ancestorsOf(entry, catalogue).length > 0);
}
