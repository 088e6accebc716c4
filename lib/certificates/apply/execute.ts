import { randomBytes } from 'node:crypto';
import type { ActionReason, Finding } from '../../job/reasons.js';
import type { Run } from '../../job/run.js';
import { KubeError, requestFailure } from '../../kube/errors.js';
import { claimIn } from '../../kube/resources/claims.js';
import type { Annotation } from '../../kube/resources/metadata.js';
import { toBase64, writeSecret } from '../../kube/resources/secrets.js';
import { writeBundles } from '../../servers/kinds.js';
import { bundlePem } from '../../pki/bundle.js';
import { encodeMark } from '../observe/mark-format.js';
import type { Observation } from './observe.js';
import { encodeRecord, OPTIONAL_ENTRIES, recordLocation, recordObject } from '../record/format.js';
import { pairData } from '../plan/facts/pairs.js';
import type { RotationRecord, Write } from '../record/record.js';
import { secretObject } from '../plan/situation.js';
import type { CertificateSpec } from '../spec.js';
import type { SecretData, SecretStep, Step, TargetsStep } from '../plan/step.js';
import { sendRequest, withOrder } from './ordering.js';
import type { Progress } from './progress.js';
import { rollWorkloads } from './restart.js';

interface Execution {
  readonly run: Run;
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
export async function execute(execution: Execution, step: Step): Promise<void> {
  switch (step.kind) {
    case 'targets':
      return writeTargets(execution, step);
    case 'record':
      return writeRecord(execution, step.record, step);
    case 'stage': {
      const ca = await (await issuer()).issueCa(step.template);
      return writeRecord(execution, { ...step.record, staged: { ...ca, neededUntil: 0 } }, step);
    }
    case 'restart': {
      const { run, spec, observation, progress } = execution;
      return rollWorkloads(run.api, spec, observation.workloads, progress, step);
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
  { run: { api }, spec, observation, progress }: Execution,
  record: RotationRecord,
  { reason, message }: Finding<ActionReason>,
): Promise<void> {
  const read = observation.recordSecret;
  await writeSecret(api, {
    at: recordLocation(spec),
    read,
    type: 'Opaque',
    text: encodeRecord(record),
    remove: OPTIONAL_ENTRIES,
  });
  progress.unrecorded.length = 0;
  progress.actions.push({
    verb: read ? 'update' : 'create',
    object: recordObject(spec),
    reason,
    message,
  });
}

async function writeServing(
  { run: { api }, spec, observation, progress }: Execution,
  { layout, write, mark, reason, message }: SecretStep,
  text: SecretData,
): Promise<void> {
  const read = observation.secret;
  const annotation = encodeMark(spec, mark, write.at);
  await withOrWithout(annotation, (annotation) =>
    writeSecret(api, { at: spec.secret, read, type: layout.type, text, annotation }),
  );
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
    const { code } =
      error instanceof KubeError && error.code === 'Timeout' ? error : requestFailure(error);
    if (code !== 'Stale') progress.caEntryRefusedAfter = progress.writes.length;
  });
}

/** A policy may allow no new annotation, or there may be no room for one. The write matters more. */
async function withOrWithout(
  annotation: Annotation,
  write: (annotation?: Annotation) => Promise<unknown>,
): Promise<void> {
  await write(annotation).catch((error: unknown) => {
    if (requestFailure(error).code !== 'Rejected') throw error;
    return write();
  });
}

async function writeTargets(
  { run: { api }, spec, observation, progress }: Execution,
  { updates, write, mark, reason, message }: TargetsStep,
): Promise<void> {
  const before = progress.actions.length;
  for (const object of new Set(updates.map(({ caller }) => caller.object))) {
    const target = observation.objects.get(object);
    if (!target) continue;
    const bundles = updates
      .filter(({ caller }) => caller.object === object)
      .map(({ caller, bundle }) => ({ path: caller.path, value: toBase64(bundlePem(bundle)) }));
    try {
      await withOrWithout(encodeMark(spec, mark, write.at), (annotation) =>
        writeBundles(api, target, bundles, annotation),
      );
      if (target.claim.isApplied) progress.applied.add(object);
      progress.actions.push({ verb: 'update', object, reason, message });
    } catch (error) {
      const { code, message: cause } = requestFailure(error);
      if (code === 'Stale' || code === 'NotFound') continue;
      // A patch to an entry that has since moved is refused before its version is looked at.
      const certain =
        code !== 'Rejected' || progress.refusedAt.get(object) === target.resourceVersion;
      progress.refusedAt.set(object, target.resourceVersion);
      if (certain) progress.refusals.set(object, `${object} cannot be written: ${cause}`);
    }
  }
  if (progress.actions.length > before) noteWrite(progress, write);
}
