// `certManager`: cert-manager's Certificates and issuers, in a cluster that has only its CRDs.

import { type Coverage, type Finder, type FindingRun, resultOf } from '../source.js';
import { ALL, isWithin, scopeFor } from '../names.js';
import { commonPermissions, commonWatches, searchOn } from '../../found/rights.js';
import { statusOf } from '../../../job/failure.js';
import { allow } from '../../../job/permission.js';
import type { Result } from '../../../job/result.js';
import { SECRETS } from '../../../kube/resources/secrets.js';
import { ancestorsOf, type Entry } from './catalogue.js';
import { copyCas } from './copy.js';
import { clusterCaIssuer, signingOf } from './issuers.js';
import { judgeSecrets, monitorAll } from './monitor.js';
import {
  type ApiObject,
  CERTIFICATES,
  CLUSTER_ISSUERS,
  GROUP,
  ISSUERS,
  redacted,
  type Refusal,
} from './objects.js';
import { PRESENCE_PERMISSIONS } from './presence.js';
import { WATCHED } from './secret-metadata.js';
import { serveAll, withWrites } from './serve.js';
import type { CertManager } from './settings.js';
import { writeStatus } from './status.js';
import { type Survey, takeSurvey } from './survey.js';

const KINDS = [CERTIFICATES, ISSUERS, CLUSTER_ISSUERS];
const NO_CRDS =
  "cert-manager's CRDs are not installed. Apply what certrotor manifests --cert-manager-crds prints.";

export function certManagerFinder(settings: CertManager): Finder {
  const { name, clusterSelector, clusterIssuers } = settings;
  return {
    name,
    clusterSelector,
    cover: (run) => cover(run, settings),
    permissions: () => [
      ...commonPermissions(settings),
      ...PRESENCE_PERMISSIONS,
      ...KINDS.flatMap((kind) => [
        ...allow(['get', 'list'], kind),
        ...allow(['patch'], { ...kind, plural: `${kind.plural}/status` }),
      ]),
    ],
    hubPermissions: () => clusterIssuers.flatMap(({ issuer }) => issuer?.hubPermissions() ?? []),
    watches: () => [
      ...commonWatches(settings),
      ...KINDS.map((resource) => searchOn({ resource })),
      searchOn({ resource: SECRETS, labelSelector: `${WATCHED}=true` }),
    ],
  };
}

async function cover(run: FindingRun, settings: CertManager): Promise<Coverage> {
  const { scope, focus, sweep } = run;
  if (sweep.operation.kind === 'cleanup') return { results: [], blindSpots: [] };
  const survey = await takeSurvey(run, settings);
  const { catalogue, rival, look } = survey;
  const blindSpots = [...look.inventory.unlistable.values()];
  const entries = catalogue.entries.filter((entry) => isWanted(run, entry, survey));
  const work = sweep.operation.kind === 'verify' ? judgeSecrets : rival ? monitorAll : serveAll;
  const results = await work(run, entries, survey, settings);
  const isCovered = (namespace: string | undefined): boolean =>
    [ALL, scopeFor({ namespace })].includes(scope);
  for (const [namespace, why] of [...survey.unread].filter(([each]) => isCovered(each))) {
    const message = `Nothing in this namespace is served, since its Certificates or Issuers are too large: ${why}`;
    const name = scopeFor({ namespace });
    results.push(resultOf(run, { name, state: 'Broken', reason: 'DiscoveryLimit', message }));
  }
  if (focus && focus.kind !== 'discovery') return { results, blindSpots };

  for (const other of survey.others.filter(({ namespace }) => isCovered(namespace))) {
    if (rival && 'reason' in other.source && other.source.reason === 'NotServed') continue;
    const failed = (error: unknown): Result =>
      resultOf(run, { name: other.callers[0].object, ...statusOf(error) });
    results.push(await copyCas(run, other, !rival && run.mode !== 'status').catch(failed));
  }
  for (const issuer of rival
    ? []
    : survey.issuers.filter(({ metadata }) => isCovered(metadata.namespace)))
    results.push(...(await reportOn(run, issuer, settings)));
  if (!survey.hasCrds && scope === ALL)
    results.push(
      resultOf(run, { name: GROUP, state: 'Skipped', reason: 'NotInstalled', message: NO_CRDS }),
    );
  return { results, blindSpots };
}

/** To replace or retire a CA is to do so for all that it has signed. */
function isWanted(run: FindingRun, entry: Entry, { catalogue }: Survey): boolean {
  const { intent, focus } = run;
  const isForAllLeaves =
    focus?.kind === 'certificates' && intent?.kind === 'rotate' && intent.scope === 'leaf';
  if (isForAllLeaves && entry.isCa) return false;
  const concerned =
    intent && intent.kind !== 'release' ? [entry, ...ancestorsOf(entry, catalogue)] : [entry];
  return concerned.some(({ name }) => isWithin(run.scope, name) && run.isWanted(name));
}

/** An issuer has a result only when it is not ready, or was written. Its Certificates' fail for it. */
async function reportOn(
  run: FindingRun,
  object: ApiObject,
  settings: CertManager,
): Promise<Result[]> {
  const { namespace, name } = object.metadata;
  const refusal = await faultOf(run, object, settings).then(
    (fault) => fault && redacted(fault),
    statusOf,
  );
  const said = refusal ?? ({ reason: 'Valid', message: 'It can issue certificates.' } as const);
  const result = await withWrites(
    resultOf(run, {
      name: namespace ? `${namespace}/issuer/${name}` : `clusterissuer/${name}`,
      state: refusal ? 'Skipped' : 'Healthy',
      ...said,
    }),
    () =>
      writeStatus(run, namespace ? ISSUERS : CLUSTER_ISSUERS, object, {
        ready: { is: !refusal, ...said },
      }),
  );
  return result.state === 'Healthy' && result.actions.length === 0 ? [] : [result];
}

async function faultOf(
  run: FindingRun,
  object: ApiObject,
  settings: CertManager,
): Promise<Refusal | undefined> {
  const signing = signingOf(object, settings);
  if ('reason' in signing) return signing;
  if (signing.kind === 'selfSigned') return undefined;
  const issuer =
    signing.kind === 'ca' ? clusterCaIssuer(run, signing.secret, false) : signing.issuer;
  const { problem } = await issuer.state(run);
  return problem === undefined
    ? undefined
    : { reason: 'IssuerUnavailable', message: `Nothing can be issued: ${problem}.` };
}
