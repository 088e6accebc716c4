// Carries out one step of the planner. Nothing else writes a leaf or a caBundle.
import { randomBytes } from 'node:crypto';
import type { ActionReason, Finding } from '../../job/reasons.js';
import type { Action } from '../../job/result.js';
import type { KubeApi, PatchOperation } from '../../kube/api.js';
import { requestFailure } from '../../kube/errors.js';
import { claimIn, HELM } from '../../kube/resources/claims.js';
import { annotate, type Annotation } from '../../kube/resources/metadata.js';
import { toBase64, writeSecret } from '../../kube/resources/secrets.js';
import { bundlePem } from '../../pki/bundle.js';
import type { GitApplier } from '../../servers/gitops/applier.js';
import { type CallerObject, fieldOf, KINDS, objectName } from '../../servers/kinds.js';
import { pairData } from '../plan/facts/keys.js';
import type { Addition, Approved } from '../plan/guard.js';
import { secretObject } from '../plan/situation.js';
import type { Snapshot } from '../plan/snapshot.js';
import type { SecretData, SecretStep, Step, TargetsStep } from '../plan/step.js';
import { encodeRecord, OPTIONAL_ENTRIES, recordLocation, recordObject } from '../record/format.js';
import { encodeMark } from '../record/mark.js';
import { type RotationRecord, type Write, writtenBy } from '../record/record.js';
import type { CertificateRun, Progress } from '../run.js';
import type { CertificateSpec } from '../spec.js';
import type { Observation } from './observe.js';
import { sendRequest, withOrder } from './ordering.js';

interface Execution {
  readonly run: CertificateRun;
  readonly spec: CertificateSpec;
  readonly observation: Observation;
  readonly progress: Progress;
}

const RESERVATION: Finding<ActionReason> = {
  reason: 'RecordUpdated',
  message: 'keep the CA trusted until the new certificate expires',
};

/** The certificate library is slow to load, and most runs issue nothing. */
const issuer = (): Promise<typeof import('../../pki/issue.js')> => import('../../pki/issue.js');

/** Takes one step. A failed write to a Secret throws; one to a target is noted, and the others go on. */
export async function execute(execution: Execution, approved: Approved<Step>): Promise<void> {
  const {
    progress: { actions },
    observation,
  } = execution;
  const before = actions.length;
  try {
    await take(execution, approved);
  } finally {
    actions.push(
      ...actions
        .splice(before)
        .map((action) => withTrail(action, approved.step, observation.snapshot)),
    );
  }
}

async function take(execution: Execution, approved: Approved<Step>): Promise<void> {
  const { step } = approved;
  switch (step.kind) {
    case 'targets':
      return writeTargets(execution, approved, step);
    case 'record':
      return writeRecord(execution, step.record, step);
    case 'stage': {
      const ca = await (await issuer()).issueCa(step.template);
      return writeRecord(execution, { ...step.record, staged: { ...ca, neededUntil: 0 } }, step);
    }
    case 'order':
      return writeRecord(execution, await withOrder(execution.run, execution.spec, step), step);
    case 'request':
      return void execution.progress.actions.push(
        ...(await sendRequest(execution.run, execution.spec, step)),
      );
    case 'deliver':
      await writeRecord(execution, step.record, RESERVATION);
      return writeServing(execution, step, step.data);
    case 'caEntry':
      return step.isRepair
        ? repairCaEntry(execution, step)
        : writeServing(execution, step, step.data);
    case 'issue': {
      const { certificate, key } = await (await issuer()).issueLeaf(step.template, step.ca);
      await writeRecord(execution, step.record, RESERVATION);
      return writeServing(execution, step, {
        ...step.data,
        ...pairData(step.entries, [certificate, ...step.intermediates], key),
      });
    }
  }
}

function noteWrite({ writes, unrecorded }: Progress, write: Write): void {
  const noted = { ...write, id: randomBytes(6).toString('hex') };
  writes.push(noted);
  unrecorded.push(noted);
}

async function writeRecord(
  { run: { api, view }, spec, observation, progress }: Execution,
  record: RotationRecord,
  { reason, message }: Finding<ActionReason>,
): Promise<void> {
  const read = observation.recordSecret;
  const at = recordLocation(spec);
  const written = await writeSecret(api, {
    at,
    read,
    type: 'Opaque',
    text: encodeRecord(record),
    remove: OPTIONAL_ENTRIES,
  });
  view.note(at, written);
  progress.unrecorded.length = 0;
  progress.actions.push({
    verb: read ? 'update' : 'create',
    object: recordObject(spec),
    reason,
    message,
  });
}

