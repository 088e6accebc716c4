import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { startControlPlane } from '../../test/support/cluster/control-plane.js';
import { writeKubeconfig } from '../../test/support/cluster/kubeconfig.js';
import { LAYOUTS } from '../../test/support/webhook/layouts.js';
import { installProduct, type Maker, type Product } from '../../test/support/webhook/product.js';
import { istio, kubebuilder, kyverno, mounted } from '../../test/support/webhook/product-shapes.js';
import { certController, kyvernoOperator, type Owner } from './owners.js';

const KUEUE_SECRET = 'kueue-webhook-server-cert';
const POD_LAG = 1000;

/** One cluster with five products' layouts side by side, and no certrotor.yaml. */
export interface MixedCluster {
  /** Holds its kubeconfig. */
  readonly folder: string;
  readonly adoptable: readonly Product[];
  /** What certrotor must not own. */
  readonly foreign: readonly Product[];
  readonly owners: readonly Owner[];
  stop(): Promise<void>;
}

export async function startMixedCluster(): Promise<MixedCluster> {
  const plane = await startControlPlane();
  const add = (service: string, make: Maker) => installProduct(plane, service, make, POD_LAG);
  const products = await Promise.all([
    add('kueue-system/kueue-webhook', mounted(LAYOUTS['cert-controller'], KUEUE_SECRET)),
    add('ingress-nginx/admission', mounted(LAYOUTS['kube-webhook-certgen'], 'admission')),
    add('guestbook-system/webhook', kubebuilder()),
    add('kyverno/kyverno-svc', kyverno()),
    add('istio-system/istiod', istio()),
  ]);
  await Promise.all(products.map((product) => product.untilWorking()));
  const [kueue, nginx, guestbook, policies, mesh] = products;

  const folder = join(plane.folder, 'home');
  await mkdir(folder);
  await writeKubeconfig(join(folder, 'kubeconfig'), { platform: plane.product });
  return {
    folder,
    adoptable: [kueue, nginx, guestbook],
    foreign: [policies, mesh],
    owners: [certController(kueue, KUEUE_SECRET), kyvernoOperator(policies)],
    async stop() {
      await Promise.all(products.map(({ pod }) => pod.stop()));
      await plane.stop();
    },
  };
}
