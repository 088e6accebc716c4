// Eight API servers, each behind the relay of `latency`. `enroll --all` stores to a folder. kubectl
// applies the same roles and asks for a token, in all clusters at once, and proves no right. One
// run of each.
import { execFile } from 'node:child_process';
import { mkdtemp, writeFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { CLI } from '../support/cli.js';
import type { Access } from '../support/cluster/client.js';
import { type ControlPlane, startControlPlane } from '../support/cluster/control-plane.js';
import { writeKubeconfig } from '../support/cluster/kubeconfig.js';
import { relay } from '../support/cluster/relay.js';
import { condaBin } from '../support/programs/conda.js';
import { type Figure, ratio } from './measure.js';
import { runNode } from './process.js';

const CLUSTERS = 8;
const ROUND_TRIP = 100;
const SIZES = [5, 50];

/** The same roles and a token, in all clusters at once. It proves nothing, and stores nothing. */
const BY_HAND = `
  for context in $(kubectl config get-contexts -o name); do
    (kubectl --context $context apply -f rbac.yaml && kubectl --context $context create token by-hand) &
  done
  wait`;

async function compare(planes: ControlPlane[], links: Access[], size: number): Promise<Figure[]> {
  const names = Array.from({ length: size }, (_, index) => `shop-${size}-${index}`);
  for (const name of names)
    await Promise.all(
      planes.map(({ admin }) => admin.create('/api/v1/namespaces', { metadata: { name } })),
    );
  const folder = await mkdtemp(join(planes[0]!.folder, 'enroll-'));
  const certificates = names.map((name) => ({
    name,
    secret: `${name}/tls`,
    service: `${name}/webhook`,
  }));
  const config = { clusters: [{ kubeconfig: './clusters' }], certificates };
  await writeFile(join(folder, 'certrotor.yaml'), JSON.stringify(config));
  const contexts = Object.fromEntries(links.map((link, at) => [`cluster-${at}`, link]));
  await writeKubeconfig(join(folder, 'admin'), contexts);
  const certrotor = (line: string) => runNode(folder, [CLI, ...line.split(' ')]);
  const { stdout: rbac } = await certrotor('manifests --name by-hand --namespace default');
  await writeFile(join(folder, 'rbac.yaml'), rbac);

  const PATH = (await condaBin(['kubernetes-client'])) + delimiter + process.env.PATH;
  const options = { cwd: folder, env: { HOME: folder, KUBECONFIG: 'admin', PATH } };
  async function round(what: string): Promise<Figure> {
    const ours = await certrotor(`enroll --all --kubeconfig admin --name fleet-${size}`);
    const start = performance.now();
    const { stdout } = await promisify(execFile)('/bin/sh', ['-c', BY_HAND], options);
    if (stdout.match(/eyJ[\w-]+\.eyJ/g)?.length !== CLUSTERS) throw new Error('kubectl has failed');
    return ratio(what, ours.wallMs, performance.now() - start, 1);
  }
  return [
    await round(`${CLUSTERS} clusters with ${size} certificates, against kubectl`),
    await round('The same again, with nothing to write'),
  ];
}

export async function measureEnroll(): Promise<Figure[]> {
  const planes: ControlPlane[] = [];
  const links = [];
  try {
    while (planes.length < CLUSTERS) planes.push(await startControlPlane());
    for (const { adminAccess } of planes) links.push(await relay(adminAccess, ROUND_TRIP));
    const accesses = links.map(({ access }) => access);
    const figures = [];
    for (const size of SIZES) figures.push(...(await compare(planes, accesses, size)));
    return figures;
  } finally {
    for (const link of links) link.close();
    await Promise.all(planes.map((plane) => plane.stop()));
  }
}
