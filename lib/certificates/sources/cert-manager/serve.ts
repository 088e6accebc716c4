// Takes each Certificate through the planner, CAs before what they sign, and then tells the cluster.

import { type Reconciled, reconcileWithVerdicts } from '../../apply/reconcile.js';
import { type FindingRun, resultOf } from '../source.js';
import { readAhead } from '../../observe/first-look.js';
import type { CertificateSpec } from '../../spec.js';
import { statusOf } from '../../../job/failure.js';
import type { Action, Result } from '../../../job/result.js';
import { requestFailure } from '../../../kube/errors.js';
import { SECRETS } from '../../../kube/resources/secrets.js';
import { covers } from '../../../pki/names.js';
import { listOf } from '../../../util/words.js';
import { admit, type Admitted, type Entry, MAX_CERTIFICATES } from './catalogue.js';
import { CERTIFICATES, redacted, type Refusal } from './objects.js';
import { isFromSameIssuer, metadataFor, writeMetadata } from './secret-metadata.js';
import type { CertManager } from './settings.js';
import { monitoredSpec, servedSpec } from './specs.js';
import { writeStatus } from './status.js';
import type { Survey } from './survey.js';
import { inTurns } from './turns.js';

const READY = {
  is: true,
  reason: 'Ready',
  message: 'The Secret has a valid certificate, as requested.',
};
const SHORTENED = 'It ends with its CA, which is sooner than spec.duration.';

const NARROWED = 'It is good only for the usages that its ClusterIssuer allows.';
/** Where a shared CA is kept is not for each namespace to know. */
const WITHHELD = "The ClusterIssuer cannot sign now. certrotor's own report has the cause.";

interface Served {
  readonly entry: Entry;
  readonly admitted: Admitted;
  readonly spec: CertificateSpec;
}

export async function serveAll(
  run: FindingRun,
  entries: readonly Entry[],
  survey: Survey,
  settings: CertManager,
): Promise<Result[]> {
  const { catalogue, look, callers } = survey;
  const admissible: Served[] = [];
  const refused = new Map<Entry, Refusal>();
  for (const entry of entries) {
    const admitted = admit(entry, catalogue, run.isTaken);
    if ('reason' in admitted) refused.set(entry, redacted(admitted));
    else
      admissible.push({
        entry,
        admitted,
        spec: servedSpec(run, entry, admitted, survey, settings),
      });
  }

  const results: Result[] = [];
  const neighbours = [...run.neighbours, ...calledSpecs(survey, settings)];
  readAhead(
    look.api,
    admissible.map(({ spec }) => spec.secret),
  );
  for (const served of inTurns(admissible, catalogue, (entry) => callers.has(entry))) {
    const specs = served.map(({ spec }) => spec);
    // What a CA has signed follows it to its successor, and is not rotated for its own sake.
    const follows = run.intent?.kind === 'rotate' && !specs.some(({ name }) => run.isWanted(name));
    const own = { ...run, neighbours, intent: follows ? undefined : run.intent };
    const all = await reconcileWithVerdicts(own, specs, look);
    for (const each of served) {
      const reconciled = all.find(({ result }) => result.name === each.spec.name);
      if (reconciled) results.push(await conclude(run, each, reconciled, survey));
    }
  }
  for (const [entry, refusal] of refused) results.push(await refuse(run, entry, refusal));
  return results;
}

/** Every Certificate that has callers. */
export function calledSpecs(survey: Survey, settings: CertManager): CertificateSpec[] {
  return [...survey.callers.keys()].flatMap((entry) =>
    entry.secret ? monitoredSpec(entry, entry.secret, survey, settings) : [],
  );
}

/** The dates of its status, for a Certificate whose Secret is not looked at. */
export function datesOf({ object: { status } }: Entry): Pick<Result, 'notBefore' | 'notAfter'> {
  const [notBefore, notAfter] = [status.notBefore, status.notAfter].map(
    (text) => Date.parse(text ?? '') || undefined,
  );
  return { notBefore, notAfter };
}

function refuse(run: FindingRun, entry: Entry, refusal: Refusal): Promise<Result> {
  const result = resultOf(run, {
    name: entry.name,
    state: 'Broken',
    ...refusal,
    ...datesOf(entry),
  });
  // However many a namespace makes, the writes that it can cause have an end.
  if (entry.rank >= 2 * MAX_CERTIFICATES) return Promise.resolve(result);
  return withWrites(result, () =>
    writeStatus(run, CERTIFICATES, entry.object, { ready: { is: false, ...refusal } }),
  );
}

/** A write that is refused fails the result, since whoever waits for it waits in vain. */
export async function withWrites(result: Result, write: () => Promise<Action[]>): Promise<Result> {
  try {
    return { ...result, actions: [...result.actions, ...(await write())] };
  } catch (error) {
    const failure = statusOf(error);
    return { ...result, ...failure, message: `${failure.message}\n${result.message}` };
  }
}

async function conclude(
  run: FindingRun,
  { entry, admitted, spec }: Served,
  { result, verdict }: Reconciled,
  survey: Survey,
): Promise<Result> {
  if (result.state === 'Unreachable' || result.reason === 'NamespaceMissing') return result;
  const { fulfilment, leaf, writable } = verdict ?? {};
  const notes = [
    ...(fulfilment?.isShortened ? [SHORTENED] : []),
    ...(admitted.isNarrowed ? [NARROWED] : []),
  ];
  const told = unproven(result, entry, survey);
  return withWrites({ ...told, message: [told.message, ...notes].join('\n') }, async () => {
    if (run.mode === 'status' || run.intent?.kind === 'release') return [];
    const api = result.actions.length > 0 ? run.api : survey.look.api;
    const secret = await api
      .get(SECRETS, spec.secret)
      .catch((error: unknown) => void requestFailure(error));
    const isIssued = fulfilment?.isMet === true && !fulfilment.awaitsIssuer;
    // While it follows its CA to a new one, it is as ready as it was.
    const isReady =
      isIssued ||
      (fulfilment?.isMet === true && secret !== undefined && isFromSameIssuer(secret, entry));
    const { state, reason, ...said } = run.mode === 'plan' && verdict ? verdict : result;
    const message =
      admitted.signing.rule && reason === 'IssuerUnavailable' ? WITHHELD : said.message;
    const annotated =
      secret && writable
        ? await writeMetadata(run.api, secret, metadataFor(secret, entry, admitted, isIssued))
        : [];
    const written = await writeStatus(run, CERTIFICATES, entry.object, {
      ready: isReady
        ? { ...READY, message: [READY.message, ...notes].join(' ') }
        : { is: false, reason, message },
      issuing: state === 'Rotating' ? { reason, message } : undefined,
      issued: leaf && fulfilment && { leaf, renewAt: fulfilment.renewAt },
    });
    return [...annotated, ...written];
  });
}

/** A CA's own callers reach servers whose certificates are not known, so nothing says that they work. */
function unproven(result: Result, entry: Entry, { callers }: Survey): Result {
  const hosts = (entry.isCa ? (callers.get(entry) ?? []) : [])
    .map(({ host }) => host)
    .filter((host) => !covers(entry.names, host));
  if (result.state !== 'Healthy' || hosts.length === 0) return result;
  const message = `The CA is valid and injected, but no Certificate from it is for ${listOf(hosts)}.`;
  return { ...result, state: 'Skipped', reason: 'CertificateUnseen', message };
}
