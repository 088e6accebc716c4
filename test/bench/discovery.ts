// Each certificate has a Service with two pods that mount it, among 25 other Services. The two
// configurations take turns, three times, and the means are compared.
import type { ControlPlane } from '../support/cluster/control-plane.js';
import {
  addReplica,
  type BenchCluster,
  CLUSTERS,
  copies,
  createFleet,
  settle,
  SHOPS,
  withCluster,
} from './fleet.js';
import { type Figure, mean, ratio } from './measure.js';
import type { Usage } from './process.js';

const FLEET = Math.ceil(CLUSTERS * 0.3);
const ROUNDS = 3;
const OTHER_SERVICES = 25;

/** Gives each shop a second pod, and the cluster Services that discovery has no use for. */
export async function addServices(plane: BenchCluster): Promise<void> {
  await addReplica(plane);
  for (let index = 0; index < OTHER_SERVICES; index++) {
    const name = `other-${index}`;
    await plane.admin.create('/api/v1/namespaces/default/services', {
      metadata: { name },
      spec: { selector: { app: name }, ports: [{ port: 443 }] },
    });
  }
  await settle(plane);
}

/** The two configurations take turns. */
async function race(plane: ControlPlane, mode: string, what: string): Promise<Figure[]> {
  const fleetWith = (settings: object) =>
    createFleet(plane, copies(FLEET, plane.adminAccess), { settings });
  const listing = await fleetWith({ defaults: { mode } });
  const finding = await fleetWith({ certificates: undefined, discovery: { mode } });
  const [found, listed]: [Usage[], Usage[]] = [[], []];
  await finding.sweep();
  for (let round = 0; round < ROUNDS; round++) {
    listed.push(await listing.sweep());
    found.push(await finding.sweep());
  }
  const of = (runs: Usage[], key: 'wallMs' | 'replies') => mean(runs.map((run) => run[key]));
  const requests = (runs: Usage[]) => of(runs, 'replies') / FLEET;
  const figure = ratio(
    `${FLEET} clusters, ${what}, against the same listed`,
    of(found, 'wallMs'),
    of(listed, 'wallMs'),
    1.5,
  );
  return [
    {
      ...figure,
      measured: `${figure.measured}; ${requests(found)} requests against ${requests(listed)}`,
    },
  ];
}

export function measureDiscovery(): Promise<Figure[]> {
  return withCluster(async (plane) => {
    await addServices(plane);
    const managed = [
      ...(await race(plane, 'manage', '`manage`')),
      ...(await race(plane, 'monitor', '`monitor` of what certrotor manages')),
    ];
    for (const shop of SHOPS)
      await plane.admin.delete(`/api/v1/namespaces/${shop}/secrets/tls-certrotor`);
    return [...managed, ...(await race(plane, 'monitor', '`monitor` of what others manage'))];
  });
}
