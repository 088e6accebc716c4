import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { CACHE } from './cache.js';
import { condaBin, type Machine } from './conda.js';
import { envtestBin, officialArchive, type Archive } from './envtest.js';

export interface Binaries {
  readonly etcd: string;
  readonly apiServer: string;
}

const PACKAGES = ['kubernetes-server=1.34', 'etcd'];

export function binariesIn(folder: string): Binaries {
  const binaries = { etcd: join(folder, 'etcd'), apiServer: join(folder, 'kube-apiserver') };
  const missing = Object.values(binaries).filter((path) => !existsSync(path));
  if (missing.length > 0) throw new Error(`Cannot find ${missing.join(' or ')}`);
  return binaries;
}

/** etcd and kube-apiserver: from KUBEBUILDER_ASSETS, else conda-forge, else the envtest archive. */
export async function controlPlaneBinaries({
  env = process.env,
  cache = CACHE,
  archive,
}: Machine & { readonly archive?: Archive } = {}): Promise<Binaries> {
  if (env.KUBEBUILDER_ASSETS) return binariesIn(resolve(env.KUBEBUILDER_ASSETS));

  const sources = {
    'conda-forge': () => condaBin(PACKAGES, { env, cache }),
    envtest: () => envtestBin(archive ?? officialArchive(), cache),
  };
  const failures: string[] = [];
  for (const [name, source] of Object.entries(sources)) {
    try {
      return binariesIn(await source());
    } catch (error) {
      failures.push(`  ${name}: ${error instanceof Error ? error.message : String(error)}`);
    }
  }
  throw new Error(
    [
      'Cannot get etcd and kube-apiserver.',
      ...failures,
      'Install micromamba, or set KUBEBUILDER_ASSETS to a folder that holds both programs.',
    ].join('\n'),
  );
}
