// Removes what a bundle left behind when it was taken out of the configuration.

import { itemsIn, type Job } from '../job/job.js';
import type { BundleCleanup } from '../job/operation.js';
import type { Action, Result, Status } from '../job/result.js';
import type { Run } from '../job/run.js';
import { requestFailure } from '../kube/errors.js';
import { listOf } from '../util/words.js';
import type { TrustBundle } from './spec.js';
import { changeFor } from './targets-change.js';
import { resourceOf } from './targets.js';

async function remove(
  { api, cluster }: Run,
  { bundle, target: { kind, name } }: BundleCleanup,
  configured: readonly TrustBundle[],
  actions: Action[],
): Promise<Status> {
  const sharing = itemsIn(cluster, configured).filter(
    ({ target }) => target.kind === kind && target.name === name,
  );
  if (sharing.some((each) => each.name === bundle)) {
    const message =
      'Nothing was removed: the configuration still has it for this cluster. Take it out first.';
    return { state: 'Broken', reason: 'StillInService', message };
  }
  // A bundle that was only renamed has yet to take these over.
  const handedOverKeys = sharing.flatMap(({ target }) =>
    [target.key, target.pkcs12?.key ?? []].flat(),
  );
  const resource = resourceOf({ kind });
  const failures: string[] = [];
  for (const read of await api.list(resource, { fieldSelector: `metadata.name=${name}` })) {
    const { namespace = '' } = read.metadata;
    const change = changeFor(read, { bundle, at: { namespace, name }, fields: [], handedOverKeys });
    if (!change) continue;
    const object = `${kind}/${namespace}/${name}`;
    try {
      if (change.verb === 'update') await api.patch(resource, read.metadata, change.operations);
      else await api.delete(resource, read.metadata);
      actions.push({
        verb: change.verb,
        object,
        reason: 'BundleRemoved',
        message: `take ${bundle} out`,
      });
    } catch (error) {
      failures.push(`${object} (${requestFailure(error).message})`);
    }
  }
  if (failures.length > 0)
    return {
      state: 'Broken',
      reason: 'WriteRejected',
      message: `It stays in ${listOf(failures)}.`,
    };
  if (actions.length > 0)
    return { state: 'Healthy', reason: 'CleanedUp', message: 'What certrotor wrote is removed.' };
  const message = `No ${kind} ${name} has anything that is this bundle's alone.`;
  return { state: 'Skipped', reason: 'CleanedUp', message };
}

export function bundleCleanupJob(configured: readonly TrustBundle[]): Job {
  return {
    about: { kind: 'TrustBundle', name: '*' },
    configured: [],
    items: ({ sweep: { operation } }) =>
      Promise.resolve(operation.kind === 'cleanup-bundle' ? [{ name: operation.bundle }] : []),
    async reconcile(run): Promise<Result[]> {
      const { operation } = run.sweep;
      if (operation.kind !== 'cleanup-bundle') return [];
      const actions: Action[] = [];
      const status = await remove(run, operation, configured, actions);
      return [
        {
          cluster: run.cluster.name,
          kind: 'TrustBundle',
          name: operation.bundle,
          ...status,
          actions,
        },
      ];
    },
    permissions: () => [],
    watches: () => [],
  };
}
