import type { KubeApi } from '../kube/api.js';
import { isAllowed } from '../kube/resources/access-review.js';
import { userInfoOf } from '../kube/resources/self-review.js';

/** As text to compare. Undefined if the server will not say. Rejects unless we are signed in. */
export async function whoAmI(api: KubeApi): Promise<string | undefined> {
  const user = await userInfoOf(api);
  if (user) return JSON.stringify({ ...user, groups: user.groups.toSorted() });
  // The answer does not matter: an anonymous user may not even ask.
  await isAllowed(api, { verb: 'get', group: '', resource: 'namespaces' });
  return undefined;
}
