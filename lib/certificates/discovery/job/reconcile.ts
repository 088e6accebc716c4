// Hands what was found to the planner, as if the configuration had listed it.

import pLimit from 'p-limit';
import { merged, type Result } from '../../../job/result.js';
import { requestFailure } from '../../../kube/errors.js';
import { reconcileCertificates } from '../../apply/reconcile.js';
import { type FindingRun, type Judged, resultOf, unmanaged } from '../../sources/source.js';
import { readAhead } from '../../observe/first-look.js';
import { MAX_SEARCHED } from '../../observe/likely-secrets.js';
import type { CertificateRun } from '../../run.js';
import { examine } from '../../../servers/secret.js';
import { type FoundServer, idOf } from '../../../servers/server.js';
import { calledService } from '../../../servers/locate-secret.js';
import { candidatesIn } from './candidates.js';
import { findIn, type Search } from '../../sources/discovered/namespace.js';
import { type Findings, type Planned, toJudged } from './finding.js';

const NAMESPACES_AT_ONCE = 16;

const isShortcut = ({ spec }: Planned): boolean => spec.found === 'shortcut';

/** One result for each server that is wanted. */
export async function reconcileFound(run: FindingRun, search: Search): Promise<Result[]> {
  const { isWanted } = run;
  const { overview, discovery } = search;
  const { namespaces, byUrl } = candidatesIn(overview, discovery, run.neighbours);
  for (const { namespace, called, recorded } of namespaces) {
    const secrets = recorded.slice(0, MAX_SEARCHED).map((name) => ({ namespace, name }));
    if (called.length > 0) readAhead(overview.look.api, secrets);
  }
  const limit = pLimit(NAMESPACES_AT_ONCE);
  const wantedIn = (findings: readonly Findings[]): Planned[] =>
    findings
      .flatMap(({ planned }) => planned)
      .filter(({ spec }) => spec.services.map(idOf).some(isWanted));

  const hasty = await limit.map(namespaces, async (candidates) => ({
    candidates,
    ...(await findIn(candidates, search, { hasty: true })),
  }));
  const healthy = await settleAll(run, search, wantedIn(hasty).filter(isShortcut));
  const isSettled = ({ spec }: Planned): boolean => healthy.some(({ name }) => name === spec.name);
  // Whatever needs more than a look is searched for in full, since a write may rest on that.
  const findings = await limit.map(hasty, (each) =>
    wantedIn([each]).filter(isShortcut).every(isSettled)
      ? each
      : findIn(each.candidates, search, { hasty: false }),
  );

  const called = findings.flatMap(({ planned }) => planned.filter(({ isCalled }) => isCalled));
  const judged = [
    ...findings.flatMap((each) => each.judged),
    ...(await Promise.all(byUrl.map((server) => judgeByUrl(server, called, search)))),
  ];
  const rest = wantedIn(findings).filter((each) => !isShortcut(each));
  return merged([
    ...healthy,
    ...judged.map((each) => resultOf(run, run.intent ? unmanaged(each) : each)),
    // However many Services ask for a certificate, no webhook's repair waits for them.
    ...(await settleAll(
      run,
      search,
      rest.filter(({ isCalled }) => isCalled),
    )),
    ...(await settleAll(
      run,
      search,
      rest.filter(({ isCalled }) => !isCalled),
    )),
  ]).filter(({ name }) => isWanted(name));
}

/** One result for each Service. Where several share a Secret, the writes are told once. */
async function settleAll(
  run: CertificateRun,
  { overview: { look } }: Search,
  all: readonly Planned[],
): Promise<Result[]> {
  if (all.length === 0) return [];
  const specs = all.map(({ spec }) => spec);
  readAhead(
    look.api,
    specs.map(({ secret }) => secret),
  );
  const neighbours = [...run.neighbours, ...specs];
  const results = await reconcileCertificates({ ...run, neighbours }, specs, look);
  const byName = new Map(results.map((result) => [result.name, result]));
  return all.flatMap((planned) => {
    const { spec } = planned;
    const result = byName.get(spec.name);
    if (!result) return [];
    const explained = {
      ...result,
      message: [result.message, ...notesOn(planned, result)].join('\n'),
    };
    const told = run.intent && spec.mode === 'monitor' ? unmanaged(explained) : explained;
    const asked = run.focus?.kind === 'certificate' ? run.focus.name : spec.name;
    return spec.services
      .map(idOf)
      .map((name) => ({ ...told, name, actions: name === asked ? told.actions : [] }));
  });
}

function notesOn({ spec, objection }: Planned, { state }: Result): string[] {
  if (objection)
    return [`Only monitored, because ${objection}. To manage it, list it under certificates.`];
  return state === 'Broken' && spec.mode === 'manage'
    ? ['Discovery found it. To give it a setting, list it under certificates.']
    : [];
}

/** A URL may lead to a server whose Secret was found through its Service. */
async function judgeByUrl(
  server: FoundServer,
  known: readonly Planned[],
  { overview, discovery, now }: Search,
): Promise<Judged> {
  const { hosts, trust } = calledService(server.name, server.callers);
  for (const { secret } of known.map(({ spec }) => spec)) {
    const stored = await overview
      .reader(secret.namespace)
      .secret(secret.name)
      .catch((error: unknown) => void requestFailure(error));
    const evidence = stored && examine(stored, hosts, trust);
    if (!evidence?.named || !evidence.trusted) continue;
    const where = `in the Secret ${idOf(secret)}`;
    return toJudged(server, { kind: 'seen', chain: evidence.chain, where }, discovery, now);
  }
  return toJudged(server, { kind: 'none', why: 'it is called by URL' }, discovery, now);
}
