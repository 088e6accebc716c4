// `certManager`: cert-manager's Certificates and issuers, in a cluster that has only its CRDs.

import { statusOf } from '../../../job/failure.js';
import { allow } from '../../../job/permission.js';
import { INDENT, toDo } from '../../../job/remedy.js';
import type { Result } from '../../../job/result.js';
import { SECRETS } from '../../../kube/resources/secrets.js';
import { targetName } from '../../../servers/caller.js';
import type { ClusterView } from '../../../servers/view.js';
import { oncePer } from '../../../util/memo.js';
import { type CertificateSpec, injectionOf } from '../../spec.js';
import { ALL, isWithin, scopeFor } from '../names.js';
import {
  type CertificateSource,
  commonPermissions,
  commonWatches,
  type Found,
  nothingSelected,
  resultOf,
  searchOn,
  type SourceRun,
} from '../source.js';
import { ancestorsOf, type CertificateObject } from './catalogue.js';
import { copyCas } from './copy.js';
import { type CertManager, clusterCaIssuer, signingOf } from './issuers.js';
import {
  type ApiObject,
  CERTIFICATES,
  CLUSTER_ISSUERS,
  GROUP,
  ISSUERS,
  redacted,
  type Refusal,
} from './objects.js';
import { WATCHED } from './secret-metadata.js';
import { injectedBy, monitorAll, serveAll, withWrites } from './serve.js';
import { monitoredSpec } from './specs.js';
import { writeStatus } from './status.js';
import {
  listAll,
  PRESENCE_PERMISSIONS,
  signOfController,
  type Survey,
  takeSurvey,
} from './survey.js';

const OWN_KINDS = [CERTIFICATES, ISSUERS, CLUSTER_ISSUERS];
/** Not among those that certrotor prints. */
const REQUESTS_CRD = `certificaterequests.${GROUP}`;
const INSTALL_CRDS =
  'certrotor manifests --cert-manager-crds | kubectl apply --server-side --field-manager=certrotor-crds -f -';
const NO_CRDS = `cert-manager's CRDs are not installed. ${toDo('install them', INDENT + INSTALL_CRDS)}`;

export function certManagerSource(settings: CertManager): CertificateSource {
  const { name, clusterSelector, clusterIssuers } = settings;
  const listingIn = oncePer((view: ClusterView) => listAll(view, settings));
  return {
    name,
    clusterSelector,
    injected: async (run) => injectedBy(run, await takeSurvey(run, listingIn(run.view))),
    hasRival: (view) => signOfController(view).then(Boolean),
    find: async (run) => find(run, await takeSurvey(run, listingIn(run.view)), settings),
    leftovers: () => Promise.resolve(undefined),

    // Anyone can make a record in their own namespace, and could hide others' CRDs with it.
    async recorded(view, others) {
      const named = new Set(
        others.map(({ metadata }) => injectionOf(metadata.annotations)?.source.split('/')[0]),
      );
      const { entries } = await listingIn(view).catch(() => ({ entries: [] }));
      return entries.flatMap(({ secret }) => (secret && named.has(secret.namespace) ? secret : []));
    },

    permissions: (isLive) => [
      ...commonPermissions(settings, isLive),
      ...PRESENCE_PERMISSIONS,
      ...OWN_KINDS.flatMap((kind) => [
        ...allow(['get', 'list'], kind),
        ...allow(['patch'], { ...kind, plural: `${kind.plural}/status` }),
      ]),
    ],
    hubPermissions: () => clusterIssuers.flatMap(({ issuer }) => issuer?.hubPermissions() ?? []),
    watches: () => [
      ...commonWatches(settings),
      ...OWN_KINDS.map((resource) => searchOn({ resource })),
      searchOn({ resource: SECRETS, labelSelector: `${WATCHED}=true` }),
    ],
  };
}

async function find(run: SourceRun, survey: Survey, settings: CertManager): Promise<Found> {
  const { operation } = run.sweep;
  const { catalogue, rival } = survey;
  const specsOf = (all: readonly CertificateObject[]): CertificateSpec[] =>
    all.flatMap((entry) =>
      entry.secret ? monitoredSpec(entry, entry.secret, survey, settings) : [],
    );
  const entries = catalogue.entries.filter((entry) => isWanted(run, entry, survey));

  // What a Secret holds counts whether or not its Certificate is served.
  const own: Pick<Found, 'rounds' | 'rest'> =
    operation.kind === 'status' && operation.secretsOnly
      ? { rounds: [specsOf(entries).map((spec) => ({ spec }))] }
      : (rival ? monitorAll : serveAll)(run, entries, survey, settings);
  return {
    rounds: own.rounds,
    keeps: specsOf([...survey.callers.keys()]),
    secrets: catalogue.entries.flatMap(({ secret }) => secret ?? []),
    names: catalogue.entries.map(({ name }) => name),
    objects: catalogue.entries.map(({ object }) => object.metadata),
    blindSpots: [...(await run.view.inventory()).unlistable.values()],
    rest: async () => [...((await own.rest?.()) ?? []), ...(await others(run, survey, settings))],
  };
}

/** The results on what is no Certificate. */
async function others(run: SourceRun, survey: Survey, settings: CertManager): Promise<Result[]> {
  const { scope, focus } = run;
  const { rival } = survey;
  const results: Result[] = [];
  const isCovered = (namespace: string | undefined): boolean =>
    [ALL, scopeFor({ namespace })].includes(scope);

  for (const [namespace, why] of [...survey.unread].filter(([each]) => isCovered(each))) {
    const message = `Nothing in this namespace is served, since its Certificates or Issuers are too large: ${why}`;
    const name = scopeFor({ namespace });
    results.push(resultOf(run, { name, state: 'Broken', reason: 'DiscoveryLimit', message }));
  }
  if (focus && focus.kind !== 'discovery') return results;

  for (const other of survey.others.filter(({ namespace }) => isCovered(namespace))) {
    if (rival && 'reason' in other.source && other.source.reason === 'NotServed') continue;
    const { namespace, callers } = other;
    const failed = (error: unknown): Result =>
      resultOf(run, { name: targetName(callers[0].source), namespace, ...statusOf(error) });
    results.push(
      await copyCas(run, other, settings, !rival && run.mode !== 'status').catch(failed),
    );
  }
  for (const issuer of rival
    ? []
    : survey.issuers.filter(({ metadata }) => isCovered(metadata.namespace)))
    results.push(...(await reportOn(run, issuer, settings)));
  const { crds } = await run.view.inventory();
  if (rival && scope === ALL && crds?.has(REQUESTS_CRD) === false) {
    const message = `cert-manager runs here, as ${rival} shows, and can issue nothing without the CRD ${REQUESTS_CRD}. certrotor leaves every Certificate to it. Install its CRDs, or remove it.`;
    results.push(
      resultOf(run, { name: GROUP, state: 'Due', reason: 'IssuerUnavailable', message }),
    );
  }
  if (!survey.hasCrds && scope === ALL)
    results.push(
      resultOf(run, { name: GROUP, state: 'Skipped', reason: 'NotInstalled', message: NO_CRDS }),
    );
  return [...results, ...nothingSelected(run, 'certManager', survey.selection)];
}

/** To replace or retire a CA is to do so for all that it has signed. */
function isWanted(run: SourceRun, entry: CertificateObject, { catalogue }: Survey): boolean {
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
  run: SourceRun,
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
  const kind = namespace ? 'Issuer' : 'ClusterIssuer';
  return result.state === 'Healthy' && result.actions.length === 0 ? [] : [{ ...result, kind }];
}

async function faultOf(
  run: SourceRun,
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
