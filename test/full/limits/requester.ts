// Makes one read as the product does, and prints the outcome and the peak of its resident memory.
import { createAuthenticator } from '../../../lib/kube/auth/authenticator.js';
import { connect } from '../../../lib/kube/client.js';
import { listCrds, readConversions } from '../../../lib/servers/conversions.js';
import { NAMESPACES } from '../../../lib/kube/resources/core.js';
import { TARGET_TYPES } from '../../../lib/servers/kinds.js';
import { systemClock } from '../../../lib/util/time.js';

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
  crds: async () => `${(await listCrds(api)).length} CRDs`,
  async targets() {
    const { ValidatingWebhookConfiguration, MutatingWebhookConfiguration, APIService, Provider } =
      TARGET_TYPES;
    const kinds = [
      ValidatingWebhookConfiguration,
      MutatingWebhookConfiguration,
      APIService,
      Provider,
    ];
    const [crds, ...lists] = await Promise.all([
      listCrds(api),
      ...kinds.map((kind) => kind.list(api)),
    ]);
    const cause = await readConversions(api, crds, async () => new Map()).catch(String);
    return `${crds.length} CRDs, ${lists.flat().length} others, ${cause}`;
  },
};

const outcome = await reads[read]!().catch((error) => `${error.code}: ${error.message}`);
api.close();
console.log(JSON.stringify({ outcome, peak: process.resourceUsage().maxRSS * 1024 }));
