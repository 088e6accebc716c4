import type { ControlPlane } from '../support/cluster/control-plane.js';
import { CLUSTERS, copies, createFleet, SHOPS, withCluster } from './fleet.js';
import { type Figure, mean, ratio } from './measure.js';
import type { Usage } from './process.js';

const FLEET = Math.ceil(CLUSTERS * 0.3);
const ROUNDS = 3;
const OTHER_SERVICES = 25;
const REPLICAS = 2;

/** Gives each shop the Service and pods that discovery goes by, among Services that it has no use for. */
export async function addServices({ admin }: ControlPlane): Promise<void> {
  const labels = { app: 'webhook' };
  const service = (name: string) => ({
    metadata: { name },
    spec: { selector: { app: name }, ports: [{ port: 443 }] },
  });
  for (const shop of SHOPS) {
    const base = `/api/v1/namespaces/${shop}`;
    await admin.create(`${base}/serviceaccounts`, { metadata: { name: 'default' } });
    await admin.create(`${base}/services`, service('webhook'));
    const volumeMounts = [{ name: 'tls', mountPath: '/etc/tls' }];
    const spec = {
      volumes: [{ name: 'tls', secret: { secretName: 'tls' } }],
      containers: [{ name: 'main', image: 'none', volumeMounts }],
    };
    for (let index = 0; index < REPLICAS; index++)
      await admin.create(`${base}/pods`, { metadata: { name: `webhook-${index}`, labels }, spec });
  }
  for (let index = 0; index < OTHER_SERVICES; index++)
    await admin.create('/api/v1/namespaces/default/services', service(`other-${index}`));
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
