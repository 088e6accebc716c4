// Takes each Certificate through the planner, CAs before what they sign, and then tells the cluster.

import { statusOf } from '../../../job/failure.js';
import type { Action, Result } from '../../../job/result.js';
import { requestFailure } from '../../../kube/errors.js';
import type { Caller } from '../../../servers/caller.js';
import type { Reconciled } from '../../apply/reconcile.js';
import type { CertificateSpec } from '../../spec.js';
import { type Found, resultOf, type SourceRun, type Task, unmanaged } from '../source.js';
import {
  admit,
  type Admitted,
  ancestorsOf,
  type CertificateObject,
  inTurns,
  MAX_CERTIFICATES,
} from './catalogue.js';
import type { CertManager } from './issuers.js';
import { CERTIFICATES, ISSUERS, redacted, type Refusal } from './objects.js';
import { isFromSameIssuer, metadataFor, writeMetadata } from './secret-metadata.js';
import { monitoredSpec, servedSpec } from './specs.js';
import { issuingFor, writeStatus } from './status.js';
import type { Survey } from './survey.js';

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
  readonly entry: CertificateObject;
  readonly admitted: Admitted;
  readonly spec: CertificateSpec;
}

function admitIn(run: SourceRun, entry: CertificateObject, survey: Survey): Admitted | Refusal {
  return admit(entry, survey.catalogue, (secret) => run.isTaken(secret, { unlessMonitored: true }));
}

/** The callers whose annotation leads to a CA. */
export function injectedBy(run: SourceRun, survey: Survey): Caller[] {
  const isServed = (entry: CertificateObject): boolean =>
    survey.rival !== undefined || !('reason' in admitIn(run, entry, survey));
  return [
    ...[...survey.callers].flatMap(([entry, callers]) => (isServed(entry) ? callers : [])),
    ...survey.others.flatMap(({ callers, source }) => ('reason' in source ? [] : callers)),
  ];
}

function requestOf(entry: CertificateObject, isNarrowed?: boolean): Task['request'] {
  const { namespace, object, issuerRef } = entry;
  const { kind, name } = issuerRef;
  const ids = [
    { kind: CERTIFICATES.kind, namespace, name: object.metadata.name },
    { kind, namespace: kind === ISSUERS.kind ? namespace : undefined, name },
  ];
  return { ids, content: [object, isNarrowed] };
}

/** The rounds of those that are served, and the refusals of the others. */
export function serveAll(
  run: SourceRun,
  entries: readonly CertificateObject[],
  survey: Survey,
  settings: CertManager,
): Required<Pick<Found, 'rounds' | 'rest'>> {
  const { catalogue, callers } = survey;
  const admissible: Served[] = [];
  const refused = new Map<CertificateObject, Refusal>();
  for (const entry of entries) {
    const admitted = admitIn(run, entry, survey);
    if ('reason' in admitted) refused.set(entry, redacted(admitted));
    else
      admissible.push({
        entry,
        admitted,
        spec: servedSpec(run, entry, admitted, survey, settings),
      });
  }

  const taskOf = (served: Served): Task => ({
    spec: served.spec,
    // What a CA has signed follows it to its successor, and is not rotated for its own sake.
    isExempt: run.intent?.kind === 'rotate' && !run.isWanted(served.spec.name),
    request: requestOf(served.entry, served.admitted.isNarrowed),
    signedWith: served.admitted.signing.kind === 'ca' ? served.admitted.signing.secret : undefined,
    conclude: (reconciled) => conclude(run, served, reconciled),
  });
  return {
    rounds: inTurns(admissible, catalogue, (entry) => callers.has(entry)).map((round) =>
      round.map(taskOf),
    ),
    async rest() {
      const results: Result[] = [];
      for (const [entry, refusal] of refused) results.push(await refuse(run, entry, refusal));
      return results;
    },
  };
}

/** Beside a real cert-manager nothing is written, not even a status. Only what a caller depends on is judged. */
export function monitorAll(
  run: SourceRun,
  entries: readonly CertificateObject[],
  survey: Survey,
  settings: CertManager,
): Required<Pick<Found, 'rounds' | 'rest'>> {
  const note = `cert-manager runs here, as ${survey.rival ?? ''} shows, so certrotor only monitors.`;
  const told = (result: Result): Result => (run.intent ? unmanaged(result) : result);
  const called = [...survey.callers.keys()].flatMap((entry) => [
    entry,
    ...ancestorsOf(entry, survey.catalogue),
  ]);
  const isNamed = (entry: CertificateObject): boolean =>
    survey.callers.has(entry) || (entry.isCa && called.includes(entry));

  const tasks = entries.flatMap((entry): Task | [] => {
    if (!entry.secret || !isNamed(entry)) return [];
    return {
      spec: monitoredSpec(entry, entry.secret, survey, settings),
      isExempt: true,
      request: requestOf(entry),
      // The planner's first line would advise settings that a Certificate does not have.
      conclude: ({ result }) =>
        Promise.resolve({
          ...result,
          message: result.state === 'Healthy' ? note : `${result.message}\n${note}`,
        }),
      report: (results) => results.map(told),
    };
  });
  const others = entries
    .filter(({ name }) => !tasks.some(({ spec }) => spec.name === name))
    .map((entry) =>
      resultOf(run, {
        name: entry.name,
        state: 'Skipped',
        reason: 'ManagedElsewhere',
        message: note,
        ...datesOf(entry),
      }),
    );
  return { rounds: [tasks], rest: () => Promise.resolve(others.map(told)) };
}

/** The dates of its status, for a Certificate whose Secret is not looked at. */
function datesOf({
  object: { status },
}: CertificateObject): Pick<Result, 'notBefore' | 'notAfter'> {
  const [notBefore, notAfter] = [status.notBefore, status.notAfter].map(
    (text) => Date.parse(text ?? '') || undefined,
  );
  return { notBefore, notAfter };
}

function refuse(run: SourceRun, entry: CertificateObject, refusal: Refusal): Promise<Result> {
  const result = resultOf(run, {
    name: entry.name,
    state: 'Broken',
    ...refusal,
    ...datesOf(entry),
  });
  // However many a namespace makes, the writes that it can cause have an end.
  if (entry.rank >= 2 * MAX_CERTIFICATES) return Promise.resolve(result);
  return withWrites(result, () =>
    writeStatus(run, CERTIFICATES, entry.object, {
      ready: { is: false, ...refusal },
      issuing: issuingFor(result, false),
    }),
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
  run: SourceRun,
  { entry, admitted, spec }: Served,
  { result, last }: Reconciled,
): Promise<Result> {
  const verdict = last?.verdict;
  if (result.state === 'Unreachable' || result.reason === 'NamespaceMissing') return result;
  const { fulfilment, leaf, writable } = verdict ?? {};
  const notes = [
    ...(fulfilment?.isShortened ? [SHORTENED] : []),
    ...(admitted.isNarrowed ? [NARROWED] : []),
  ];
  return withWrites({ ...result, message: [result.message, ...notes].join('\n') }, async () => {
    if (run.mode === 'status' || run.intent?.kind === 'release') return [];
    const secret = await run.view
      .secret(spec.secret)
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
    if (annotated.length > 0) run.view.forget(spec.secret);
    const written = await writeStatus(run, CERTIFICATES, entry.object, {
      ready: isReady
        ? { ...READY, message: [READY.message, ...notes].join(' ') }
        : { is: false, reason, message },
      issuing: issuingFor({ state, reason, message }, isReady),
      issued: leaf && fulfilment && { leaf, renewAt: fulfilment.renewAt },
    });
    return [...annotated, ...written];
  });
}
