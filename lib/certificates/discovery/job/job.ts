// The certificates that the configuration does not list, found anew in each run.

import { statusOf } from '../../../job/failure.js';
import { itemsIn, type Job } from '../../../job/job.js';
import type { Result } from '../../../job/result.js';
import type { Run } from '../../../job/run.js';
import { cleanUp } from '../../apply/cleanup.js';
import { certificateRun, isInFocus } from '../../job.js';
import { type CertificateSpec, RECORD_SUFFIX } from '../../plan/spec.js';
import { type CertificateRun, type SyncBundles, timeIn } from '../../run.js';
import type { Search } from './find.js';
import { type Judged, toPlanned } from './finding.js';
import { recordedFor } from './locate.js';
import { takeOverview } from './overview.js';
import { permissions, watches } from './permissions.js';
import { reconcileFound, resultOf } from './reconcile.js';
import { ALL, type Discovery, isServerName, scopeFor } from './settings.js';

/** What the rest of the configuration has. It wins over what is found. */
export interface Listed {
  readonly certificates: readonly CertificateSpec[];
  /** The Secrets that trust bundles write, in any namespace. */
  readonly bundleSecrets: readonly string[];
  readonly syncBundles: SyncBundles;
}

/** A run's one item is named after what it covers: `*`, `NAMESPACE/*` or one server. */
export function discoveryJob(discovery: Discovery | undefined, listed: Listed): Job<Discovery> {
  const configured = discovery ? [discovery] : [];
  return {
    about: { kind: 'Certificate', name: ALL },
    configured,
    items(run) {
      const name = scopeOf(run, listed);
      const own = itemsIn(run.cluster, configured);
      return Promise.resolve(name === undefined ? [] : own.map((each) => ({ ...each, name })));
    },
    async reconcile(run, [scope]) {
      if (!scope) return [];
      const results = await cover(run, scope, listed).catch((error: unknown) => [
        resultOf(run, { name: scope.name, ...statusOf(error) }),
      ]);
      return results.map((result) => ({ ...result, discovered: true }));
    },
    permissions,
    hubPermissions: ({ issuerFor }) => issuerFor(ALL)?.hubPermissions() ?? [],
    watches,
  };
}

function scopeOf({ focus }: Run, { certificates }: Listed): string | undefined {
  if (!focus || focus.kind === 'wave') return ALL;
  if (focus.kind === 'discovery') return scopeFor(focus);
  if (focus.kind !== 'certificate' || certificates.some(({ name }) => name === focus.name))
    return undefined;
  return isServerName(focus.name) ? focus.name : undefined;
}

async function cover(given: Run, discovery: Discovery, listed: Listed): Promise<Result[]> {
  const certificates = itemsIn(given.cluster, listed.certificates);
  const run = await certificateRun(given, certificates, listed.syncBundles);
  const { focus, sweep } = run;
  const scope = discovery.name;
  const isTaken = (name: string, namespace: string): boolean =>
    listed.bundleSecrets.includes(name) ||
    certificates.some(
      ({ secret }) =>
        secret.namespace === namespace && [name, name + RECORD_SUFFIX].includes(secret.name),
    );
  const overview = await takeOverview(run, discovery, certificates);
  const search = { overview, discovery, isTaken, now: timeIn(run).now };
  if (sweep.operation.kind === 'cleanup') return cleanUpFound(run, search);

  const results = await reconcileFound(
    run,
    search,
    (name) => focus?.kind === 'discovery' || isInFocus(run, { name }),
  );
  const { blindSpots } = overview;
  const isForOne = focus?.kind === 'certificate';
  if (focus?.kind === 'wave' || (isForOne && results.length > 0)) return results;
  if (blindSpots.length > 0) {
    const message = `Not every server could be found: ${blindSpots.join('; ')}`;
    results.push(
      resultOf(run, { name: scope, state: 'Broken', reason: 'DiscoveryIncomplete', message }),
    );
  } else if (isForOne && sweep.operation.kind !== 'reconcile')
    results.push(resultOf(run, notFound(scope)));
  return results;
}

function notFound(name: string): Judged {
  const message = `Discovery finds no ${name} here: nothing calls it, or it is listed, excluded or ignored.`;
  return { name, state: 'Skipped', reason: 'NotDiscovered', message };
}

/** What was uninstalled is no longer found, so only its record leads to it. */
async function cleanUpFound(
  run: CertificateRun,
  { overview, discovery, isTaken }: Search,
): Promise<Result[]> {
  const [namespace = '', name = ''] = discovery.name.split('/');
  const service = { namespace, name };
  const recorded = overview.records
    .filter((record) => record.namespace === namespace)
    .map((record) => record.name.slice(0, -RECORD_SUFFIX.length))
    .filter((secret) => !isTaken(secret, namespace));
  const own = await recordedFor({ reader: overview.reader(namespace), recorded }, service);
  const specs = own.map(({ secret }) => toPlanned([{ service, secret }], [], discovery).spec);
  if (specs.length > 0) return cleanUp(run, specs);
  const message = 'There is nothing to remove: no record is for this Service.';
  return [resultOf(run, { name: discovery.name, state: 'Healthy', reason: 'CleanedUp', message })];
}
