// `discovery`: every server that the cluster's API server calls, and the Services that ask.

import { allow } from '../../../job/permission.js';
import type { Result } from '../../../job/result.js';
import { SERVICES } from '../../../kube/resources/core.js';
import { SECRETS } from '../../../kube/resources/secrets.js';
import { cleanUp } from '../../apply/cleanup.js';
import { type Finder, type FindingRun, resultOf } from '../source.js';
import { ALL } from '../names.js';
import { commonPermissions, commonWatches, searchOn } from '../../found/rights.js';
import { RECORD_SUFFIX } from '../../spec.js';
import { timeIn } from '../../run.js';
import { PODS, WORKLOADS } from '../../../servers/pods.js';
import type { Search } from './namespace.js';
import { toPlanned } from '../../discovery/job/finding.js';
import { recordedFor } from './binding.js';
import { takeOverview } from '../../discovery/job/overview.js';
import { reconcileFound } from '../../discovery/job/reconcile.js';
import type { Discovery } from '../../discovery/job/settings.js';

export function discoveryFinder(discovery: Discovery): Finder {
  const { name, clusterSelector, template, issuerFor } = discovery;
  const issuer = issuerFor(ALL);
  return {
    name,
    clusterSelector,
    async cover(run) {
      const overview = await takeOverview(run, discovery);
      const search = { overview, discovery, isTaken: run.isTaken, now: timeIn(run).now };
      const work = run.sweep.operation.kind === 'cleanup' ? cleanUpFound : reconcileFound;
      return { results: await work(run, search), blindSpots: overview.blindSpots };
    },
    permissions: () => [
      ...commonPermissions(discovery),
      ...allow(template.mode === 'manage' ? ['get', 'list'] : ['get'], SERVICES),
      ...[SECRETS, PODS, ...WORKLOADS].flatMap((type) => allow(['list'], type)),
      ...(issuer?.permissions(template.mode) ?? []),
    ],
    hubPermissions: () => issuer?.hubPermissions() ?? [],
    // Secrets are left out: a server's own have no label by which to tell them from all others.
    watches: () => [
      ...commonWatches(discovery),
      ...[{ resource: SERVICES }, ...(issuer?.watches() ?? [])].map(searchOn),
    ],
  };
}

/** What was uninstalled is no longer found, so only its record leads to it. */
async function cleanUpFound(run: FindingRun, { overview, discovery }: Search): Promise<Result[]> {
  const [namespace = '', name = ''] = run.scope.split('/');
  const service = { namespace, name };
  const recorded = overview.records
    .filter((record) => record.namespace === namespace)
    .map((record) => record.name.slice(0, -RECORD_SUFFIX.length))
    .filter((secret) => !run.isTaken({ namespace, name: secret }));
  const own = await recordedFor({ reader: overview.reader(namespace), recorded }, service);
  const specs = own.map(({ secret }) => toPlanned([{ service, secret }], [], discovery).spec);
  if (specs.length > 0) return cleanUp(run, specs);
  const message = 'There is nothing to remove: no record is for this Service.';
  return [resultOf(run, { name: run.scope, state: 'Healthy', reason: 'CleanedUp', message })];
}
