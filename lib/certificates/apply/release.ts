// Lets go of what certrotor holds: its claims on fields, and under `release` a whole certificate. No
// certificate, key or caBundle that is in use is touched.

import type { Status } from '../../job/result.js';
import type { KubeApi, PatchOperation } from '../../kube/api.js';
import { requestFailure } from '../../kube/errors.js';
import { claimIn, releaseClaim } from '../../kube/resources/claims.js';
import { removal } from '../../kube/resources/metadata.js';
import { MADE_BY_US, type Secret, SECRETS } from '../../kube/resources/secrets.js';
import type { Inventory } from '../../servers/inventory.js';
import { KINDS, objectName } from '../../servers/kinds.js';
import { timestamp } from '../../util/time.js';
import type { Verdict } from '../plan/checks/verdict.js';
import { secretObject } from '../plan/situation.js';
import { OPTIONAL_ENTRIES, recordObject } from '../record/format.js';
import { markKeyOf } from '../record/mark.js';
import type { CertificateRun } from '../run.js';
import type { CertificateSpec } from '../spec.js';
import type { Observation } from './observe.js';
import type { Progress } from '../run.js';

const OURS = /^(\w+\.)?certrotor\//;
const ADOPTED_AGAIN =
  'A certrotor that still runs will adopt it again: stop that, or take it out of the configuration.';

function marksOn({ metadata: { annotations = {}, labels = {} } }: Secret): PatchOperation[] {
  return [
    ...Object.keys(annotations).flatMap((key) =>
      OURS.test(key) ? removal('annotations', key) : [],
    ),
    ...Object.entries(MADE_BY_US).flatMap(([key, value]) =>
      labels[key] === value ? removal('labels', key) : [],
    ),
  ];
}

/** Only the record can finish a rotation, or repair what is broken. */
function objectionTo(
  { snapshot: { record, secret } }: Observation,
  verdict: Verdict,
): string | undefined {
  if (secret?.paused) return 'it is paused';
  if (record?.staged ?? record?.order ?? record?.requested ?? record?.restartOwed)
    return 'a rotation is under way. Finish it with certrotor reconcile --wait';
  return verdict.ready || verdict.state === 'Skipped'
    ? undefined
    : `it does not work (${verdict.reason}). Reconcile it`;
}

/** Whether there were any. */
async function removeMarks(
  api: KubeApi,
  spec: CertificateSpec,
  { objects }: Inventory,
  { secret }: Observation,
  progress: Progress,
): Promise<boolean> {
  const key = markKeyOf(spec);
  const marked = [
    ...[...objects].flatMap(
      ([
        object,
        {
          kind,
          name,
          metadata: { resourceVersion, annotations },
          claim,
        },
      ]) =>
        annotations?.[key] === undefined
          ? []
          : {
              object,
              resource: KINDS[kind].resource,
              at: { name, resourceVersion },
              claim,
              patch: [removal('annotations', key)],
            },
    ),
    ...(secret
      ? [
          {
            object: secretObject(spec),
            resource: SECRETS,
            at: secret.metadata,
            claim: claimIn(secret.metadata),
            patch: marksOn(secret),
          },
        ]
      : []),
  ].filter(({ patch }) => patch.length > 0);
  for (const { object, resource, at, claim, patch } of marked) {
    await api.patch<unknown>(resource, at, patch);
    if (claim.isApplied) progress.applied.add(object);
    progress.actions.push({
      verb: 'update',
      object,
      reason: 'Removed',
      message: "remove certrotor's marks",
    });
  }
  return marked.length > 0;
}

/** Undefined asks for another look. The record goes last, so that a run that dies loses no CA. */
async function takeOff(
  { api, view }: CertificateRun,
  spec: CertificateSpec,
  observation: Observation,
  verdict: Verdict,
  progress: Progress,
): Promise<Status | undefined> {
  const objection = objectionTo(observation, verdict);
  if (objection) {
    const message = `It was not released, since ${objection}.`;
    return { state: 'Broken', reason: 'ReleaseRefused', message };
  }
  if (await removeMarks(api, spec, await view.inventory(), observation, progress)) return undefined;
  const { stale, warnings } = await releaseClaims(api, spec, observation, progress);
  if (stale) return undefined;

  const { recordSecret } = observation;
  if (recordSecret) {
    await api.delete(SECRETS, recordSecret.metadata);
    const hasKey = OPTIONAL_ENTRIES.some((entry) => recordSecret.data?.[entry]);
    const message = `remove the record${hasKey ? ', and its copy of the key that certrotor replaced' : ''}`;
    progress.actions.push({
      verb: 'delete',
      object: recordObject(spec),
      reason: 'Removed',
      message,
    });
  }
  const { notAfter, leaf } = verdict;
  const end =
    leaf && notAfter !== undefined
      ? `It expires at ${timestamp(notAfter)}, unless something else renews it.`
      : 'It has no certificate.';
  // It is not Healthy, since nothing keeps it so.
  return {
    state: 'Skipped',
    reason: 'Released',
    message: [end, ADOPTED_AGAIN, ...warnings].join('\n'),
  };
}

export function release(...given: Parameters<typeof takeOff>): Promise<Status | undefined> {
  return takeOff(...given).catch((error: unknown): Status | undefined => {
    const { code, message } = requestFailure(error);
    if (code === 'Stale' || code === 'NotFound') return undefined;
    const remedy = code === 'Forbidden' ? '\nApply what certrotor manifests --cleanup prints.' : '';
    return { state: 'Broken', reason: 'ReleaseRefused', message: `${message}${remedy}` };
  });
}

/**
 * Gives back the fields that this run has taken from an owner who applies them, or an earlier one that
 * died first. `stale` asks for another look, and what is warned of waits for the next run.
 */
export async function releaseClaims(
  api: KubeApi,
  spec: CertificateSpec,
  { snapshot, secret }: Observation,
  progress: Progress,
): Promise<{ stale: boolean; warnings: string[] }> {
  const targets = Array.from(new Set(snapshot.targets.map(({ source }) => source)), (target) => ({
    object: objectName(target),
    resource: KINDS[target.kind].resource,
    at: target.metadata,
    claim: target.claim,
  }));
  const secrets = secret
    ? [
        {
          object: secretObject(spec),
          resource: SECRETS,
          at: secret.metadata,
          claim: claimIn(secret.metadata),
        },
      ]
    : [];

  const outcome = { stale: false, warnings: new Array<string>() };
  for (const { object, resource, at, claim } of [...secrets, ...targets]) {
    if (!progress.applied.has(object) && !(claim.isApplied && claim.release)) continue;
    try {
      await releaseClaim(api, resource, at, claim);
      progress.applied.delete(object);
      const message =
        "give up the ownership of its fields, so that its owner's next apply succeeds";
      progress.actions.push({ verb: 'update', object, reason: 'OwnershipReleased', message });
    } catch (error) {
      const { code, message } = requestFailure(error);
      if (code === 'Stale') outcome.stale = true;
      else if (code !== 'NotFound')
        outcome.warnings.push(
          `The next server-side apply of ${object} may conflict with certrotor: ${message}`,
        );
    }
  }
  return outcome;
}
