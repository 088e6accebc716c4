import { mkdtemp, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { controllerManagerBinary } from '../programs/binaries.js';
import { startDaemon, whileRunning } from '../programs/processes.js';
import type { ControlPlane } from './control-plane.js';
import { writeKubeconfig } from './kubeconfig.js';

/** Signs approved requests for the `kubernetes.io/` signers, with the control plane's CA. */
export function startSigner(plane: ControlPlane): Promise<{ stop(): Promise<void> }> {
  return startControllers(plane, ['csrsigning']);
}

/** A real kube-controller-manager that listens on nothing. Stop it before the control plane. */
export async function startControllers(
  plane: ControlPlane,
  names: readonly string[],
): Promise<{ stop(): Promise<void> }> {
  const program = await controllerManagerBinary();
  const folder = await mkdtemp(join(plane.folder, 'controllers-'));
  const path = (name: string) => join(folder, name);
  await writeKubeconfig(path('kubeconfig'), { main: plane.adminAccess });
  await writeFile(path('ca.crt'), plane.ca.cert);
  await writeFile(path('ca.key'), plane.ca.key, { mode: 0o600 });

  const args = [
    `--kubeconfig=${path('kubeconfig')}`,
    `--controllers=${names.join()}`,
    `--cluster-signing-cert-file=${path('ca.crt')}`,
    `--cluster-signing-key-file=${path('ca.key')}`,
    '--leader-elect=false',
    '--bind-address=127.0.0.1',
    '--secure-port=0',
  ];
  const daemon = startDaemon(program, args, path('log'));
  try {
    const synced = async () => /caches are synced/i.test(await readFile(path('log'), 'utf8'));
    await whileRunning([daemon], 'the controllers are ready', synced);
  } catch (error) {
    await daemon.stop();
    throw error;
  }
  return { stop: daemon.stop };
}
