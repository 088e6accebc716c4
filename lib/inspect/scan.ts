// One cluster's results: one for each server that its API server calls. Reads only.

import pLimit from 'p-limit';
import type { Visit } from '../clusters/sessions.js';
import { statusOf } from '../job/failure.js';
import type { Status } from '../job/result.js';
import type { KubeApi } from '../kube/api.js';
import { requestFailure } from '../kube/errors.js';
import type { Clock } from '../util/time.js';
import { type Inventory, takeInventory } from '../servers/inventory.js';
import { skewWarning, timeIn } from '../certificates/run.js';
import { callersIn, objectsOf } from '../servers/caller.js';
import { serversOf } from '../servers/server.js';
import { crdNamed, readDetails } from '../certificates/discovery/scan/details.js';
import { judgeObserved } from '../certificates/discovery/scan/judge.js';
import {
  allCallers,
  isCertManager,
  type Observation,
} from '../certificates/discovery/scan/observation.js';
import { type LiveOptions, observerFor } from '../certificates/discovery/scan/observe.js';
import { ownerOf } from '../servers/owner.js';
import { resolved } from '../certificates/discovery/provider.js';
import type { OwnerKind, ScanResult } from '../certificates/discovery/scan/result.js';

const SERVERS_AT_ONCE = 4;
/** No cluster that has the owner lacks its CRD. */
const CRD_OF: Partial<Record<OwnerKind, string>> = {
  olm: 'clusterserviceversions.operators.coreos.com',
  openshift: 'securitycontextconstraints.security.openshift.io',
};

export interface ScanOptions {
  /** How far ahead an expiry calls for action. */
  readonly within: number;
  readonly live?: LiveOptions | undefined;
  readonly clock: Clock;
}

type Outcome = Status & Pick<ScanResult, 'name' | 'kind' | 'server' | 'warnings'>;

/** Never rejects: what goes wrong with a cluster or one server is a result, and hides no other. */
export async function scanCluster(visit: Visit, options: ScanOptions): Promise<ScanResult[]> {
  const { name: cluster } = visit.cluster;
  const outcomes = await scan(visit, options).catch((error: unknown): Outcome[] => [
    { kind: 'Cluster', name: cluster, ...statusOf(error) },
  ]);
  return outcomes.map((outcome) => {
    const { notBefore, notAfter } = outcome.server?.first ?? {};
    return { cluster, ...outcome, notBefore, notAfter, actions: [] };
  });
}

async function scan(
  { cluster, api }: Visit,
  { within, live, clock }: ScanOptions,
): Promise<Outcome[]> {
  if (cluster.unreadable) throw cluster.unreadable;
  const inventory = await takeInventory(api, []);
  const gap = gapIn(inventory);
  const limit = pLimit(SERVERS_AT_ONCE);
  const servers = serversOf(await limit.map(callersIn(inventory), (each) => resolved(api, each)));
  const observe = observerFor(api, await readDetails(api, servers), live);

  const failures: Outcome[] = gap ? [{ kind: 'Cluster', name: cluster.name, ...gap }] : [];
  const each = await limit.map(servers, (server) =>
    observe(server).catch((error: unknown) => {
      failures.push({ kind: 'Certificate', name: server.name, ...statusOf(error) });
      return undefined;
    }),
  );
  const observations = each.filter((observation) => observation !== undefined);
  const absent = await absentOwners(api, observations);
  // Its CRDs outlive cert-manager, but it does not run without its webhook.
  const isLeftOver = observations.some(
    ({ server, sight }) => isCertManager(server) && sight.kind === 'no-service',
  );
  if (isLeftOver || !servers.some(isCertManager)) absent.add('cert-manager');

  const { now } = timeIn({ api, clock });
  const cautions = skewWarning(api.clockOffset().offset);
  const warnings = cautions.length > 0 ? cautions : undefined;
  const setting = { now, within, absent, isComplete: inventory.unlistable.size === 0 };
  return [
    ...failures,
    ...observations.map((observation): Outcome => {
      // A Provider's URL may have no host.
      const name = observation.server.name || objectsOf(allCallers(observation.server));
      return { kind: 'Certificate', name, warnings, ...judgeObserved(observation, setting) };
    }),
  ];
}

/** For the kinds of caller that could not be listed. As in a sweep, Providers alone fail nothing. */
function gapIn({ unlistable, providersForbidden }: Inventory): Status | undefined {
  const lacking = new Map(unlistable);
  if (providersForbidden) lacking.set('Provider', providersForbidden);
  if (lacking.size === 0) return undefined;
  const isForbidden = [...lacking.values()].every((why) => why.includes('needs permission'));
  return {
    state: unlistable.size > 0 ? 'Unreachable' : 'Skipped',
    reason: isForbidden ? 'Forbidden' : 'DiscoveryIncomplete',
    message: Array.from(lacking, ([kind, why]) => `No ${kind} was scanned: ${why}.`).join('\n'),
  };
}

async function absentOwners(api: KubeApi, all: readonly Observation[]): Promise<Set<OwnerKind>> {
  const absent = new Set<OwnerKind>();
  for (const kind of new Set(all.map((observation) => ownerOf(observation).kind))) {
    const crd = CRD_OF[kind];
    if (crd && !(await crdNamed(api, crd).catch(requestFailure))) absent.add(kind);
  }
  return absent;
}
