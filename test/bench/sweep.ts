// `sweep`: `reconcile` and a bare HTTP/2 client take turns, twice, and the means are compared. Both
// visit 32 clusters at once. The bare client makes the same requests, all at once, and checks each
// leaf's signature and key. Memory is the peak resident size.
// The kubectl loop: For five clusters, with a warm discovery cache: `kubectl get secret` into
// `openssl x509 -checkend`, for one certificate after another. It checks expiry alone.
// `latency`: Both go through a TCP relay that holds data for 50 ms each way. The TCP handshake
// itself is not delayed.
// `hanging`: Every tenth context points at a port that accepts and never answers. The healthy
// clusters are done at the last reply; the others cost `requestTimeout` (10 s) side by side.
// `huge-fleet`: One sweep of each size, from kubeconfigs of 1,000 contexts.
import { execFile } from 'node:child_process';
import { delimiter } from 'node:path';
import { promisify } from 'node:util';
import type { ControlPlane } from '../support/cluster/control-plane.js';
import { hanging, relay } from '../support/cluster/relay.js';
import { condaBin } from '../support/programs/conda.js';
import { CLUSTERS, copies, createFleet, SHOPS, withCluster } from './fleet.js';
import { atMost, duration, type Figure, mean, memory, ratio } from './measure.js';
import type { Usage } from './process.js';

const TENTH = Math.ceil(CLUSTERS / 10);
const ROUNDS = 2;
const FAR = { clusters: Math.ceil(CLUSTERS * 0.32), roundTrip: 100 };
const KUBECTL_SAMPLE = 5;

/** Less than a sweep does: it looks at no caBundle, key or name. */
const KUBECTL_LOOP = `
for cluster in $(kubectl config get-contexts -o name); do
  for shop in ${SHOPS.join(' ')}; do
    kubectl --context "$cluster" -n "$shop" get secret tls -o 'jsonpath={.data.tls\\.crt}' |
      openssl base64 -d -A | openssl x509 -noout -checkend 86400 || exit 1
  done
done`;

const wall = (runs: Usage[]) => mean(runs.map(({ wallMs }) => wallMs));
const cpu = (runs: Usage[]) => mean(runs.map(({ cpuMs }) => cpuMs));

const peak = (runs: Usage[]) => Math.max(...runs.map(({ peakMiB }) => peakMiB));

/** The floor and certrotor take turns. */
async function race(fleet: Awaited<ReturnType<typeof createFleet>>) {
  const [ours, floor]: [Usage[], Usage[]] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    floor.push(await fleet.bare());
    ours.push(await fleet.sweep());
  }
  return { ours, floor };
}

async function healthy(plane: ControlPlane): Promise<Figure[]> {
  await (await createFleet(plane, copies(TENTH, plane.adminAccess))).bare();
  const { ours, floor } = await race(await createFleet(plane, copies(CLUSTERS, plane.adminAccess)));
  const perCluster = (runs: Usage[]) => mean(runs.map(({ replies }) => replies)) / CLUSTERS;
  const share = peak(ours) / peak(floor);
  return [
    ratio(`${CLUSTERS} healthy clusters, against the floor`, wall(ours), wall(floor), 1.2),
    ratio('The same, in CPU time of the two processes', cpu(ours), cpu(floor)),
    {
      what: 'Requests for each cluster',
      measured: `${perCluster(ours)} against ${perCluster(floor)}`,
    },
    {
      what: 'Peak memory',
      measured: `${peak(ours).toFixed(0)} MiB against ${peak(floor).toFixed(0)} MiB: ${share.toFixed(2)}x`,
      target: atMost(1.1, share),
    },
    await kubectlLoop(plane, wall(ours)),
  ];
}

async function huge(plane: ControlPlane): Promise<Figure[]> {
  const sweepOf = async (clusters: number) =>
    (await createFleet(plane, copies(clusters, plane.adminAccess), { shops: 1 })).sweep();
  const [small, large] = [await sweepOf(CLUSTERS), await sweepOf(10 * CLUSTERS)];
  const what = `${10 * CLUSTERS} clusters with one certificate, against ${CLUSTERS}`;
  return [ratio(what, large.wallMs, small.wallMs, 10.5), memory('Peak memory', large.peakMiB, 320)];
}

async function kubectlLoop(plane: ControlPlane, sweepMs: number): Promise<Figure> {
  const bin = await condaBin(['kubernetes-client', 'openssl']);
  const { folder } = await createFleet(plane, copies(KUBECTL_SAMPLE, plane.adminAccess));
  const env = {
    HOME: folder,
    KUBECONFIG: 'clusters/0.yaml',
    PATH: bin + delimiter + process.env.PATH,
  };
  const loop = () => promisify(execFile)('/bin/sh', ['-c', KUBECTL_LOOP], { cwd: folder, env });
  // The first pass fills kubectl's discovery cache.
  await loop();
  const start = performance.now();
  const { stdout } = await loop();
  const each = (performance.now() - start) / KUBECTL_SAMPLE;
  if (stdout.match(/will not expire/g)?.length !== KUBECTL_SAMPLE * SHOPS.length)
    throw new Error(`The kubectl loop did not check every certificate:\n${stdout}`);
  return ratio(
    `A kubectl and openssl loop against the sweep, for each cluster`,
    each,
    sweepMs / CLUSTERS,
  );
}

async function distant(plane: ControlPlane): Promise<Figure[]> {
  const link = await relay(plane.adminAccess, FAR.roundTrip);
  try {
    await (await createFleet(plane, copies(TENTH, plane.adminAccess))).bare();
    const { ours, floor } = await race(await createFleet(plane, copies(FAR.clusters, link.access)));
    const what = `${FAR.clusters} clusters behind a ${FAR.roundTrip} ms round trip, against the floor`;
    return [ratio(what, wall(ours), wall(floor), 1.2)];
  } finally {
    link.close();
  }
}

async function partlyHanging(plane: ControlPlane): Promise<Figure[]> {
  const link = await hanging(plane.adminAccess);
  try {
    const clusters = copies(CLUSTERS, plane.adminAccess).map((access, index) =>
      index % 10 === 0 ? link.access : access,
    );
    const usage = await (await createFleet(plane, clusters)).sweep(TENTH);
    return [
      {
        what: `${CLUSTERS} clusters of which ${TENTH} hang`,
        measured: `healthy ones done in ${duration(usage.lastReplyMs)}, all in ${duration(usage.wallMs)}`,
      },
      memory('Peak memory while they hang', usage.peakMiB, 320),
    ];
  } finally {
    link.close();
  }
}

export const measureSweep = () => withCluster(healthy);
export const measureLatency = () => withCluster(distant);
export const measureHanging = () => withCluster(partlyHanging);
export const measureHugeFleet = () => withCluster(huge);
