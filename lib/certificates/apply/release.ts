// `release` lets go of a certificate. No certificate, key or caBundle that is in use is touched.

import { allow, type Permission } from '../../job/permission.js';
import { certrotor, GRANT_RIGHTS, RECONCILE, toDo } from '../../job/remedy.js';
import type { Status } from '../../job/result.js';
import type { KubeApi, PatchOperation } from '../../kube/api.js';
import { KubeError, requestFailure } from '../../kube/errors.js';
import { type Metadata, removal } from '../../kube/resources/metadata.js';
import { isAllowed } from '../../kube/resources/reviews.js';
import { MADE_BY_US, type Secret, SECRETS } from '../../kube/resources/secrets.js';
import type { Inventory } from '../../servers/inventory.js';
import { timestamp } from '../../util/time.js';
import { listOf } from '../../util/words.js';
import type { Verdict } from '../plan/checks/verdict.js';
import { OPTIONAL_ENTRIES, recordObject } from '../record/format.js';
import { markKeyOf } from '../record/mark.js';
import { laggingPods } from '../restart/apply.js';
import type { CertificateRun, Progress } from '../run.js';
import type { CertificateSpec } from '../spec.js';
import { claimedIn, settleClaims, type Written, writtenSecret, writtenTarget } from './claims.js';
import type { Observation } from './observe.js';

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
  { name }: CertificateSpec,
  { snapshot: { record, secret } }: Observation,
  verdict: Verdict,
  lagging: readonly string[],
): string | undefined {
  if (secret?.paused) return 'it is paused.';
  const requested = verdict.reason === 'AppliedFromGit' ? undefined : record?.requested;
  if (record?.staged ?? record?.order ?? requested ?? record?.restartOwed)
    return `a rotation is under way. ${toDo('finish it', RECONCILE)}`;
  if (lagging.length > 0)
    return `the pod ${listOf(lagging)} still serves an earlier certificate. ${toDo('see why', certrotor('status', name))}`;
  return verdict.ready || verdict.state === 'Skipped'
    ? undefined
    : `it does not work (${verdict.reason}). ${toDo('repair it', RECONCILE)}`;
}

interface Marked extends Written {
  readonly patch: readonly PatchOperation[];
}

function markedAmong(
  spec: CertificateSpec,
  { objects }: Inventory,
  { secret, snapshot }: Observation,
): Marked[] {
  const key = markKeyOf(spec);
  const targets = new Set(snapshot.targets.map(({ object }) => object));
  const marked = [...objects.values()].map((each) => ({
    ...writtenTarget(each),
    patch: each.metadata.annotations?.[key] === undefined ? [] : [removal('annotations', key)],
  }));
  return [
    ...marked.filter(({ object, patch }) => patch.length > 0 || targets.has(object)),
    ...(secret ? [{ ...writtenSecret(spec, secret), patch: marksOn(secret) }] : []),
  ]
    .map((each) => ({ ...each, patch: [...each.patch, ...each.claim.unshare] }))
    .filter(({ patch }) => patch.length > 0);
}

/** A release that stops halfway leaves a record whose marks are gone. */
async function checkRights(
  api: KubeApi,
  marked: readonly Marked[],
  record: Secret | undefined,
): Promise<void> {
  const scopeOf = ({ namespace, name }: Metadata): Pick<Permission, 'namespace' | 'name'> => ({
    namespace,
    name,
  });
  const needed = [
    ...marked.flatMap(({ resource, at }) => allow(['patch'], resource, scopeOf(at))),
    ...(record ? allow(['delete'], SECRETS, scopeOf(record.metadata)) : []),
  ];
  for (const right of needed) {
    if (await isAllowed(api, right)) continue;
    const { verb, resource, name = '' } = right;
    throw new KubeError(
      'Forbidden',
      `Nothing was changed: certrotor may not ${verb} ${resource}/${name}.`,
    );
  }
}

/** Undefined asks for another look. The record goes last, so that a run that dies loses no CA. */
async function takeOff(
  run: CertificateRun,
  spec: CertificateSpec,
  observation: Observation,
  verdict: Verdict,
  progress: Progress,
): Promise<Status | undefined> {
  const { api, view } = run;
  const isBegun = progress.actions.length > 0;
  const lagging = isBegun ? [] : await laggingPods(run, spec, { observation, verdict });
  const objection = objectionTo(spec, observation, verdict, lagging);
  if (objection) {
    const message = `It was not released, since ${objection}`;
    return { state: 'Broken', reason: 'ReleaseRefused', message };
  }
  const { recordSecret } = observation;
  const marked = markedAmong(spec, await view.inventory(), observation);
  if (!isBegun) await checkRights(api, marked, recordSecret);
  for (const { object, resource, at, claim, patch } of marked) {
    await api.patch(resource, at, patch);
    if (claim.isApplied) progress.applied.add(object);
    const message = "remove certrotor's marks";
    progress.actions.push({ verb: 'update', object, reason: 'Removed', message });
  }
  if (marked.length > 0) return undefined;
  const { stale, warnings } = await settleClaims(api, claimedIn(spec, observation), progress, true);
  if (stale) return undefined;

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
    const remedy = code === 'Forbidden' ? `\n${GRANT_RIGHTS}` : '';
    return { state: 'Broken', reason: 'ReleaseRefused', message: `${message}${remedy}` };
  });
}
