// `enroll`: decides what is to become of each context, before anything is written.

import type { Cluster } from '../clusters/cluster.js';
import { couldHold } from '../clusters/selection.js';
import { isFailure, type Result } from '../job/result.js';
import { UsageError } from '../util/errors.js';
import type { Labels } from '../util/selector.js';
import { grantHub, namespaceMaker, withHub } from './hub.js';
import { join, type Joining, sameAs } from './join.js';
import {
  contextNamed,
  eachMember,
  listedClusters,
  type Member,
  memberOf,
  namesake,
  type Request,
} from './members.js';
import { isSelected, placeFor } from './store.js';

export interface EnrollRequest extends Request {
  /** Of contexts, or of clusters in the fleet. Undefined: every context. */
  readonly names: readonly string[] | undefined;
  readonly labels: Labels;
  /** Of the account in a cluster that has none yet. */
  readonly namespace?: string | undefined;
}

/** Rejects with a `UsageError` before it writes anything. */
export function enroll(request: EnrollRequest): Promise<Result[]> {
  return withHub(request, async (hub) => {
    const { config } = request;
    const listed = await listedClusters(request);
    const { members, twins } = pair(request, listed);
    const accounts = new Map(
      listed.flatMap(({ name, enrollment }) =>
        enrollment ? [[enrollment.account.uid, name]] : [],
      ),
    );
    const shared = {
      ...request,
      accounts,
      makeNamespace: hub && namespaceMaker(hub),
      installation: hub?.installation,
    };
    const results = await eachMember(request, members, (run, each) => join(run, each, shared));
    const ofHub = hub && !results.every(isFailure) ? [await grantHub(hub, config)] : [];
    return [...results, ...twins, ...ofHub];
  });
}

function pair(
  request: EnrollRequest,
  fleet: readonly Cluster[],
): { members: Joining[]; twins: Result[] } {
  const members: Joining[] = [];
  const twins: Result[] = [];
  const { contexts } = request;
  const names = request.names ?? contexts.map(({ name }) => name);
  const known = new Map(fleet.map((each) => [each.name, each]));
  // An enrolled cluster is known by its account, since a tunnel's address may be used again.
  const others = fleet.filter(({ enrollment }) => !enrollment);
  // Of two contexts for one cluster, the one that the fleet knows comes first.
  const ordered = [...new Set(names)].sort((a, b) => Number(known.has(b)) - Number(known.has(a)));
  for (const name of ordered) {
    const context = contextNamed(name, contexts, fleet);
    const member = memberOf(context, known.get(name) ?? namesake(context, others));
    const first = namesake(
      member.admin,
      members.map(({ admin }) => admin),
    );
    if (!first) members.push({ ...member, place: placeOf(request, member) });
    else twins.push({ cluster: name, kind: 'Cluster', name, ...sameAs(first.name), actions: [] });
  }
  return { members, twins };
}

function placeOf({ config, labels }: EnrollRequest, { admin, listed }: Member): Joining['place'] {
  const { clusters } = config;
  if (clusters && !listed) return placeFor(clusters, admin.name, labels);
  const source = clusters?.find((_, at) => at === listed?.origin);
  if (listed?.enrollment && source && (source.type === 'secrets' || source.type === 'kubeconfig')) {
    const own = source.type === 'secrets' ? listed.labels : listed.enrollment.labels;
    const place = { source, labels: { ...own, ...labels } };
    if (couldHold(source, listed.name, labels) && isSelected(place)) return place;
    throw new UsageError(
      `--labels contradict the labels or the selector of the source that lists "${listed.name}"`,
    );
  }
  if (Object.keys(labels).length === 0) return undefined;
  throw new UsageError(
    `--labels are stored with a credential, and enroll makes none for "${admin.name}"`,
  );
}
