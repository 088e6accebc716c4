// `verify --absent-ca`: wherever a CA may be trusted, outside the Secrets of certificates.

import type { TrustBundle } from '../bundles/spec.js';
import { resourceOf } from '../bundles/targets.js';
import { callersIn } from '../servers/caller.js';
import { takeInventory } from '../servers/inventory.js';
import { itemsIn, type Job } from '../job/job.js';
import type { Result, Status } from '../job/result.js';
import type { Run } from '../job/run.js';
import type { KubeApi } from '../kube/api.js';
import { requestFailure } from '../kube/errors.js';
import { fromBase64 } from '../kube/resources/secrets.js';
import { type Certificate, readCertificates } from '../pki/certificate.js';
import { listOf, plural } from '../util/words.js';

type IsSought = (certificate: Certificate) => boolean;

/** In every namespace, whether or not its selector still matches there. */
async function copiesOf(
  api: KubeApi,
  { target }: TrustBundle,
): Promise<{ name: string; pem: string }[]> {
  const { kind, name, key } = target;
  const all = await api.list(resourceOf(target), { fieldSelector: `metadata.name=${name}` });
  return all.map(({ metadata, data }) => {
    const text = data?.[key] ?? '';
    const pem = kind === 'Secret' ? fromBase64(text) : text;
    return { name: `${kind}/${metadata.namespace ?? ''}/${name}`, pem };
  });
}

async function search(
  { api, cluster }: Run,
  bundles: readonly TrustBundle[],
  isSought: IsSought,
): Promise<Status & Pick<Result, 'warnings'>> {
  const warnings: string[] = [];
  // A cluster that a bundle no longer selects keeps its copies, but may not keep the right to them.
  function excused(bundle: TrustBundle, error: unknown): [] {
    if (itemsIn(cluster, [bundle]).length > 0 || requestFailure(error).code !== 'Forbidden')
      throw error;
    warnings.push(
      `The bundle ${bundle.name} is not for this cluster, and could not be looked for.`,
    );
    return [];
  }
  const [inventory, ...lists] = await Promise.all([
    takeInventory(api, []),
    ...bundles.map((bundle) =>
      copiesOf(api, bundle).catch((error: unknown) => excused(bundle, error)),
    ),
  ]);
  const [callers, copies] = [callersIn(inventory), lists.flat()];
  const tainted = new Set(
    [...new Set(copies.map(({ pem }) => pem))].filter((pem) =>
      readCertificates(pem).some(isSought),
    ),
  );
  const places = [
    ...callers.flatMap(({ trust, target }) => (trust.some(isSought) ? target : [])),
    ...copies.flatMap(({ pem, name }) => (tainted.has(pem) ? name : [])),
  ];
  if (places.length > 0)
    return {
      state: 'Broken',
      reason: 'CAPresent',
      message: `It is trusted by ${listOf(places, 20)}.`,
    };

  const { unlistable, unreadable, providersForbidden = [] } = inventory;
  const unseen = [...unlistable.values(), ...unreadable.values(), providersForbidden].flat();
  if (unseen.length > 0) {
    const message = `Not every caller could be seen: ${unseen.join('; ')}`;
    return { state: 'Broken', reason: 'DiscoveryIncomplete', message };
  }
  const message = `It is in none of ${plural(callers.length, 'caBundle')} and ${plural(copies.length, 'trust bundle')}.`;
  return {
    state: 'Healthy',
    reason: 'CAAbsent',
    message,
    ...(warnings.length > 0 && { warnings }),
  };
}

/** It has one result for each cluster, and needs no right that a reconcile does not. */
export function absenceJob(bundles: readonly TrustBundle[]): Job {
  return {
    about: { kind: 'Cluster', name: '*' },
    configured: [],
    items: ({ sweep, cluster }) =>
      Promise.resolve(sweep.operation.kind === 'verify' ? [{ name: cluster.name }] : []),
    async reconcile(run) {
      const { cluster } = run;
      const { operation } = run.sweep;
      const isSought: IsSought = ({ fingerprint }) =>
        operation.kind === 'verify' && fingerprint === operation.absentCa;
      const status = await search(run, bundles, isSought);
      return [
        { cluster: cluster.name, kind: 'Cluster', name: cluster.name, ...status, actions: [] },
      ];
    },
    permissions: () => [],
    watches: () => [],
  };
}
