import { z } from 'zod';
import type { KubeApi } from '../api.js';
import { KubeError } from '../errors.js';

const VERSIONS = ['v1', 'v1beta1'];

/** Without `extra`, which holds the credential's own serial number. */
const userInfo = z.object({
  username: z.string(),
  uid: z.string().default(''),
  groups: z.array(z.string()).default([]),
});
const schema = z.object({ status: z.object({ userInfo }) });

/** Who the server takes us for. Undefined if it will not say, as before Kubernetes 1.28. */
export async function userInfoOf(api: KubeApi): Promise<z.infer<typeof userInfo> | undefined> {
  for (const version of VERSIONS) {
    const apiVersion = `authentication.k8s.io/${version}`;
    const reviews = { kind: 'SelfSubjectReview', apiVersion, plural: 'selfsubjectreviews', schema };
    try {
      return (await api.create(reviews, {}, {})).status.userInfo;
    } catch (error) {
      if (!(error instanceof KubeError && ['NotFound', 'Forbidden'].includes(error.code)))
        throw error;
    }
  }
  return undefined;
}