async function writeServing(
  { run: { api, view }, spec, observation, progress }: Execution,
  { layout, write, mark, reason, message }: SecretStep,
  text: SecretData,
): Promise<void> {
  const read = observation.secret;
  const annotation = encodeMark(spec, mark, write.at, observation.snapshot.secret?.git);
  const written = await withOrWithout(annotation, (annotation) =>
    writeSecret(api, { at: spec.secret, read, type: layout.type, text, annotation }),
  );
  view.note(spec.secret, written);
  if (read && claimIn(read.metadata).isApplied) progress.applied.add(secretObject(spec));
  noteWrite(progress, write);
  progress.actions.push({
    verb: read ? 'update' : 'create',
    object: secretObject(spec),
    reason,
    message,
  });
}

/** A failing webhook may refuse this write or hang on it, and its caBundle must be repaired all the same. */
async function repairCaEntry(execution: Execution, step: SecretStep): Promise<void> {
  const { progress } = execution;
  await writeServing(execution, step, step.data).catch((error: unknown) => {
    if (requestFailure(error).code !== 'Stale')
      progress.caEntryRefusedAfter = progress.writes.length;
  });
}

/** A policy may allow no new annotation, or there may be no room for one. The write matters more. */
function withOrWithout<T>(
  annotation: Annotation,
  write: (annotation?: Annotation) => Promise<T>,
): Promise<T> {
  return write(annotation).catch((error: unknown) => {
    if (requestFailure(error).code !== 'Rejected') throw error;
    return write();
  });
}

/**
 * Sets the caBundles of one object. An apply in our own name would make us co-owner of a webhook
 * entry, and its real owner could then no longer remove it.
 */
export async function writeBundles(
  api: KubeApi,
  { step }: Approved<Step | Addition>,
  { kind, name, metadata }: CallerObject,
  markFor: (git: GitApplier | undefined) => Annotation,
): Promise<void> {
  const updates = ('updates' in step ? step.updates : []).filter(
    ({ caller }) => caller.object === objectName({ kind, name }),
  );
  const git = updates.find(({ caller }) => caller.git)?.caller.git;
  await withOrWithout(markFor(git), (annotation) =>
    api.patch(
      KINDS[kind].resource,
      { name, resourceVersion: metadata.resourceVersion },
      [
        ...updates.map(({ caller, bundle }): PatchOperation => ({
          op: 'add',
          path: caller.path,
          value: toBase64(bundlePem(bundle)),
        })),
        ...(annotation ? [annotate(metadata.annotations !== undefined, annotation)] : []),
      ],
      updates.every(({ caller }) => caller.isAppliedByHelm)
        ? { manager: HELM, fields: updates.map(({ caller }) => fieldOf(caller)) }
        : undefined,
    ),
  );
}

async function writeTargets(
  { run: { api }, spec, progress }: Execution,
  approved: Approved<Step>,
  { updates, write, mark, reason, message }: TargetsStep,
): Promise<void> {
  const before = progress.actions.length;
  for (const target of new Set(updates.map(({ caller }) => caller.source))) {
    const object = objectName(target);
    const { resourceVersion } = target.metadata;
    try {
      await writeBundles(api, approved, target, (git) => encodeMark(spec, mark, write.at, git));
      if (target.claim.isApplied) progress.applied.add(object);
      progress.actions.push({ verb: 'update', object, reason, message });
    } catch (error) {
      const { code, message: cause } = requestFailure(error);
      if (code === 'Stale' || code === 'NotFound') continue;
      // A patch to an entry that has since moved is refused before its version is looked at.
      const certain = code !== 'Rejected' || progress.refusedAt.get(object) === resourceVersion;
      progress.refusedAt.set(object, resourceVersion);
      if (certain) progress.refusals.set(object, `${object} cannot be written: ${cause}`);
    }
  }
  if (progress.actions.length > before) noteWrite(progress, write);
}

/** A request stays in the record until it is done, so a later run's steps carry its ID too. */
function requestBehind(step: Step, { record }: Snapshot): string | undefined {
  const known = ['record' in step ? step.record : undefined, record];
  return known.find((each) => each?.requested)?.requestIds.at(-1);
}

function writerUndone(step: Step, object: string): string | undefined {
  if (!('write' in step) || !step.write.undone) return undefined;
  const update = 'updates' in step && step.updates.find(({ caller }) => caller.object === object);
  const { by, guessed } = update ? writtenBy(update.caller.writer) : step.write;
  return guessed || !(update || object === step.write.object) ? undefined : by;
}

/** What an audit asks of a write: who asked for it, and whose work it undid. */
function withTrail(action: Action, step: Step, snapshot: Snapshot): Action {
  const requestId = requestBehind(step, snapshot);
  const undoneWriter = writerUndone(step, action.object);
  return { ...action, ...(requestId && { requestId }), ...(undoneWriter && { undoneWriter }) };
}
