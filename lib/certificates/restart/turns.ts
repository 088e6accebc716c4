// The restarts that are under way in a cluster. Nothing is stored for this: their workloads show it.
import pLimit from 'p-limit';
import { KubeError, requestFailure } from '../../kube/errors.js';
import type { ClusterView } from '../../servers/view.js';
import {
  failureOf,
  inertiaOf,
  isRollingOut,
  listWorkloads,
  type Workload,
  workloadObject,
} from '../../servers/workloads.js';
import { oncePer } from '../../util/memo.js';
import type { Turn } from '../record/record.js';
import type { CertificateRun } from '../run.js';
import { SHORT_TURN } from './case.js';
import { lastRestartOf } from './marks.js';

const NAMESPACES_AT_ONCE = 8;

/** Those that this visit knows of, which their controllers may not have noticed yet. */
export const begunIn = oncePer<ClusterView, Turn[]>(() => []);

/** One that is stuck or paused holds up no other. */
export function turnOf(workload: Workload): Turn[] {
  const isIdle = failureOf(workload) ?? inertiaOf(workload);
  return isIdle ? [] : [{ object: workloadObject(workload), at: lastRestartOf(workload) }];
}

/** It looks wherever a caller has its server or a list its workloads, and passes over what it may not see. */
export async function readTurns({ api, view, neighbours }: CertificateRun): Promise<Turn[]> {
  const namespaces = new Set([
    ...neighbours.flatMap(({ secret, restart }) => (restart.length > 0 ? secret.namespace : [])),
    ...(await view.destinations()).flatMap(({ service }) => service?.namespace ?? []),
  ]);
  const turns = await pLimit(NAMESPACES_AT_ONCE).map(namespaces, async (namespace) => {
    const listed = await listWorkloads(api, namespace).catch(requestFailure);
    if (!(listed instanceof KubeError)) return listed.filter(isRollingOut).flatMap(turnOf);
    if (['Forbidden', 'NotFound'].includes(listed.code)) return [];
    // Dated so that pods which fail do not wait for it.
    return [{ object: `whatever may be under way in ${namespace}`, at: view.now() - SHORT_TURN }];
  });
  return turns.flat();
}
