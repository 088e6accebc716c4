// One CA goes to 1,000 namespaces, by bare POSTs, by a sync inside the benchmark's process, and by
// the CLI, in turn. Each writes 8 at a time. Medians of 3, after a round that warms up. Then the
// public roots are synced, and the next sweep is counted by the audit log and a relay.
import { Agent, request } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import pLimit from 'p-limit';
import { loadFleet } from '../../lib/clusters/fleet.js';
import { loadConfig } from '../../lib/config/load.js';
import { collect, sweep } from '../../lib/sweep/sweep.js';
import { systemClock as clock } from '../../lib/util/time.js';
import { CLI, NODE_FLAGS } from '../support/cli.js';
import { isWrite } from '../support/cluster/audit.js';
import type { Access } from '../support/cluster/client.js';
import { type ControlPlane, startControlPlane } from '../support/cluster/control-plane.js';
import { relay } from '../support/cluster/relay.js';
import { writeFleet } from '../support/operator.js';
import { makeCa } from '../support/pki.js';
import { atMost, type Figure, median, ratio } from './measure.js';
import { runNode } from './process.js';

const NAMESPACES = Array.from({ length: 1000 }, (_, index) => `team-${index}`);
const CONCURRENCY = 8;
const ROUNDS = 3;
const KEY = 'ca.crt';

function configure(folder: string, main: Access, name: string, source: object): Promise<void> {
  const target = { configMap: name, key: KEY, namespaceSelector: 'trust=corp' };
  return writeFleet(folder, { main }, { trustBundles: [{ name, sources: [source], target }] });
}

async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

async function bareWrites({ server, ca, credentials }: Access, name: string, pem: string) {
  const agent = new Agent({ ca, keepAlive: true, maxSockets: CONCURRENCY });
  const token = 'token' in credentials ? credentials.token : '';
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  const body = JSON.stringify({ metadata: { name }, data: { [KEY]: pem } });
  const create = (namespace: string) =>
    new Promise((resolve, reject) => {
      const url = `${server}/api/v1/namespaces/${namespace}/configmaps`;
      request(url, { method: 'POST', agent, headers }, (reply) => {
        if (reply.statusCode !== 201) reject(new Error(`A bare write got ${reply.statusCode}`));
        text(reply).then(resolve, reject);
      })
        .on('error', reject)
        .end(body);
    });
  await pLimit(CONCURRENCY)
    .map(NAMESPACES, create)
    .finally(() => agent.destroy());
}

async function syncHere(folder: string): Promise<void> {
  const config = await loadConfig(join(folder, 'certrotor.yaml'));
  const fleet = await loadFleet(config, { env: {}, clock });
  const [result] = await collect(sweep(fleet, { kind: 'reconcile' }));
  if (result?.actions.length !== NAMESPACES.length) throw new Error(result?.message);
}

async function reconcile(folder: string, writes: number) {
  const usage = await runNode(folder, [...NODE_FLAGS, CLI, 'reconcile', '-o', 'json']);
  const [{ reason, actions }] = JSON.parse(usage.stdout).results;
  if (reason !== 'Synced' || actions.length !== writes)
    throw new Error(`${reason} after ${actions.length} writes, where ${writes} were due`);
  return usage;
}

async function firstSync({ folder, product }: ControlPlane): Promise<Figure[]> {
  const { cert } = await makeCa();
  const [bare, warm, whole]: [number[], number[], number[]] = [[], [], []];
  // Round 0 warms this process and the server.
  for (let round = 0; round <= ROUNDS; round++) {
    bare.push(await timed(() => bareWrites(product, `bare-${round}`, cert)));
    await configure(folder, product, `warm-${round}`, { inline: cert });
    warm.push(await timed(() => syncHere(folder)));
    await configure(folder, product, `whole-${round}`, { inline: cert });
    whole.push((await reconcile(folder, NAMESPACES.length)).wallMs);
  }
  const typical = (times: number[]) => median(times.slice(1));
  const what = `First sync to ${NAMESPACES.length} namespaces in a warm process, against bare writes`;
  return [
    ratio(what, typical(warm), typical(bare), 1.5),
    ratio('The same as a whole CLI run', typical(whole), typical(bare)),
  ];
}

async function settledSweep(plane: ControlPlane): Promise<Figure[]> {
  const { folder, product } = plane;
  await configure(folder, product, 'roots', { publicRoots: true });
  const first = await reconcile(folder, NAMESPACES.length);
  const { data } = await plane.admin.get(`/api/v1/namespaces/${NAMESPACES[0]}/configmaps/roots`);
  const size = data[KEY].length;

  const link = await relay(product);
  await configure(folder, link.access, 'roots', { publicRoots: true });
  const before = (await plane.requests()).length;
  let peakMiB = 0;
  const bytes = await link
    .bytesDuring(async () => ({ peakMiB } = await reconcile(folder, 0)))
    .finally(link.close);
  const requests = (await plane.requests()).slice(before);
  const writes = requests.filter(isWrite).length;
  const others = requests.filter(({ verb }) => verb !== 'list').length;
  const share = (100 * bytes) / (size * NAMESPACES.length);
  return [
    {
      what: `Settled sweep of a ${Math.round(size / 1000)} kB bundle`,
      measured: `${requests.length} requests, ${writes} writes`,
      target: { text: 'lists only', met: requests.length > 0 && others === 0 },
    },
    {
      what: 'Its download, as a share of the copies',
      measured: `${Math.round(bytes / 1024)} KiB: ${share.toFixed(2)}%`,
      target: atMost(1, share, '%'),
    },
    {
      what: 'Its peak memory, and that of its first sync',
      measured: `${peakMiB.toFixed(0)} MiB and ${first.peakMiB.toFixed(0)} MiB`,
    },
  ];
}

export async function measureBundles(): Promise<Figure[]> {
  const plane = await startControlPlane();
  try {
    await pLimit(CONCURRENCY).map(NAMESPACES, (name) =>
      plane.admin.create('/api/v1/namespaces', { metadata: { name, labels: { trust: 'corp' } } }),
    );
    return [...(await firstSync(plane)), ...(await settledSweep(plane))];
  } finally {
    await plane.stop();
  }
}
