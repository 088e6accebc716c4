// Behind the relay of `latency`. The bare client replays the requests of a real scan, all at once,
// shakes hands with each pod on a resumed session, and checks its leaf. Both visit 12 clusters at
// once, since one thread plays all the pods. They take turns, twice.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { CLI, NODE_FLAGS } from '../support/cli.js';
import { relay } from '../support/cluster/relay.js';
import type { ReportedResult } from '../support/operator.js';
import {
  addReplica,
  type BenchCluster,
  CLUSTERS,
  copies,
  createFleet,
  METADATA_ONLY,
  withCluster,
} from './fleet.js';
import { type Figure, mean, ratio } from './measure.js';
import { runNode, type Usage } from './process.js';

const BARE_SCAN = fileURLToPath(new URL('bare-scan.js', import.meta.url));
const FLEET = Math.ceil(CLUSTERS / 5);
const WEBHOOKS = 10;
const ROUND_TRIP = 100;
const ROUNDS = 2;
/**
 * One thread plays the pods of the whole fleet. With the default, it answers so late that scan takes
 * clusters for stalled and starts more beside them, until calls time out.
 */
const concurrency = 12;

/** Throws unless it shook hands with both pods of every webhook. */
async function scan(folder: string, clusters: number): Promise<Usage> {
  const usage = await runNode(folder, [...NODE_FLAGS, CLI, 'scan', '-o', 'json']);
  const results: (ReportedResult & { seen: string; unseen: string[] })[] = JSON.parse(
    usage.stdout,
  ).results;
  const missed = results.find(
    ({ state, seen, unseen, message }) =>
      state !== 'Healthy' ||
      seen !== 'live' ||
      unseen.length > 0 ||
      !/served by pod \S+, pod /.test(message),
  );
  if (missed || results.length !== clusters * WEBHOOKS)
    throw new Error(`Not every pod was seen, in ${results.length}: ${JSON.stringify(missed)}`);
  return usage;
}

/** From the audit log, so that the floor does the same work whatever scan comes to ask for. */
async function requestsOfScan(plane: BenchCluster) {
  await scan((await createFleet(plane, [plane.product])).folder, 1);
  const paths = [...new Set((await plane.requests()).map(({ uri }) => uri))];
  const forwards = paths.filter((path) => path.includes('/portforward'));
  if (forwards.length !== plane.pods.length)
    throw new Error(`scan made ${forwards.length} port-forwards to ${plane.pods.length} pods`);
  const reads = paths
    .filter((path) => !forwards.includes(path))
    .map((path) => ({
      path,
      accept: /\/(secrets|customresourcedefinitions)\?/.test(path) ? METADATA_ONLY : undefined,
      status: path.includes('/proxy/') ? 404 : 200,
    }));
  return { reads, forwards };
}

async function race(plane: BenchCluster): Promise<Figure[]> {
  await addReplica(plane);
  const requests = await requestsOfScan(plane);
  const link = await relay(plane.adminAccess, ROUND_TRIP);
  try {
    const clusters = copies(FLEET, link.access);
    const { folder } = await createFleet(plane, clusters, { settings: { concurrency } });
    const job = { ...requests, clusters, concurrency };
    await writeFile(join(folder, 'bare.json'), JSON.stringify(job), { mode: 0o600 });
    const [ours, floor]: [Usage[], Usage[]] = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      floor.push(await runNode(folder, [BARE_SCAN, 'bare.json']));
      ours.push(await scan(folder, FLEET));
    }
    const both = (key: 'wallMs' | 'cpuMs' | 'replies') =>
      [mean(ours.map((each) => each[key])), mean(floor.map((each) => each[key]))] as const;
    const what = `${FLEET} clusters with ${WEBHOOKS} webhooks of two pods, behind ${ROUND_TRIP} ms, against the floor`;
    const replies = both('replies').map((total) => total / FLEET);
    return [
      ratio(what, ...both('wallMs'), 1.5),
      ratio('The same, in CPU time of the two processes', ...both('cpuMs')),
      {
        what: `Requests for each cluster, beside ${requests.forwards.length} port-forwards`,
        measured: replies.join(' against '),
      },
    ];
  } finally {
    link.close();
  }
}

export const measureScan = () => withCluster(race, WEBHOOKS);
