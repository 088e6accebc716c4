// What one cluster has: a finding for each serving Secret. Reads only.

import pLimit from 'p-limit';
import { gatherFacts } from '../../certificates/sources/discovered/facts.js';
import {
  type Exclusions,
  objectionOfLeftOut,
} from '../../certificates/sources/discovered/left-out.js';
import { ANNOTATIONS, optsOut } from '../../certificates/sources/discovered/requests.js';
import type { NamespacedName } from '../../kube/api.js';
import { KubeError } from '../../kube/errors.js';
import { NAMESPACES } from '../../kube/resources/core.js';
import { paths } from '../../pki/chain.js';
import { covers } from '../../pki/names.js';
import { type Caller, type Destination, objectsOf } from '../../servers/caller.js';
import { blindSpotsOf, callersIn } from '../../servers/inventory.js';
import { findServing } from '../../servers/locate-secret.js';
import { secretsOf } from '../../servers/pods.js';
import { API_SERVER } from '../../servers/server.js';
import { type ClusterView, podSpecsBehind } from '../../servers/view.js';
import { workloadId } from '../../servers/workloads.js';
import { describeFailure } from '../../util/errors.js';
import { globMatcher } from '../../util/glob.js';
import {
  type CalledServer,
  distinct,
  type FindingOptions,
  type Group,
  propose,
  type ProposedCertificate,
} from './proposal.js';

const SERVICES_AT_ONCE = 16;

export interface Survey {
  readonly findings: readonly ProposedCertificate[];
  /** What could not be worked out. */
  readonly open: readonly string[];
  /** What could not be read. */
  readonly failures: readonly string[];
  /** Omitted: unknown. */
  readonly namespaces?: readonly string[];
}

/** Never rejects: whatever goes wrong with one Service or Secret is told, and hides no other. */
export async function surveyCluster(
  view: ClusterView,
  options: FindingOptions = {},
): Promise<Survey> {
  try {
    return await survey(view, options);
  } catch (error) {
    return { findings: [], open: [], failures: [describeFailure(error)] };
  }
}

/** Rejects if something that it needs may not be read. */
async function locate(
  view: ClusterView,
  { id, callers }: Destination,
  service: NamespacedName,
  exclusions: Exclusions,
): Promise<CalledServer | string> {
  const { service: found } = await view.backend(service);
  if (!found) return 'the Service does not exist';
  if (!(found instanceof KubeError) && optsOut(found.metadata.annotations))
    return `it has the annotation ${ANNOTATIONS.ignore}`;
  const [{ refusal }, workloads] = await Promise.all([
    podSpecsBehind(view, service),
    view.workloads(service.namespace),
  ]);
  if (refusal) throw refusal;
  if (workloads instanceof KubeError) throw workloads;
  const serving = await findServing(view, service, callers);
  if (!('stored' in serving)) return serving.why;
  const { namespace } = service;
  const objection = await objectionOfLeftOut({ view, namespace }, exclusions, serving.stored.name);
  if (objection) return objection;

  const users = workloads
    .filter(({ spec }) => secretsOf(spec.template.spec).includes(serving.stored.name))
    .map(workloadId);
  return {
    id,
    serving,
    users,
    callers: [...callers],
    facts: await gatherFacts(view, service, serving, callers),
  };
}

async function survey(view: ClusterView, options: FindingOptions): Promise<Survey> {
  const inventory = await view.inventory();
  const failures = blindSpotsOf(inventory);
  const all = callersIn(inventory);
  const open = all
    .filter(({ skipsVerify }) => skipsVerify)
    .map(({ target }) => `${target} has insecureSkipTLSVerify, and so takes no caBundle`);

  const destinations = await view.destinations(all.filter(({ skipsVerify }) => !skipsVerify));
  const isExcluded = globMatcher(options.excluded ?? []);
  const located = await pLimit(SERVICES_AT_ONCE).map(destinations, async (destination) => {
    const { id, service } = destination;
    // The API server has its own certificate.
    if (!service || id === API_SERVER) return undefined;
    const called = destinations.flatMap((each) =>
      each.service?.namespace === service.namespace ? each.service : [],
    );
    return locate(view, destination, service, { listed: undefined, called, isExcluded }).catch(
      (error: unknown) => void failures.push(`Service ${id}: ${describeFailure(error)}`),
    );
  });

  const groups = new Map<string, Group>();
  for (const [index, { id, service, callers }] of destinations.entries()) {
    const found = located[index];
    if (typeof found === 'string')
      open.push(`Service ${id}, called by ${objectsOf(callers)}: ${found}`);
    if (!service || typeof found !== 'object') continue;
    const secret = `${service.namespace}/${found.serving.stored.name}`;
    const earlier = groups.get(secret);
    groups.set(secret, earlier ? [...earlier, found] : [found]);
  }
  for (const caller of destinations.flatMap(({ service, callers }) => (service ? [] : callers))) {
    const served = [...groups.values()].flat().find((each) => answers(each, caller));
    if (served) served.callers.push(caller);
    else open.push(`${caller.target} calls ${caller.host} by URL, and no Secret found serves that`);
  }

  const namespaces = await view.api.list(NAMESPACES, { metadataOnly: true }).catch(() => undefined);
  return {
    findings: Array.from(groups, ([secret, group]) => propose(secret, group, options)),
    open: distinct(open),
    failures: failures.sort(),
    namespaces: namespaces?.map(({ metadata }) => metadata.name),
  };
}

function answers({ serving }: CalledServer, { host, bundle }: Caller): boolean {
  const chain = serving.evidence?.chain ?? [];
  return (
    chain[0] !== undefined &&
    covers(chain[0].names, host) &&
    paths(chain, bundle.certificates).length > 0
  );
}
