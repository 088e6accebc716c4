// What one round trip shows of a cluster: who is called, who asks, and what certrotor has managed.

import { z } from 'zod';
import type { KubeApi, NamespacedName } from '../../../kube/api.js';
import { KubeError, requestFailure } from '../../../kube/errors.js';
import { MAX_NAME } from '../../../kube/names.js';
import { SERVICES } from '../../../kube/resources/core.js';
import { MADE_BY_US, SECRETS } from '../../../kube/resources/secrets.js';
import { memoize } from '../../../util/memo.js';
import type { FindingRun } from '../../sources/source.js';
import { namespaceIn } from '../../sources/names.js';
import { selectNamespaces } from '../../found/settings.js';
import type { Recollection } from '../../record/cache.js';
import { type FirstLook, readingSecretsOnce } from '../../observe/first-look.js';
import { takeInventory } from '../../../servers/inventory.js';
import { recordLocation } from '../../record/format.js';
import { RECORD_SUFFIX } from '../../spec.js';
import { type NamespaceReader, readNamespace } from '../../../servers/view.js';
import { idOf } from '../../../servers/server.js';
import { ANNOTATIONS, type Discovery } from './settings.js';

const named = z.object({ metadata: z.object({ namespace: z.string(), name: z.string() }) });
/** Nothing much longer than a name is kept, so that no Service can fill the list. */
const annotation = z
  .string()
  .transform((text) => (text.length > MAX_NAME ? '' : text))
  .optional();
const service = z.object({
  metadata: named.shape.metadata.extend({
    creationTimestamp: z.string().nullish(),
    annotations: z
      .object({ [ANNOTATIONS.secret]: annotation, [ANNOTATIONS.ignore]: annotation })
      .default({}),
  }),
  spec: z.object({ selector: z.record(z.string(), z.string()).default({}) }),
});
type Service = z.infer<typeof service>;
export type ListedService = Service['metadata'] & Service['spec'];

export interface Overview {
  readonly look: FirstLook;
  /** Undefined where none can ask, or they could not be listed. */
  readonly services: readonly ListedService[] | undefined;
  /** Empty where that is not known: it only saves a search. */
  readonly records: readonly NamespacedName[];
  readonly isSelected: (namespace?: string) => boolean;
  /** Why a server may have been missed. */
  readonly blindSpots: readonly string[];
  readonly reader: (namespace: string) => NamespaceReader;
}

async function listServices(api: KubeApi, namespace?: string): Promise<ListedService[]> {
  const all = await api.list({ ...SERVICES, schema: service }, { namespace });
  return all.map(({ metadata, spec }) => ({ ...metadata, ...spec }));
}

/** Undefined if they cannot be listed. */
async function listRecords(
  api: KubeApi,
  namespace?: string,
): Promise<NamespacedName[] | undefined> {
  const labelSelector = Object.entries(MADE_BY_US)
    .map((pair) => pair.join('='))
    .join();
  const ours = await api
    .list({ ...SECRETS, schema: named }, { namespace, metadataOnly: true, labelSelector })
    .catch((error: unknown) => void requestFailure(error));
  return ours?.map(({ metadata }) => metadata).filter(({ name }) => name.endsWith(RECORD_SUFFIX));
}

/** Most servers have no record, and a first look need not ask for each one again. */
function knowingRecords<Api extends KubeApi>(api: Api, records: readonly NamespacedName[]): Api {
  const existing = new Set(records.map(idOf));
  const get: KubeApi['get'] = (resource, at) => {
    const { namespace = '', name } = at;
    const isRecord = resource === SECRETS && name.endsWith(RECORD_SUFFIX);
    return isRecord && !existing.has(idOf({ namespace, name }))
      ? Promise.resolve(undefined)
      : api.get(resource, at);
  };
  return { ...api, get };
}

/** However little of the cluster `discovery` is to cover, the callers are the whole cluster's. */
export async function takeOverview(run: FindingRun, discovery: Discovery): Promise<Overview> {
  const namespace = namespaceIn(run.scope);
  const since = run.locks.moment();
  const api = readingSecretsOnce(run.api);
  const listing = listRecords(api, namespace);
  const recollection: Recollection = {
    needsBundle: ({ inert }) => !inert,
    // Anyone can make a record in their own namespace, and could hide others' CRDs with it.
    async records(others) {
      const called = new Set(
        others.flatMap(({ fields }) => fields.map(({ service }) => service?.namespace)),
      );
      // The memory of a listed certificate lacks the caBundles of all others.
      const partial = run.neighbours.map(recordLocation).map(idOf);
      const all = await (namespace ? listRecords(api) : listing);
      return (all ?? []).filter(
        (record) => called.has(record.namespace) && !partial.includes(idOf(record)),
      );
    },
  };
  const [inventory, services, records, isSelected] = await Promise.all([
    takeInventory(api, [], recollection),
    discovery.template.mode === 'manage'
      ? listServices(api, namespace).catch(requestFailure)
      : undefined,
    listing,
    selectNamespaces(api, discovery, namespace),
  ]);
  const unlisted = services instanceof KubeError;
  const informed = records ? knowingRecords(api, records) : api;
  return {
    look: { inventory, api: informed, since, recollection },
    services: unlisted ? undefined : services,
    records: records ?? [],
    isSelected,
    blindSpots: [...inventory.unlistable.values(), ...(unlisted ? [services.message] : [])],
    reader: memoize(Infinity, (name) => readNamespace(informed, name)),
  };
}
