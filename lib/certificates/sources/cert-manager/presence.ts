// Whether a real cert-manager runs. Its CRDs and its marks outlive it, and so show nothing.

import { z } from 'zod';
import type { Inventory } from '../../../servers/inventory.js';
import { timeIn } from '../../run.js';
import { ReconcileError } from '../../../job/failure.js';
import { allow, type Permission } from '../../../job/permission.js';
import type { Run } from '../../../job/run.js';
import type { Resource } from '../../../kube/api.js';
import { objectName } from '../../../servers/kinds.js';
import { MINUTE } from '../../../util/time.js';

/** Its leader renews the lease four times a minute. */
const LEASE_LASTS = 5 * MINUTE;

const deployment = z.object({ spec: z.object({ replicas: z.number().default(1) }) });
const DEPLOYMENTS: Resource<z.infer<typeof deployment>> = {
  kind: 'Deployment',
  apiVersion: 'apps/v1',
  plural: 'deployments',
  schema: deployment,
};
const lease = z.object({ spec: z.object({ renewTime: z.string().nullish() }).default({}) });
const LEASES: Resource<z.infer<typeof lease>> = {
  kind: 'Lease',
  apiVersion: 'coordination.k8s.io/v1',
  plural: 'leases',
  schema: lease,
};

/** Where its charts put them. No tenant can write there, and so switch certrotor off. */
const CONTROLLER = { namespace: 'cert-manager', name: 'cert-manager' };
const LEADER = { namespace: 'kube-system', name: 'cert-manager-controller' };

/** By name in any namespace, since a Role in one that does not exist could not be applied. */
export const PRESENCE_PERMISSIONS: readonly Permission[] = [
  ...allow(['get'], DEPLOYMENTS, { name: CONTROLLER.name }),
  ...allow(['get'], LEASES, { name: LEADER.name }),
];

/** What shows that it runs, if anything does. It rejects where that cannot be told. */
export async function signOfCertManager(
  run: Run,
  inventory: Promise<Inventory>,
): Promise<string | undefined> {
  const [{ objects, unlistable }, controller, leader] = await Promise.all([
    inventory,
    run.api.get(DEPLOYMENTS, CONTROLLER),
    run.api.get(LEASES, LEADER),
  ]);
  const webhook = [...objects.values()].find(({ fields }) =>
    fields.some((field) => field.webhook === 'webhook.cert-manager.io'),
  );
  if (webhook) return objectName(webhook);
  const blind = unlistable.get('ValidatingWebhookConfiguration');
  if (blind)
    throw new ReconcileError(
      'DiscoveryIncomplete',
      `It is not known whether cert-manager runs: ${blind}`,
    );
  if (controller?.spec.replicas) return `Deployment/${CONTROLLER.namespace}/${CONTROLLER.name}`;
  const isHeld = timeIn(run).now - Date.parse(leader?.spec.renewTime ?? '') < LEASE_LASTS;
  return isHeld ? `Lease/${LEADER.namespace}/${LEADER.name}` : undefined;
}
