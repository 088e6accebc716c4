// All that is read of a cluster before any Certificate is served. It is the whole cluster's even for
// one namespace, so that every run gives a caBundle to the same Certificate.
import { z } from 'zod';
import { ReconcileError } from '../../../job/failure.js';
import { allow, type Permission } from '../../../job/permission.js';
import { idOf, type NamespacedName, type Resource } from '../../../kube/api.js';
import { requestFailure } from '../../../kube/errors.js';
import { callersIn } from '../../../servers/inventory.js';
import { CERTIFICATE_NAME } from '../../../servers/owner.js';
import { isCertManager } from '../../../servers/renewal.js';
import type { ClusterView } from '../../../servers/view.js';
import { oncePer } from '../../../util/memo.js';
import { MINUTE } from '../../../util/time.js';
import { type NamespaceSelection, selectNamespaces, type SourceRun } from '../source.js';
import { type Catalogue, catalogueOf, type CertificateObject, entriesOf } from './catalogue.js';
import { assign, type Assignment } from './injection.js';
import type { CertManager } from './issuers.js';
import {
  type ApiObject,
  CERTIFICATES,
  CLUSTER_ISSUERS,
  ISSUERS,
  type Listing,
  listObjects,
} from './objects.js';
import { ALLOWS_INJECTION, readRequest } from './request.js';

export interface Listed {
  /** Of both kinds. */
  readonly issuers: readonly ApiObject[];
  readonly entries: readonly CertificateObject[];
  readonly selection: NamespaceSelection;
  readonly isSelected: (namespace?: string) => boolean;
  readonly unread: Listing['unread'];
  readonly hasCrds: boolean;
}

export interface Survey extends Assignment, Listed {
  readonly catalogue: Catalogue;
  /** What shows that a real cert-manager runs. */
  readonly rival: string | undefined;
}

export async function listAll(view: ClusterView, settings: CertManager): Promise<Listed> {
  const selecting = selectNamespaces(view, settings);
  const has = selecting.then((each) => each.has);
  const [all, namespaced, shared, selection] = await Promise.all([
    listObjects(view, CERTIFICATES, has),
    listObjects(view, ISSUERS, has),
    listObjects(view, CLUSTER_ISSUERS, has),
    selecting,
    has,
  ]);
  const unread = new Map([all, namespaced].flatMap((each) => [...(each?.unread ?? [])]));
  const isSelected = (namespace?: string): boolean =>
    selection.has(namespace) && !unread.has(namespace ?? '');
  const selected = (listed: Listing | undefined): ApiObject[] =>
    (listed?.objects ?? []).filter(
      ({ metadata: { namespace, deletionTimestamp } }) =>
        !deletionTimestamp && (namespace === undefined || isSelected(namespace)),
    );
  const issuers = [namespaced, shared].flatMap(selected);
  const entries = entriesOf(selected(all), issuers, settings);
  return { issuers, entries, selection, isSelected, unread, hasCrds: all !== undefined };
}

export async function takeSurvey(run: SourceRun, listing: Promise<Listed>): Promise<Survey> {
  const { view } = run;
  const [inventory, rival, listed] = await Promise.all([
    view.inventory(),
    signOfCertManager(view),
    listing,
  ]);

  const annotationOf = async (secret: NamespacedName, key: string): Promise<string | undefined> =>
    (await view.secret(secret).catch((error: unknown) => void requestFailure(error)))?.metadata
      .annotations?.[key];
  const catalogue = await catalogueOf(listed.entries, (secret) =>
    annotationOf(secret, CERTIFICATE_NAME),
  );

  async function allowsInjection(secret: NamespacedName): Promise<boolean> {
    const asked = readRequest(catalogue.holders.get(idOf(secret))?.object.spec ?? {});
    const promised =
      'secretTemplate' in asked ? asked.secretTemplate.annotations[ALLOWS_INJECTION] : undefined;
    return (promised ?? (await annotationOf(secret, ALLOWS_INJECTION))) === 'true';
  }

  const { isSelected } = listed;
  return {
    ...listed,
    catalogue,
    rival,
    ...(await assign(inventory, { catalogue, isSelected, allowsInjection })),
  };
}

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

/** What shows that its controller runs, if anything does. */
export const signOfController = oncePer(async (view: ClusterView): Promise<string | undefined> => {
  const [controller, leader] = await Promise.all([
    view.api.get(DEPLOYMENTS, CONTROLLER),
    view.api.get(LEASES, LEADER),
  ]);
  if (controller?.spec.replicas) return `Deployment/${idOf(CONTROLLER)}`;
  const isHeld = view.now() - Date.parse(leader?.spec.renewTime ?? '') < LEASE_LASTS;
  return isHeld ? `Lease/${idOf(LEADER)}` : undefined;
});

/** What shows that it runs, if anything does. It rejects where that cannot be told. */
async function signOfCertManager(view: ClusterView): Promise<string | undefined> {
  const [{ objects, unlistable }, controller] = await Promise.all([
    view.inventory(),
    signOfController(view),
  ]);
  const webhook = callersIn({ objects }).find(isCertManager);
  if (webhook) return webhook.object;
  const blind = unlistable.get('ValidatingWebhookConfiguration');
  if (blind)
    throw new ReconcileError(
      'DiscoveryIncomplete',
      `It is not known whether cert-manager runs: ${blind.message}`,
    );
  return controller;
}
