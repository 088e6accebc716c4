// cert-manager's CRDs, in a cluster whose charts ask for it and which does not have it.

import type { Resource } from '../kube/api.js';
import { type Metadata, metadataOnly } from '../kube/resources/metadata.js';
import { certManagerCrds } from '../manifests/cert-manager-crds.js';
import { ENROLLED_BY, objectName, type Writer } from './rbac.js';

const CRDS: Resource<{ metadata: Metadata }> = {
  kind: 'CustomResourceDefinition',
  apiVersion: 'apiextensions.k8s.io/v1',
  plural: 'customresourcedefinitions',
  schema: metadataOnly,
};

/** One that exists is never changed, whoever made it. */
export async function installCrds({ api, actions }: Writer, enrollment: string): Promise<void> {
  for (const { metadata, ...crd } of certManagerCrds()) {
    if (await api.get(CRDS, metadata)) continue;
    const labels = { ...metadata.labels, [ENROLLED_BY]: enrollment };
    await api.create(CRDS, {}, { ...crd, metadata: { ...metadata, labels } });
    const [object, message] = [objectName(CRDS.kind, metadata), 'for certManager'];
    actions.push({ verb: 'create', object, reason: 'Installed', message });
  }
}

/** Deleting a CRD deletes its objects, so all stay while there is one. True if they do. */
export async function removeCrds({ api, actions }: Writer, enrollment: string): Promise<boolean> {
  // cert-manager's own installers give the second label another value.
  const labelSelector = `${ENROLLED_BY}=${enrollment},app.kubernetes.io/name=certrotor`;
  const ours = await api.list(CRDS, { labelSelector, metadataOnly: true });
  for (const { metadata } of ours) {
    const [plural = '', ...group] = metadata.name.split('.');
    const objects = { ...CRDS, apiVersion: `${group.join('.')}/v1`, plural };
    if ((await api.list(objects, { firstOnly: true, metadataOnly: true })).length > 0) return true;
  }
  for (const { metadata } of ours) {
    await api.delete(CRDS, metadata);
    const [object, message] = [objectName(CRDS.kind, metadata), 'it holds no objects'];
    actions.push({ verb: 'delete', object, reason: 'Removed', message });
  }
  return false;
}
