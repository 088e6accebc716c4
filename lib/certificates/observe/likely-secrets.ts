import type { KubeApi } from '../../kube/api.js';
import { type Metadata, metadataOnly } from '../../kube/resources/metadata.js';
import { SECRETS } from '../../kube/resources/secrets.js';
import { RECORD_SUFFIX } from '../spec.js';

/** How many Secrets of one namespace are read in the search for a certificate. */
export const MAX_SEARCHED = 50;

/** Managed fields show a Secret's key names, so passwords and Helm releases are not downloaded. */
export async function likelyNames(api: KubeApi, namespace: string): Promise<string[]> {
  const mayHoldCertificate = ({ managedFields = [] }: Metadata): boolean =>
    managedFields.length === 0 ||
    managedFields.some(({ fieldsV1 = {} }) =>
      /"f:data":.*(cert|crt|pem|tls|\bca\b)/i.test(JSON.stringify(fieldsV1)),
    );
  const listed = await api.list(
    { ...SECRETS, schema: metadataOnly },
    {
      namespace,
      metadataOnly: true,
      fieldSelector: 'type!=helm.sh/release.v1,type!=kubernetes.io/service-account-token',
    },
  );
  return listed
    .filter(({ metadata }) => mayHoldCertificate(metadata))
    .map(({ metadata }) => metadata.name)
    .filter((name) => !name.endsWith(RECORD_SUFFIX));
}
