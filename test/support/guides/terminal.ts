import { cp, mkdir, mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { NO_CLOUD } from '../clouds.js';
import type { ControlPlane } from '../cluster/control-plane.js';
import { kubeconfig } from '../cluster/kubeconfig.js';
import type { Node } from '../node/node.js';
import { putCliIn } from '../paste.js';
import { ROOT } from '../programs/cache.js';
import { helmBin } from '../programs/helm.js';

export interface Outcome {
  /** stdout and stderr, as a terminal shows them. */
  readonly output: string;
  /** The exit code of each command that failed. */
  readonly failures: readonly number[];
}

export type Terminal = Awaited<ReturnType<typeof openTerminal>>;

/**
 * A reader's shell, with certrotor, kubectl and helm, in a folder that has a clone's `infra`. It is
 * on the node, whose network has no way out. kubectl's contexts are `hub`, which is the node and the
 * current one, and the members.
 */
export async function openTerminal(hub: Node, members: Record<string, ControlPlane> = {}) {
  const home = await mkdtemp(join(hub.folder, 'home-'));
  const [folder, bin] = [join(home, 'certrotor'), join(home, 'bin')];
  await Promise.all([folder, bin, join(home, '.kube')].map((path) => mkdir(path)));
  await cp(join(ROOT, 'infra'), join(folder, 'infra'), { recursive: true });
  await putCliIn(bin);

  // At the node's address, which a pod can dial too.
  const contexts = { hub: { ...hub.adminAccess, server: await ownAddress(hub) } };
  for (const [name, plane] of Object.entries(members))
    Object.assign(contexts, { [name]: { ...plane.adminAccess, server: await hub.reach(plane) } });
  await writeFile(join(home, '.kube/config'), kubeconfig(contexts, 'localhost'), { mode: 0o600 });

  const profile = join(home, '.profile');
  const variables = Object.entries({ ...NO_CLOUD, HOME: home });
  const settings = [
    ...variables.map(([name, value]) => `export ${name}='${value}'`),
    `PATH='${bin}:${await helmBin()}':$PATH`,
    `cd '${folder}'`,
  ];
  await writeFile(profile, `${settings.join('\n')}\n`);

  /** As when the lines are pasted, one that fails does not stop the next. */
  async function attempt(script: string): Promise<Outcome> {
    const preamble = `. '${profile}'; exec 2>&1; set -o pipefail; trap 'echo "[exit $?]"' ERR`;
    const output = await hub.run('bash', '--norc', '-c', `${preamble}\n${script}\ntrue`);
    return { output, failures: (output.match(/(?<=\[exit )\d+(?=\]$)/gm) ?? []).map(Number) };
  }

  /** Gives the output. Rejects unless the commands that fail do so with these codes. */
  async function run(script: string, expected: readonly number[] = []): Promise<string> {
    const { output, failures } = await attempt(script);
    if (String(failures) === String(expected)) return output;
    throw new Error(
      `Expected the failures [${expected}], not [${failures}]:\n${script}\n${output}`,
    );
  }

  const save = (name: string, text: string) => writeFile(join(folder, name), text);
  return { folder, attempt, run, save };
}

async function ownAddress({ admin }: Node): Promise<string> {
  const { subsets } = await admin.get('/api/v1/namespaces/default/endpoints/kubernetes');
  return `https://${subsets[0].addresses[0].ip}:${subsets[0].ports[0].port}`;
}
