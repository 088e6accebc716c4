import type { CertificateConfig } from '../certificates/job.js';
import type { ClusterSource } from '../clusters/settings.js';
import { sourceProvider } from '../clusters/sources/index.js';
import type { Config } from '../config/config.js';
import { hubPermissions as toStoreRenewed } from '../credentials/permissions.js';
import { allow, type Permission, withoutCovered } from '../job/permission.js';
import { SECRETS } from '../kube/resources/secrets.js';
import { onSources } from './permissions.js';

/** What the clusters' credentials, the bundles' sources and the issuers need in the hub. RBAC cannot confine a list to a label. */
export function hubPermissions({
  clusters = [],
  certificates,
  trustBundles = [],
}: Pick<Config, 'clusters' | 'certificates' | 'trustBundles'>): Permission[] {
  return withoutCovered([
    ...clusters.flatMap(toRead),
    ...clusters.flatMap(toStoreRenewed),
    ...trustBundles.flatMap((bundle) => onSources(['get'], bundle, 'hub')),
    ...certificates.flatMap(toReadIssuer),
  ]);
}

function toReadIssuer({ issuer, issuerBundle }: CertificateConfig): Permission[] {
  if (issuer?.kind === 'caSecret') return allow(['get'], SECRETS, issuer.secret);
  return issuerBundle ? onSources(['get'], issuerBundle, 'hub') : [];
}

function toRead(source: ClusterSource): Permission[] {
  return sourceProvider(source.type)
    .hubRights(source)
    .flatMap(({ verbs, resource, namespace }) => allow(verbs, resource, { namespace }));
}
