import { randomBytes } from 'node:crypto';
import type { KubeApi } from '../kube/api.js';
import { requestFailure } from '../kube/errors.js';
import { toBase64, writeSecret } from '../kube/secrets.js';
import { writeBundles } from '../kube/targets.js';
import { bundlePem } from '../pki/bundle.js';
import type { Action } from '../report/result.js';
import type { Layout } from '../rotation/layout.js';
import type { Policy } from '../rotation/policy.js';
import type { Finding } from '../rotation/reasons.js';
import type { RotationRecord, Write } from '../rotation/record.js';
import { secretObject } from '../rotation/situation.js';
import type { SecretData, Step, TargetsStep } from '../rotation/step.js';
import type { Observation } from './observe.js';
import { recordLocation, recordObject } from './record-location.js';
import { sendRequest, withOrder } from './ordering.js';
import { encodeRecord } from './record-format.js';
import { rollWorkloads } from './restart.js';

/** What one run has done for one certificate. The planner sees it as its `Journal`. */
export interface Progress {
  readonly actions: Action[];
  readonly writes: Write[];
  readonly unrecorded: Write[];
  readonly refusals: Map<string, string>;
  readonly restartFailures: Map<string, string>;
  /** The revision at which each target last refused a write. */
  readonly refusedAt: Map<string, string>;
}

export function noProgress(): Progress {
  return {
    actions: [],
    writes: [],
    unrecorded: [],
    refusals: new Map(),
    restartFailures: new Map(),
    refusedAt: new Map(),
  };
}

interface Execution {
  readonly api: KubeApi;
  readonly policy: Policy;
  readonly observation: Observation;
  readonly progress: Progress;
}

const RESERVATION = {
  reason: 'RecordUpdated',
  message: 'keep the CA trusted until the new certificate expires',
};

/** The certificate library is slow to load, and most runs issue nothing. */
const issuer = (): Promise<typeof import('../pki/issue.js')> => import('../pki/issue.js');

/** Takes one step. A failed write to a Secret throws; one to a target is noted, and the others go on. */
export async function execute(execution: Execution, step: Step): Promise<void> {
  switch (step.kind) {
    case 'targets':
      return writeTargets(execution, step);
    case 'record':
      return writeRecord(execution, step.record, step);
    case 'stage': {
      const ca = await (await issuer()).issueCa(step.spec);
      return writeRecord(execution, { ...step.record, staged: { ...ca, neededUntil: 0 } }, step);
    }
    case 'restart': {
      const { api, policy, observation, progress } = execution;
      return rollWorkloads(api, policy, observation.workloads, progress, step);
    }
    case 'order':
      return writeRecord(execution, await withOrder(step), step);
    case 'request':
      return void execution.progress.actions.push(
        await sendRequest(execution.api, execution.policy, step),
      );
    case 'deliver':
      await writeRecord(execution, step.record, RESERVATION);
      return writeServing(execution, step, step.data);
    case 'caEntry':
      return writeServing(execution, step, step.data);
    case 'issue': {
      const { certificate, key } = await (await issuer()).issueLeaf(step.spec, step.ca);
      await writeRecord(execution, step.record, RESERVATION);
      return writeServing(execution, step, {
        ...step.data,
        [step.layout.cert]: bundlePem([certificate]),
        [step.layout.key]: key.reveal(),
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
  { api, policy, observation, progress }: Execution,
  record: RotationRecord,
  { reason, message }: Finding<string>,
): Promise<void> {
  const read = observation.recordSecret;
  await writeSecret(api, {
    at: recordLocation(policy),
    read,
    type: 'Opaque',
    text: encodeRecord(record),
  });
  progress.unrecorded.length = 0;
  progress.actions.push({
    verb: read ? 'update' : 'create',
    object: recordObject(policy),
    reason,
    message,
  });
}

async function writeServing(
  { api, policy, observation, progress }: Execution,
  { layout, write, reason, message }: Finding<string> & { layout: Layout; write: Write },
  text: SecretData,
): Promise<void> {
  const read = observation.secret;
  await writeSecret(api, { at: policy.secret, read, type: layout.type, text });
  noteWrite(progress, write);
  progress.actions.push({
    verb: read ? 'update' : 'create',
    object: secretObject(policy),
    reason,
    message,
  });
}

async function writeTargets(
  { api, observation, progress }: Execution,
  { updates, write, reason, message }: TargetsStep,
): Promise<void> {
  const before = progress.actions.length;
  for (const object of new Set(updates.map(({ entry }) => entry.object))) {
    const target = observation.objects.get(object);
    if (!target) continue;
    const bundles = updates
      .filter(({ entry }) => entry.object === object)
      .map(({ entry, bundle }) => ({ path: entry.path, value: toBase64(bundlePem(bundle)) }));
    try {
      await writeBundles(api, target, bundles);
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
