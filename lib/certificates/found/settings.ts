import type { JobItem } from '../../job/job.js';
import type { KubeApi } from '../../kube/api.js';
import { NAMESPACES } from '../../kube/resources/core.js';
import { matchesSelector, type Selector } from '../../util/selector.js';
import type { CertificateSpec } from '../spec.js';

/** What the keys `discovery` and `certManager` have in common, with every default applied. */
export interface FinderSettings extends JobItem {
  readonly namespaceSelector?: Selector | undefined;
  /** What every found certificate has, but for its name, Secret and Services. */
  readonly template: CertificateSpec;
}

/** What has no namespace counts as having no labels. With `only`, no other namespace is selected. */
export async function selectNamespaces(
  api: KubeApi,
  { namespaceSelector }: FinderSettings,
  only?: string,
): Promise<(namespace?: string) => boolean> {
  const fieldSelector = only && `metadata.name=${only}`;
  const all = namespaceSelector
    ? await api.list(NAMESPACES, { metadataOnly: true, fieldSelector })
    : [];
  const labels = new Map(all.map(({ metadata }) => [metadata.name, metadata.labels]));
  return (namespace = '') =>
    (only === undefined || namespace === only) &&
    matchesSelector(namespaceSelector, labels.get(namespace) ?? {});
}
