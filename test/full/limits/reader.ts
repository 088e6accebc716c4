// Reads one file as the product does and prints the outcome. It runs in a process with a small heap.
import { readPem } from '../../../lib/bundles/read-pem.js';
import { listKubeconfigSource } from '../../../lib/clusters/sources/kubeconfig.js';
import { loadConfig } from '../../../lib/config/load.js';
import { readBundle } from '../../../lib/pki/bundle.js';
import { readTextFile } from '../../../lib/util/text.js';

const readers: Record<string, (path: string) => Promise<string>> = {
  configuration: async (path) => `${(await loadConfig(path)).certificates.length} certificates`,
  async kubeconfig(path) {
    const found = await listKubeconfigSource({
      type: 'kubeconfig',
      path,
      contexts: [],
      labels: {},
    });
    for (const { credentials } of found) if (credentials instanceof Error) throw credentials;
    return `${found.length} contexts`;
  },
  caBundle: async (path) =>
    `${readBundle(await readTextFile(path)).certificates.length} certificates`,
  source: async (path) =>
    `${readPem(await readTextFile(path), 'It').certificates.length} certificates`,
};

const [kind, ...paths] = process.argv.slice(2);
for (const path of paths) console.log(await readers[kind!]!(path).catch(String));
