import { type ControlPlane, startControlPlane } from '../../test/support/cluster/control-plane.js';
import { writeFleet } from '../../test/support/operator.js';
import { install, type Install, type InstallOptions } from '../../test/support/webhook/install.js';
import { type MixedCluster, startMixedCluster } from './mixed-cluster.js';

export interface DemoFleet {
  /** Holds certrotor.yaml and its kubeconfig. */
  readonly folder: string;
  /** Its pod sees the Secret a second late. */
  readonly eu: Install;
  /** Its pod never reads the Secret again. */
  readonly us: Install;
  /** It is not in that certrotor.yaml. */
  readonly mixed: MixedCluster;
  stop(): Promise<void>;
}

async function startCluster(options: InstallOptions): Promise<[ControlPlane, Install]> {
  const plane = await startControlPlane();
  const targets = ['validating', 'mutating', 'crd', 'apiservice'] as const;
  const shop = await install(plane, { namespace: 'shop', targets, ...options });
  await shop.untilWorking();
  return [plane, shop];
}

export async function startFleet(): Promise<DemoFleet> {
  const [[euPlane, eu], [usPlane, us], mixed] = await Promise.all([
    startCluster({ lag: 1000, leaf: { days: [-362, 3] } }),
    startCluster({ lag: 'never' }),
    startMixedCluster(),
  ]);
  const { folder } = euPlane;
  await writeFleet(
    folder,
    { 'prod-eu': euPlane.product, 'prod-us': usPlane.product },
    { certificates: [{ ...eu.certificate, propagationDelay: '3s' }] },
  );
  return {
    folder,
    eu,
    us,
    mixed,
    async stop() {
      await Promise.all([eu.pod.stop(), us.pod.stop()]);
      await Promise.all([euPlane.stop(), usPlane.stop(), mixed.stop()]);
    },
  };
}
