import { isWrite } from '../support/cluster/audit.js';
import { startControlPlane } from '../support/cluster/control-plane.js';
import { type Faults, startProxy } from '../support/cluster/proxy.js';
import { confinedUser } from '../support/cluster/rbac.js';
import { createOperator } from '../support/operator.js';
import { install, type InstallOptions } from '../support/webhook/install.js';

/**
 * A leaf every 15 s and a CA about every 30 s. A leaf is due with 60 s left, of which a CA's
 * propagation can take 3 s and the slower pod 8 s: the other 49 s are the margin.
 */
export const SHORT_LIVED = {
  duration: '75s',
  renewBefore: '60s',
  ca: { duration: '105s', renewBefore: '75s' },
};

/** Under these, whatever was made under the short lifetimes is due at once. */
export const LONG_LIVED = {
  duration: '365d',
  renewBefore: '30d',
  ca: { duration: '1825d', renewBefore: '365d' },
};

const CLUSTERS = ['east', 'west'];
const SHOPS: readonly InstallOptions[] = [
  { namespace: 'prompt', lag: 2000, targets: ['validating', 'mutating', 'crd', 'apiservice'] },
  { namespace: 'tardy', lag: 8000, targets: ['validating', 'mutating'] },
];

async function startCluster(name: string, faults: Faults) {
  const plane = await startControlPlane();
  const proxy = await startProxy(plane, faults, { http2: name === 'east' });
  const shops = await Promise.all(
    SHOPS.map(async (options) => ({
      ...(await install(plane, { ...options, secret: 'empty' })),
      label: `${name}/${options.namespace}`,
    })),
  );
  const { user, access, grant } = await confinedUser(plane, 'soak', { token: true, watch: true });
  const throughProxy = { ...proxy.access, credentials: access.credentials };
  return { name, plane, proxy, shops, user, grant, access: throughProxy };
}

export type Fleet = Awaited<ReturnType<typeof startFleet>>;
export type Shop = Fleet['shops'][number];

/** Two control planes, each behind a proxy, with webhooks that have no certificate yet. */
export async function startFleet(folder: string, faults: Faults) {
  const clusters = await Promise.all(CLUSTERS.map((name) => startCluster(name, faults)));
  const shops = clusters.flatMap((cluster) => cluster.shops);
  const settings = (lifetimes: object) => ({
    schedule: '*/3 * * * * *',
    // A sweep that is cut short on a busy machine starts again from nothing.
    sweepTimeout: '60s',
    requestTimeout: '10s',
    defaults: { propagationDelay: '3s', ...lifetimes },
    certificates: shops
      .slice(0, SHOPS.length)
      .map(({ certificate, namespace }) => ({ ...certificate, name: namespace })),
  });
  const accesses = Object.fromEntries(clusters.map(({ name, access }) => [name, access]));
  const cli = await createOperator(folder, accesses, settings(SHORT_LIVED));
  await Promise.all(clusters.map(({ grant }) => grant(cli.folder)));

  return {
    shops,
    cli,
    configure: (lifetimes: object) => cli.configure(settings(lifetimes)),
    cutWatches: () => clusters.reduce((sum, { proxy }) => sum + proxy.cutWatches(), 0),
    /** What the API servers' audit logs hold of certrotor so far. */
    async audited() {
      const logs = await Promise.all(clusters.map(({ plane, user }) => plane.requests(user)));
      return { requests: logs.flat().length, writes: logs.flat().filter(isWrite).length };
    },
    async stop(): Promise<void> {
      await Promise.all(shops.map(({ pod }) => pod.stop()));
      await Promise.all(clusters.flatMap(({ proxy, plane }) => [proxy.stop(), plane.stop()]));
    },
  };
}
