import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Json } from '../cluster/client.js';
import { type ControlPlane, type Site, startControlPlane } from '../cluster/control-plane.js';
import { makeLeaf } from '../pki.js';
import { whileRunning } from '../programs/processes.js';
import { configureDaemons, NODE_NAME } from './daemons.js';
import {
  admitToNode,
  API_SERVICE_IP,
  createNetwork,
  expose,
  NODE_IP,
  SERVICES,
} from './network.js';
import { type NodePrograms, nodePrograms } from './programs.js';
import { type Sandbox, startSandbox } from './sandbox.js';

export interface Node extends ControlPlane {
  /** Runs a command on the node itself. */
  readonly run: Sandbox['run'];
  /** Lets the node and its pods dial an API server of the tests', and gives its address there. */
  reach(other: ControlPlane): Promise<string>;
  /** As the administrator. */
  kubectl(...args: string[]): Promise<string>;
}

/**
 * A whole cluster of one node in a sandbox: the control plane with its controllers and scheduler, a
 * kubelet, containerd and kube-proxy. It has no DNS, and the images of this archive alone.
 */
export async function startNode(images: string): Promise<Node> {
  const programs = await nodePrograms();
  const sandbox = await startSandbox(programs.env);
  const passages: { close(): void }[] = [];
  async function stop(): Promise<void> {
    for (const passage of passages) passage.close();
    await sandbox.stop();
  }

  const site: Site = {
    ...sandbox,
    addresses: [NODE_IP, API_SERVICE_IP],
    async connect(port, ca) {
      passages.push(await expose(sandbox, port));
      const subject = 'O=system:masters, CN=kube-apiserver';
      const { cert, key } = await makeLeaf(ca, { subject, usage: 'clientAuth' });
      const client = join(sandbox.folder, 'kubelet-client.pem');
      await writeFile(client, cert + key, { mode: 0o600 });
      return [
        `--advertise-address=${NODE_IP}`,
        `--service-cluster-ip-range=${SERVICES}`,
        '--authorization-mode=Node',
        '--enable-admission-plugins=NodeRestriction',
        '--kubelet-preferred-address-types=InternalIP',
        `--kubelet-client-certificate=${client}`,
        `--kubelet-client-key=${client}`,
        `--kubelet-certificate-authority=${join(sandbox.folder, 'ca.crt')}`,
      ];
    },
  };

  try {
    await createNetwork(sandbox);
    const plane = await startControlPlane(programs.binaries, site);
    await addNode(plane, sandbox, programs, images);
    const kubectl = (...args: string[]) =>
      sandbox.run('kubectl', `--kubeconfig=${join(sandbox.folder, 'admin.kubeconfig')}`, ...args);
    async function reach({ adminAccess }: ControlPlane): Promise<string> {
      const { port } = new URL(adminAccess.server);
      passages.push(await admitToNode(sandbox, Number(port)));
      return `https://${NODE_IP}:${port}`;
    }
    return { ...plane, run: sandbox.run, kubectl, reach, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

async function addNode(
  plane: ControlPlane,
  sandbox: Sandbox,
  { cni }: NodePrograms,
  images: string,
) {
  const { admin, folder } = plane;
  const { containerd, ...others } = await configureDaemons(plane, cni);
  const start = (name: string, args: string[]) =>
    sandbox.startDaemon(name, args, join(folder, `${name}.log`));
  const daemons = [start('containerd', containerd)];

  await whileRunning(daemons, 'containerd answers', () => sandbox.run('ctr', 'version'));
  await sandbox.run('ctr', '--namespace=k8s.io', 'images', 'import', images);
  daemons.push(...Object.entries(others).map(([name, args]) => start(name, args)));
  await whileRunning(daemons, 'the node takes pods', async () => {
    const { spec, status } = await admin.get(`/api/v1/nodes/${NODE_NAME}`);
    const ready = status.conditions.find(({ type }: Json) => type === 'Ready');
    return ready.status === 'True' && !spec.taints;
  });
  await whileRunning(daemons, 'Services are routed', async () =>
    (await sandbox.run('nft', 'list', 'ruleset')).includes(API_SERVICE_IP),
  );
}
