import { execFile } from 'node:child_process';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { condaBin, WITH_CONDA } from './conda.js';
import { obtain } from './obtain.js';

/** The folder that holds `kubectl`. */
export function kubectlBin(): Promise<string> {
  return obtain({ name: 'kubectl', advice: WITH_CONDA }, [() => condaBin(['kubernetes-client'])]);
}

/** Runs kubectl with one kubeconfig and nothing of the developer's own. Resolves with its output. */
export async function obtainKubectl() {
  const binary = join(await kubectlBin(), 'kubectl');
  return async (kubeconfig: string, ...args: string[]): Promise<string> => {
    const env = { HOME: dirname(kubeconfig), KUBECONFIG: kubeconfig };
    return (await promisify(execFile)(binary, args, { env })).stdout;
  };
}
