import { dirname, join } from 'node:path';
import { condaBin, WITH_CONDA } from './conda.js';
import { debianProgram } from './debian.js';
import { obtain, onPath } from './obtain.js';

const SYSTEM_PACKAGES = { git: 'git', keytool: 'a Java runtime', tar: 'tar', unzip: 'unzip' };

/** A program that is left to the system's package manager. */
export function systemProgram(name: keyof typeof SYSTEM_PACKAGES): Promise<string> {
  return obtain({ name, advice: `Install ${SYSTEM_PACKAGES[name]}.` }, [() => onPath([name])]);
}

export function opensslBinary(): Promise<string> {
  return obtain({ name: 'openssl', advice: 'Install OpenSSL, or micromamba.' }, [
    () => onPath(['openssl']),
    async () => join(await condaBin(['openssl']), 'openssl'),
  ]);
}

/** conda-forge's `prometheus` leaves it out, and newer Debian releases give it a package of its own. */
export function promtoolBinary(): Promise<string> {
  return obtain({ name: 'promtool', advice: "Put Prometheus's promtool on PATH." }, [
    () => onPath(['promtool']),
    () => debianProgram('promtool', ['promtool', 'prometheus']),
  ]);
}

export function prometheusBinary(): Promise<string> {
  return obtain({ name: 'prometheus', advice: 'Put prometheus on PATH.' }, [
    () => onPath(['prometheus']),
    () => debianProgram('prometheus', ['prometheus']),
  ]);
}

export function pushgatewayBinary(): Promise<string> {
  return obtain({ name: 'pushgateway', advice: "Put Prometheus's pushgateway on PATH." }, [
    () => onPath(['pushgateway', 'prometheus-pushgateway']),
    () => debianProgram('prometheus-pushgateway', ['prometheus-pushgateway']),
  ]);
}

export function amtoolBinary(): Promise<string> {
  return obtain({ name: 'amtool', advice: "Put Alertmanager's amtool on PATH." }, [
    () => onPath(['amtool']),
    () => debianProgram('amtool', ['prometheus-alertmanager']),
  ]);
}

/** The folder that holds `node` and `npm` of a version such as `24` or `20.19`. */
export async function nodeBin(version: string): Promise<string> {
  if (process.version.startsWith(`v${version}.`)) return dirname(process.execPath);
  const advice = `${WITH_CONDA} Or run the tests on Node ${version}.`;
  return obtain({ name: `Node ${version}`, advice }, [() => condaBin([`nodejs=${version}`])]);
}

/** The folder of Knative's CRDs, which are not part of this repository. */
export function knativeCrds(): Promise<string> {
  const advice = 'Set KNATIVE_CRDS to a folder with the CRDs of Serving and Eventing, one a file.';
  return obtain({ name: "Knative's CRDs", advice, optional: true }, [
    () => process.env.KNATIVE_CRDS || Promise.reject(new Error('KNATIVE_CRDS is not set')),
  ]);
}
