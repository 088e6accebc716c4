// `verify --absent-ca`: wherever a CA may still be trusted, in caBundles, trust bundles and Secrets.
import type { TrustBundle } from '../bundles/spec.js';
import { resourceOf } from '../bundles/targets.js';
import type { Fleet } from '../clusters/fleet.js';
import { statusOf } from '../job/failure.js';
import { itemsIn } from '../job/job.js';
import type { ResultReason } from '../job/reasons.js';
import { certrotor, forCluster, RECONCILE, toDo } from '../job/remedy.js';
import type { Result, Status } from '../job/result.js';
import { inspectEach, type Run } from '../job/run.js';
import type { KubeApi } from '../kube/api.js';
import { requestFailure } from '../kube/errors.js';
import { fromBase64 } from '../kube/resources/secrets.js';
import { type Certificate, readCertificates } from '../pki/certificate.js';
import { blindSpotsOf, callersIn, takeInventory } from '../servers/inventory.js';
import { certificatesJobFor, runJobs } from '../sweep/jobs.js';
import type { SweepConfig } from '../sweep/sweep.js';
import { listOf, plural } from '../util/words.js';

/** Given as a certificate, it is known to exist, and is also recognised by its key. */
export interface SoughtCa {
  readonly fingerprint: string;
  readonly keyId?: string;
}

type IsSought = (ca: Pick<Certificate, 'fingerprint' | 'keyId'>) => boolean;

export async function verifyAbsent(
  fleet: Fleet<SweepConfig>,
  cas: readonly SoughtCa[],
  signal: AbortSignal,
): Promise<Result[]> {
  const isSought: IsSought = (ca) =>
    cas.some(({ fingerprint, keyId }) => ca.fingerprint === fingerprint || ca.keyId === keyId);
  const jobs = [certificatesJobFor(fleet.config)];
  const operation = { kind: 'status', probing: 'never', secretsOnly: true } as const;

  const clusters = await inspectEach(fleet, operation, signal, async (run) => {
    const { name, unreadable } = run.cluster;
    const { results } = await runJobs(run, jobs);
    if (unreadable) return { results, isKnown: false };
    const status = await search(run, fleet.config.trustBundles ?? [], isSought).catch(statusOf);
    const own: Result = { cluster: name, kind: 'Cluster', name, ...status, actions: [] };
    const isKnown = results.some(({ holdings }) =>
      holdings?.formerCas?.some((fingerprint) => isSought({ fingerprint, keyId: '' })),
    );
    return {
      results: [own, ...results.flatMap((each) => asEvidence(each, isSought, run))],
      isKnown,
    };
  });

  const results = clusters.flatMap((each) => each.results);
  const hasTrace =
    cas.every(({ keyId }) => keyId) ||
    clusters.some(({ isKnown }) => isKnown) ||
    results.some(({ reason }) => reason === 'CAPresent');
  const doubt =
    'No cluster has a trace of that fingerprint, so it may be mistyped. Give the PEM file of the CA instead.';
  return results.map((result) =>
    hasTrace || result.reason !== 'CAAbsent'
      ? result
      : { ...result, state: 'Unknown', reason: 'CAUnknown', message: `${result.message} ${doubt}` },
  );
}

/** With these it is not known what the Secret or the record holds. */
const BLIND: readonly ResultReason[] = [
  'DiscoveryLimit',
  'InternalError',
  'NotSettled',
  'RecordTooNew',
  'RecordUnreadable',
];

/** Nothing, for a certificate that is clear of it. Any other fault of its is for `status` to tell. */
function asEvidence(result: Result, isSought: IsSought, { cluster, sweep }: Run): Result[] {
  const { name, state, reason, holdings } = result;
  if (state === 'Unreachable' || BLIND.includes(reason)) return [result];
  const present = (cause: string, ...commands: string[]): Result[] => {
    const message = `${cause} ${toDo('be rid of it, where certrotor manages the certificate', ...commands)}`;
    const told = forCluster({ message, warnings: undefined }, cluster, sweep.fleet.env);
    return [{ ...result, state: 'Broken', reason: 'CAPresent', ...told }];
  };
  const retire = certrotor('retire', name, '--wait');

  const roles = (holdings?.cas ?? []).filter(isSought).map(({ role }) => role);
  if (
    roles.includes('current') ||
    holdings?.leaf?.chain.some((fingerprint) => isSought({ fingerprint, keyId: '' }))
  )
    return present(
      'Its leaf is from that CA.',
      certrotor('rotate', name, '--ca', '--wait'),
      retire,
    );
  if (roles.length > 0) return present('That CA is still among those that it trusts.', retire);
  return holdings?.leaf?.hasUnknownCa
    ? present('Its leaf may be from that CA: it is from none that is known here.', RECONCILE)
    : [];
}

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
    takeInventory(api),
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
    ...callers.flatMap(({ bundle, target }) => (bundle.certificates.some(isSought) ? target : [])),
    ...copies.flatMap(({ pem, name }) => (tainted.has(pem) ? name : [])),
  ];
  if (places.length > 0)
    return {
      state: 'Broken',
      reason: 'CAPresent',
      message: `It is trusted by ${listOf(places, 20)}.`,
    };

  const unseen = blindSpotsOf(inventory);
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
