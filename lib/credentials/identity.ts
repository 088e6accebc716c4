import { z } from 'zod';
import type { KubeApi } from '../kube/api.js';
import { KubeError } from '../kube/errors.js';
import { isAllowed } from '../kube/resources/access-review.js';

const VERSIONS = ['v1', 'v1beta1'];

/** Without `extra`, which holds the credential's own serial number. */
const userInfo = z.object({
  username: z.string(),
  uid: z.string().default(''),
  groups: z.array(z.string()).default([]),
});
const schema = z.object({ status: z.object({ userInfo }) });

/**
 * Who the server takes us for, as text to compare. Undefined if it will not say, as before
 * Kubernetes 1.28. Rejects unless we are signed in.
 */
export async function whoAmI(api: KubeApi): Promise<string | undefined> {
  for (const version of VERSIONS) {
    const apiVersion = `authentication.k8s.io/${version}`;
    const reviews = { kind: 'SelfSubjectReview', apiVersion, plural: 'selfsubjectreviews', schema };
    try {
      const { username, uid, groups } = (await api.create(reviews, {}, {})).status.userInfo;
      return JSON.stringify({ username, uid, groups: groups.toSorted() });
    } catch (error) {
      if (!(error instanceof KubeError && ['NotFound', 'Forbidden'].includes(error.code)))
        throw error;
    }
  }
  // The answer does not matter: an anonymous user may not even ask.
  await isAllowed(api, { verb: 'get', group: '', resource: 'namespaces' });
  return undefined;
}
