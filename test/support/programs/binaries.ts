import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { CACHE } from './cache.js';
import { condaBin, type Machine } from './conda.js';
import { type Archive, envtestBin, officialArchive } from './envtest.js';

export interface Binaries {
  readonly etcd: string;
  readonly apiServer: string;
  readonly apiServerFlags?: readonly string[];
}

const PACKAGES = ['kubernetes-server=1.34', 'etcd'];

function binariesIn(folder: string): Binaries {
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

/** From KUBEBUILDER_ASSETS if it is there, else conda-forge. The envtest archive has none. */
export async function controllerManagerBinary({
  env = process.env,
  cache = CACHE,
}: Machine = {}): Promise<string> {
  const program = 'kube-controller-manager';
  const given = env.KUBEBUILDER_ASSETS && resolve(env.KUBEBUILDER_ASSETS, program);
  if (given && existsSync(given)) return given;
  try {
    return join(await condaBin(PACKAGES, { env, cache }), program);
  } catch (cause) {
    const advice = 'Install micromamba, or put it in the folder that KUBEBUILDER_ASSETS names.';
    throw new Error(`Cannot get ${program}. ${advice}`, { cause });
  }
}

/** Kubernetes 1.18, the last to serve certificates.k8s.io as v1beta1 alone. */
export async function oldControlPlaneBinaries(): Promise<Binaries> {
  const { etcd } = await controlPlaneBinaries();
  const apiServer = join(await condaBin(['kubernetes-server=1.18.4']), 'kube-apiserver');
  return { etcd, apiServer, apiServerFlags: ['--insecure-port=0'] };
}
