// What is read only when the Secret or the callers give cause, so that a healthy sweep pays nothing
// for it. Each read may lack its right, and is then left out with a warning.

import type { KubeApi, NamespacedName } from '../../kube/api.js';
import { requestFailure } from '../../kube/errors.js';
import { SERVICES } from '../../kube/resources/core.js';
import { SECRETS, secretText } from '../../kube/resources/secrets.js';
import { readCertificates } from '../../pki/certificate.js';
import { paths } from '../../pki/chain.js';
import { covers } from '../../pki/names.js';
import type { Caller, Snapshot } from '../plan/snapshot.js';
import type { CertificateSpec } from '../spec.js';
import type { Server } from '../apply/attribution.js';
import { likelyNames, MAX_SEARCHED } from './likely-secrets.js';

export const GRANT = 'Apply the output of certrotor manifests.';

export interface CrossChecks extends Pick<Snapshot, 'missingServices' | 'servedFrom'> {
  readonly warnings: readonly string[];
}

async function findMissing(
  api: KubeApi,
  services: readonly NamespacedName[],
): Promise<NamespacedName[]> {
  const found = await Promise.all(services.map((at) => api.get(SERVICES, at)));
  return services.filter((_, index) => !found[index] || found[index].metadata.deletionTimestamp);
}

/** Another Secret of the namespace, with a certificate that these callers accept. */
async function findServing(
  api: KubeApi,
  { secret }: CertificateSpec,
  callers: readonly Caller[],
): Promise<string | undefined> {
  const isAccepted = (text: string): boolean => {
    const chain = readCertificates(text);
    return callers.some(
      ({ host, bundle }) =>
        chain[0] && covers(chain[0].names, host) && paths(chain, bundle.certificates).length > 0,
    );
  };
  const others = (await likelyNames(api, secret.namespace)).filter((name) => name !== secret.name);
  for (const name of others.slice(0, MAX_SEARCHED)) {
    const other = await api.get(SECRETS, { namespace: secret.namespace, name });
    if (other && Object.values(secretText(other)).some(isAccepted)) return name;
  }
  return undefined;
}

export async function crossCheck(
  api: KubeApi,
  spec: CertificateSpec,
  callers: readonly Caller[],
  { chains: [chain] }: Server,
  hasRecord: boolean,
): Promise<CrossChecks> {
  const warnings: string[] = [];
  const ifAllowed = <T>(
    read: Promise<T>,
    warning: (cause: string) => string,
  ): Promise<T | undefined> =>
    read.catch((error: unknown) => {
      const failure = requestFailure(error);
      if (failure.code !== 'Forbidden') throw failure;
      return void warnings.push(warning(failure.message));
    });

  const hasLeaf = Boolean(chain?.length);
  // An uninstall takes the Secret or the webhooks along, and leaves the CRDs.
  const mayBeGone =
    !hasLeaf || callers.every(({ object }) => object.startsWith('CustomResourceDefinition/'));
  const missingServices = mayBeGone
    ? await ifAllowed(
        findMissing(api, spec.services),
        (cause) =>
          `Whether the product is installed was judged by its callers alone: ${cause}. ${GRANT}`,
      )
    : undefined;

  const mayBeMisspelt =
    !hasLeaf &&
    !hasRecord &&
    spec.awaitInstall !== false &&
    callers.some(({ bundle }) => bundle.certificates.length > 0);
  const servedFrom = mayBeMisspelt
    ? await ifAllowed(
        findServing(api, spec, callers),
        (cause) =>
          `The callers trust a CA, and this Secret had no certificate. Check that it is the one that the pods mount, since no other could be looked at: ${cause}.`,
      )
    : undefined;
  return { missingServices, servedFrom, warnings };
}
