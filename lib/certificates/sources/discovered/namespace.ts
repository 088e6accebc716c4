// Works out one namespace: which Service has which Secret, and who may not have the one it asks for.

import { KubeError, requestFailure } from '../../../kube/errors.js';
import type { FindingRun, Judged } from '../source.js';
import { isIssuedTo } from '../../spec.js';
import { examine } from '../../../servers/secret.js';
import type { Sight } from '../../../servers/verdict.js';
import { type FoundServer, idOf } from '../../../servers/server.js';
import { calledService, type NoSecret } from '../../../servers/locate-secret.js';
import type { CalledServer, Candidates } from '../../discovery/job/candidates.js';
import {
  despite,
  type Findings,
  type Planned,
  toJudged,
  toPlanned,
} from '../../discovery/job/finding.js';
import { type Misdirected, type Place, search, type Tie } from './binding.js';
import type { Overview } from '../../discovery/job/overview.js';
import { misdirected, refusal, requestsAmong } from './requests.js';
import { ANNOTATIONS, type Discovery } from '../../discovery/job/settings.js';
import { shortcut } from '../../discovery/job/shortcuts.js';

export interface Search {
  readonly overview: Overview;
  readonly discovery: Discovery;
  readonly isTaken: FindingRun['isTaken'];
  readonly now: number;
}

type Annotations = Readonly<Record<string, string | undefined>>;

const optsOut = (annotations: Annotations): boolean => annotations[ANNOTATIONS.ignore] === 'true';

/** `hasty` allows shortcuts. It rejects only with a failure of the whole cluster. */
export async function findIn(
  { namespace, called, services, recorded }: Candidates,
  context: Search,
  { hasty }: { readonly hasty: boolean },
): Promise<Findings> {
  const { overview, discovery, now } = context;
  const reader = overview.reader(namespace);
  const place = { reader, recorded, mode: discovery.template.mode };
  const requests = requestsAmong(
    (services ?? []).filter(({ annotations }) => !optsOut(annotations)),
    recorded,
  );
  const judged = [...requests.refusals];
  const judge = (server: FoundServer, sight: Sight): Judged =>
    toJudged(server, sight, discovery, now);

  /** Undefined for a Service that has opted out, or whose request was refused. */
  async function locate(server: CalledServer): Promise<Tie | NoSecret | Misdirected | undefined> {
    const { name } = server.service;
    if (requests.refusals.some((each) => each.name === server.name)) return undefined;
    const asked = requests.ties.find(({ service }) => service.name === name)?.secret;
    const own = services ? services.find((each) => each.name === name) : await reader.service(name);
    if (!own) return { kind: 'no-service', why: 'the Service does not exist' };
    const { annotations, selector } = own;
    if (optsOut(annotations)) return undefined;
    if (server.callers.length === 0)
      return asked === undefined
        ? { kind: 'none', why: 'nothing verifies it' }
        : { service: server.service, secret: asked, asks: true };
    const found =
      (hasty ? await shortcut(place, server, { selector, asked }) : undefined) ??
      (await search(place, server, asked));
    // It is past the limit, or the Services could not be listed. No search may grant it after all.
    const isUngranted = asked === undefined && annotations[ANNOTATIONS.secret] !== undefined;
    return 'secret' in found && isUngranted
      ? { ...found, objection: 'its annotation was not granted' }
      : found;
  }

  const ties: Tie[] = [];
  const located = await Promise.all(called.map((server) => locate(server).catch(requestFailure)));
  for (const [index, server] of called.entries()) {
    const found = located[index];
    if (found instanceof KubeError)
      judged.push(despite(found, judge(server, { kind: 'unseen', why: found.message })));
    else if (found && 'kind' in found)
      judged.push(
        found.kind === 'misdirected' ? misdirected(server.name, found) : judge(server, found),
      );
    else if (found?.asks) ties.push(found);
    else if (found && context.isTaken({ namespace, name: found.secret }))
      judged.push(judge(server, await sightOf(place, found, server)));
    else if (found) ties.push(found);
  }
  const isCalled = ({ service }: Tie): boolean => called.some(({ name }) => name === idOf(service));
  ties.push(...requests.ties.filter((tie) => !isCalled(tie)));

  const planned: Planned[] = [];
  for (const secret of new Set(ties.map((tie) => tie.secret))) {
    const claims = ties.filter((tie) => tie.secret === secret);
    const holders = context.isTaken({ namespace, name: secret })
      ? []
      : await holdersOf(place, claims);
    const holder = holders[0] ? `the Service ${idOf(holders[0].service)}` : 'the configuration';
    for (const { service } of claims.filter((tie) => !holders.includes(tie)))
      judged.push(refusal(idOf(service), `names the Secret ${secret}, which belongs to ${holder}`));
    planned.push(...sharing(holders).map((group) => toPlanned(group, called, discovery)));
  }
  return { planned, judged };
}

/** Asking never adds a name to another Service's certificate. A Secret that is nobody's goes to the first. */
async function holdersOf({ reader }: Place, claims: readonly Tie[]): Promise<Tie[]> {
  const [first, second] = claims;
  if (!first || !second) return [...claims];
  const stored = await reader
    .secret(first.secret)
    .catch((error: unknown) => void requestFailure(error));
  const leaves = [
    (await reader.record(first.secret))?.leaf,
    ...(stored?.chains ?? []).map(({ chain }) => chain[0]),
  ];
  const holders = claims.filter(
    ({ asks, service }) => !asks || leaves.some((leaf) => leaf && isIssuedTo(leaf, service)),
  );
  return holders.length > 0 ? holders : [first];
}

/** Services whose certificates are in different entries of one Secret cannot share its record. */
function sharing(ties: readonly Tie[]): [Tie, ...Tie[]][] {
  const [first, ...others] = ties.toSorted((a, b) => (a.service.name < b.service.name ? -1 : 1));
  const layouts = new Set(ties.flatMap(({ keys }) => (keys ? JSON.stringify(keys) : [])));
  if (layouts.size <= 1) return first ? [[first, ...others]] : [];
  const objection = 'its Secret holds a different certificate for each Service';
  return ties.map((tie) => [{ ...tie, objection }]);
}

async function sightOf(
  { reader }: Place,
  { service, secret }: Tie,
  { callers }: FoundServer,
): Promise<Sight> {
  const { hosts, trust } = calledService(service.name, callers);
  const chain = examine(await reader.secret(secret), hosts, trust)?.chain ?? [];
  return { kind: 'seen', chain, where: `in the Secret ${service.namespace}/${secret}` };
}
