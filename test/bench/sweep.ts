import { execFile } from 'node:child_process';
import { delimiter } from 'node:path';
import { promisify } from 'node:util';
import type { ControlPlane } from '../support/cluster/control-plane.js';
import { hanging, relay } from '../support/cluster/relay.js';
import { condaBin } from '../support/programs/conda.js';
import { createFleet, SHOPS, withCluster } from './fleet.js';
import { atMost, duration, type Figure, mean, ratio } from './measure.js';
import type { Usage } from './process.js';

const CLUSTERS = Number(process.env.BENCH_CLUSTERS ?? 1000);
const TENTH = Math.ceil(CLUSTERS / 10);
const ROUNDS = 2;
const LATENCY = 50;
const KUBECTL_SAMPLE = 5;

/** Less than a sweep does: it looks at no caBundle, key or name. */
const KUBECTL_LOOP = `
for cluster in $(kubectl config get-contexts -o name); do
  for shop in ${SHOPS.join(' ')}; do
    kubectl --context "$cluster" -n "$shop" get secret tls -o 'jsonpath={.data.tls\\.crt}' |
      openssl base64 -d -A | openssl x509 -noout -checkend 86400 || exit 1
  done
done`;

const copies = <T>(length: number, value: T): T[] => Array.from({ length }, () => value);
const wall = (runs: Usage[]) => mean(runs.map(({ wallMs }) => wallMs));
const cpu = (runs: Usage[]) => mean(runs.map(({ cpuMs }) => cpuMs));

function peakMemory(what: string, runs: Usage[]): Figure {
  const peak = Math.max(...runs.map(({ peakMiB }) => peakMiB));
  return { what, measured: `${peak.toFixed(0)} MiB`, target: atMost(256, peak, ' MiB') };
}

async function healthy(plane: ControlPlane): Promise<Figure[]> {
  const small = await createFleet(plane, copies(TENTH, plane.adminAccess));
  const large = await createFleet(plane, copies(CLUSTERS, plane.adminAccess));
  await small.bare();
  const [ours, floor, few]: [Usage[], Usage[], Usage[]] = [[], [], []];
  for (let round = 0; round < ROUNDS; round++) {
    floor.push(await large.bare());
    ours.push(await large.sweep());
    few.push(await small.sweep());
  }
  const withoutRecords = await large.bare(['tls']);
  const perCluster = (runs: Usage[]) => mean(runs.map(({ replies }) => replies)) / CLUSTERS;
  return [
    ratio(`${CLUSTERS} healthy clusters, against the bare client`, wall(ours), wall(floor), 1.5),
    ratio('The same, in CPU time of the two processes', cpu(ours), cpu(floor)),
    ratio(
      'The same, against a bare client that skips the records',
      wall(ours),
      withoutRecords.wallMs,
    ),
    {
      what: 'Requests for each cluster',
      measured: `${perCluster(ours)} against ${perCluster(floor)}`,
    },
    peakMemory('Peak memory', ours),
    ratio(`${CLUSTERS} clusters against ${TENTH}`, wall(ours), wall(few), 11),
    await kubectlLoop(plane, wall(ours)),
  ];
}

async function kubectlLoop(plane: ControlPlane, sweepMs: number): Promise<Figure> {
  const bin = await condaBin(['kubernetes-client', 'openssl']);
  const { folder } = await createFleet(plane, copies(KUBECTL_SAMPLE, plane.adminAccess));
  const env = { HOME: folder, KUBECONFIG: 'kubeconfig', PATH: bin + delimiter + process.env.PATH };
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
  const link = await relay(plane.adminAccess, LATENCY);
  try {
    const fleet = await createFleet(plane, copies(CLUSTERS, link.access));
    const [floor, ours] = [await fleet.bare(), await fleet.sweep()];
    const what = `${CLUSTERS} clusters behind ${LATENCY} ms, against the bare client`;
    return [ratio(what, ours.wallMs, floor.wallMs)];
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
      peakMemory('Peak memory while they hang', [usage]),
    ];
  } finally {
    link.close();
  }
}

export const measureSweep = () => withCluster(healthy);
export const measureLatency = () => withCluster(distant);
export const measureHanging = () => withCluster(partlyHanging);
