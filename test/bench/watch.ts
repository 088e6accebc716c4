// `idle`: Resident memory 200 s after the watches have opened. V8 gives back the memory of the
// start-up only after about three idle minutes.
// `watch`, `large-watch`: `serve --watch`, through a relay that counts connections. A fleet is
// watched once the API server's metrics show all its watches. Resident memory is sampled four times
// a second, through the reconciles that follow. The sweep is started by a ping a minute later.
import { setTimeout as sleep } from 'node:timers/promises';
import { MINUTE } from '../../lib/util/time.js';
import type { ControlPlane } from '../support/cluster/control-plane.js';
import { relay } from '../support/cluster/relay.js';
import { event } from '../support/events.js';
import { startServe } from '../support/serve.js';
import { CLUSTERS, copies, createFleet, withCluster } from './fleet.js';
import { cpuMs, duration, type Figure, memory, ratio, residentMiB } from './measure.js';

const PATIENCE = 600_000;
/** For the reconciles that follow the opening of the watches. */
const QUIET = 3000;
const TARGET_KINDS = 4;
/** V8 gives back the memory of the start-up only after about three idle minutes. */
const AT_REST = 200_000;

async function openWatches({ admin }: ControlPlane): Promise<number> {
  const metrics: string = await admin.get('/metrics');
  const counts = metrics.matchAll(/^apiserver_longrunning_requests\{.*verb="WATCH".*\} (\d+)$/gm);
  return Array.from(counts, ([, count]) => Number(count)).reduce((sum, count) => sum + count, 0);
}

async function watching(
  plane: ControlPlane,
  { clusters, shops, limit }: Record<'clusters' | 'shops' | 'limit', number>,
): Promise<Figure[]> {
  const link = await relay(plane.adminAccess);
  const fleet = await createFleet(plane, copies(clusters, link.access), {
    shops,
    settings: { schedule: 'off' },
  });
  const serving = await startServe(['--watch'], fleet);
  let peak = 0;
  const sampler = setInterval(() => (peak = Math.max(peak, residentMiB(serving.pid!))), 250);

  /** Until the API server holds our watches, give or take its own, and the process is quiet. */
  async function settled(): Promise<string> {
    const start = performance.now();
    while ((await openWatches(plane)) < clusters * (TARGET_KINDS + 2 * shops)) {
      if (performance.now() - start > PATIENCE) throw new Error('Not all watches were opened');
      await sleep(1000);
    }
    const time = duration(performance.now() - start);
    while ((await link.bytesDuring(() => sleep(QUIET))) > 200 * clusters);
    return time;
  }

  /** Like a scheduled one, it comes when every pod is to be called again. */
  async function sweepOnce(): Promise<Figure> {
    const [floor] = await Promise.all([fleet.bare(), sleep(MINUTE)]);
    const before = cpuMs(serving.pid!);
    const { status } = await fetch(serving.url, {
      method: 'POST',
      headers: { 'content-type': 'application/cloudevents+json' },
      body: JSON.stringify(event({ type: 'dev.knative.sources.ping' })),
    });
    const ours = cpuMs(serving.pid!) - before;
    const { failures, writes } = serving.matching(/^swept/).at(-1)!;
    if (status >= 300 || failures || writes) throw new Error('The sweep did not find all settled');
    return ratio('A settled sweep, in CPU time against the bare client', ours, floor.cpuMs, 0.2);
  }
  const connections = (what: string): Figure => ({
    what,
    measured: String(link.connections.open),
    target: { text: 'one each', met: link.connections.open === clusters },
  });

  try {
    const about = `${clusters} clusters with ${shops === 1 ? 'one certificate' : `${shops} certificates`}`;
    const figures = [
      { what: `${about}: until all are watched`, measured: await settled() },
      connections('Connections'),
      memory('Peak memory', peak, limit),
      await sweepOnce(),
    ];
    await plane.restart();
    return [
      ...figures,
      {
        what: 'From a restart of the API server until all are watched again',
        measured: await settled(),
      },
      connections('Connections after it'),
      memory('Peak memory through it', peak, limit),
    ];
  } finally {
    clearInterval(sampler);
    await serving.kill();
    link.close();
  }
}

async function idle(plane: ControlPlane): Promise<Figure[]> {
  const serving = await startServe(['--watch'], await createFleet(plane, [plane.adminAccess]));
  try {
    await serving.logged(/^watching$/);
    await sleep(AT_REST);
    return [memory('Resident memory with one idle cluster', residentMiB(serving.pid!), 80)];
  } finally {
    await serving.kill();
  }
}

export const measureIdle = () => withCluster(idle);
export const measureWatch = () =>
  withCluster((plane) => watching(plane, { clusters: CLUSTERS / 2, shops: 1, limit: 320 }));
export const measureLargeWatch = () =>
  withCluster((plane) => watching(plane, { clusters: CLUSTERS, shops: 5, limit: 512 }));
