import type { Sources, World } from '../bundles/content.js';
import type { CertificateConfig } from '../certificates/job.js';
import type { IssuerState } from '../certificates/plan/snapshot.js';
import type { CertificateSpec } from '../certificates/plan/spec.js';
import type { KubeApi, NamespacedName } from '../kube/api.js';
import { KubeError } from '../kube/errors.js';
import { SECRETS, secretText } from '../kube/resources/secrets.js';
import { UsageError } from '../util/errors.js';
import { readOrganisationCa } from './ca-secret.js';

export type IssuerReader = (
  policy: CertificateSpec,
  cluster: string,
  api: KubeApi,
) => Promise<IssuerState | undefined>;

/** Reads each CA in the hub once for the whole sweep. A failure is that issuer's problem alone. */
export function issuerReader(
  certificates: readonly CertificateConfig[],
  world: () => World,
  sources: () => Sources,
): IssuerReader {
  const fromHub = new Map<string, Promise<IssuerState>>();

  async function readCa(at: NamespacedName): Promise<IssuerState> {
    const where = `the Secret ${at.namespace}/${at.name} in the hub`;
    try {
      const secret = await world().useHub((api) => api.get(SECRETS, at));
      return secret
        ? readOrganisationCa(secretText(secret), where, world().clock.now())
        : { roots: [], problem: `${where} does not exist` };
    } catch (error) {
      if (!(error instanceof KubeError || error instanceof UsageError)) throw error;
      return { roots: [], problem: `${where} cannot be read: ${error.message}` };
    }
  }

  return async ({ name, issuer }, cluster, api) => {
    if (issuer?.kind === 'caSecret') {
      const id = JSON.stringify(issuer.secret);
      const read = fromHub.get(id) ?? readCa(issuer.secret);
      fromHub.set(id, read);
      return read;
    }
    const bundle = issuer && certificates.find((each) => each.name === name)?.issuerBundle;
    const content = bundle && (await sources().content(bundle, { cluster, api }));
    return (
      content &&
      (content.usable
        ? { roots: content.certificates }
        : { roots: [], problem: `issuer.caBundle: ${content.problem.message}` })
    );
  };
}
