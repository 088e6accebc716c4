import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { CACHE } from './cache.js';
import { condaBin, type Machine, WITH_CONDA } from './conda.js';
import { type Archive, envtestBin, officialArchive } from './envtest.js';
import { obtain } from './obtain.js';

export interface Binaries {
  readonly etcd: string;
  readonly apiServer: string;
  readonly apiServerFlags?: readonly string[];
}

export const KUBERNETES = ['kubernetes-server=1.34', 'etcd'];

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

  const advice =
    'Install micromamba, or set KUBEBUILDER_ASSETS to a folder that holds both programs.';
  const sources = [
    () => condaBin(KUBERNETES, { env, cache }),
    () => envtestBin(archive ?? officialArchive(), cache),
  ];
  return binariesIn(await obtain({ name: 'etcd and kube-apiserver', advice }, sources, env));
}

/** From KUBEBUILDER_ASSETS if it is there, else conda-forge. The envtest archive has none. */
export async function controllerManagerBinary(): Promise<string> {
  const name = 'kube-controller-manager';
  const { KUBEBUILDER_ASSETS } = process.env;
  const given = KUBEBUILDER_ASSETS && resolve(KUBEBUILDER_ASSETS, name);
  if (given && existsSync(given)) return given;
  const advice = 'Install micromamba, or put it in the folder that KUBEBUILDER_ASSETS names.';
  return join(await obtain({ name, advice }, [() => condaBin(KUBERNETES)]), name);
}

/** Kubernetes 1.18, the last to serve certificates.k8s.io as v1beta1 alone. */
export async function oldControlPlaneBinaries(): Promise<Binaries> {
  const { etcd } = await controlPlaneBinaries();
  const bin = await obtain({ name: 'kube-apiserver 1.18', advice: WITH_CONDA }, [
    () => condaBin(['kubernetes-server=1.18.4']),
  ]);
  return { etcd, apiServer: join(bin, 'kube-apiserver'), apiServerFlags: ['--insecure-port=0'] };
}
