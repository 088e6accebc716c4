// Makes one read as the product does, and prints the outcome and the peak of its resident memory.
import { createAuthenticator } from '../../../lib/kube/auth/authenticator.js';
import { connect } from '../../../lib/kube/client.js';
import { NAMESPACES } from '../../../lib/kube/resources/core.js';
import { takeInventory } from '../../../lib/servers/inventory.js';
import { systemClock } from '../../../lib/util/time.js';

const CRD = 'CustomResourceDefinition';
const [read = '', server = '', ca = ''] = process.argv.slice(2);
const login = { kind: 'token', token: 'unused' } as const;
const api = connect(
  { server, ca: { text: ca }, login },
  createAuthenticator(login, { env: {}, clock: systemClock }),
  { requestTimeout: 120_000 },
);

const reads: Record<string, () => Promise<string>> = {
  get: async () => `${(await api.get(NAMESPACES, { name: 'shop' }))?.metadata.name}`,
  list: async () => `${(await api.list(NAMESPACES, { metadataOnly: true })).length} namespaces`,
  async crds() {
    const { crds, unlistable } = await takeInventory(api);
    return unlistable.get(CRD)?.message ?? `${crds?.size} CRDs`;
  },
  async targets() {
    const { crds, objects, unlistable } = await takeInventory(api);
    return `${crds?.size} CRDs, ${objects.size} others, ${unlistable.get(CRD)?.message}`;
  },
};

const outcome = await reads[read]!().catch((error) => `${error.code}: ${error.message}`);
api.close();
console.log(JSON.stringify({ outcome, peak: process.resourceUsage().maxRSS * 1024 }));
