// Removal at uninstall. Its only writes are two deletions, so no caBundle ever loses a CA here.

import { namespaceMissing, statusOf } from '../../job/failure.js';
import { GRANT_RIGHTS } from '../../job/remedy.js';
import type { Action, Result, Status } from '../../job/result.js';
import { type KubeApi, type NamespacedName, serviceHost } from '../../kube/api.js';
import { requestFailure } from '../../kube/errors.js';
import { namespaceIsGone } from '../../kube/resources/core.js';
import { otherWriter } from '../../kube/resources/metadata.js';
import { isMadeByUs, type Secret, SECRETS, secretText } from '../../kube/resources/secrets.js';
import { refresh, takeInventory } from '../../servers/inventory.js';
import { certificateAskingFor } from '../../servers/renewal.js';
import { SERVICES } from '../../servers/route.js';
import { PAUSED } from '../../servers/secret.js';
import { OPTIONAL_ENTRIES, recordLocation } from '../record/format.js';
import { type CertificateRun, timeIn } from '../run.js';
import type { CertificateSpec } from '../spec.js';
import { identityOf, selectCallers, unreadTargets } from './attribution.js';

const MAX_ATTEMPTS = 5;

/** One result for each certificate, whatever goes wrong with the cluster. */
export async function cleanUp(
  run: CertificateRun,
  specs: readonly CertificateSpec[],
): Promise<Result[]> {
  const results: Result[] = [];
  for (const spec of specs) {
    const actions: Action[] = [];
    const outcome = await untilSettled(run, spec, actions).catch((error: unknown) =>
      failureOf(run.api, spec, error),
    );
    results.push({
      cluster: run.cluster.name,
      kind: 'Certificate',
      name: spec.name,
      ...outcome,
      actions,
    });
  }
  return results;
}

/** A Secret that changed after it was read may be paused by now, or someone else's. */
async function untilSettled(
  run: CertificateRun,
  spec: CertificateSpec,
  actions: Action[],
): Promise<Status> {
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    try {
      return await remove(run, spec, actions);
    } catch (error) {
      const { code } = requestFailure(error);
      if (code !== 'Stale' && code !== 'NotFound') throw error;
    }
  }
  const message = 'The Secrets kept changing. Stop whatever writes them, and run cleanup again.';
  return { state: 'Broken', reason: 'NotSettled', message };
}

async function remove(
  run: CertificateRun,
  spec: CertificateSpec,
  actions: Action[],
): Promise<Status> {
  const { api } = run;
  const secret = await api.get(SECRETS, spec.secret);
  if (secret?.metadata.annotations?.[PAUSED] === 'true') {
    const message = `Nothing is removed while ${nameOf(spec.secret)} has the annotation ${PAUSED}.`;
    return { state: 'Skipped', reason: 'Paused', message };
  }
  const record = await api.get(SECRETS, recordLocation(spec));
  const certificate = (secret ?? record) && (await certificateAskingFor(api, spec.secret));
  if (certificate) {
    const message = `Nothing was removed: ${nameOf(spec.secret)} belongs to the Certificate ${certificate}. Delete that first.`;
    return { state: 'Broken', reason: 'StillInService', message };
  }

  // The record goes last: after a crash, a reconcile could still go on with the same CA.
  const found = [
    ...(secret ? [{ at: spec.secret, secret, stays: notOurs(secret) ?? shared(secret) }] : []),
    ...(record ? [{ at: recordLocation(spec), secret: record, stays: notOurs(record) }] : []),
  ];
  const ours = found.filter(({ secret, stays }) => !stays && !secret.metadata.deletionTimestamp);
  const objection = ours.length > 0 ? await objectionTo(run, spec, secret) : undefined;
  if (objection) return objection;

  for (const { at, secret } of ours) {
    await api.delete(SECRETS, { ...at, resourceVersion: secret.metadata.resourceVersion });
    const hasKey = OPTIONAL_ENTRIES.some((entry) => secret.data?.[entry]);
    const message = `remove what certrotor made${hasKey ? ', and its copy of the key that it replaced' : ''}`;
    actions.push({ verb: 'delete', object: nameOf(at), reason: 'Removed', message });
  }
  const message = [
    actions.length > 0 ? 'What certrotor made is removed.' : 'There is nothing to remove.',
    ...found.flatMap(({ at, stays }) => (stays ? [`${nameOf(at)} stays: ${stays}.`] : [])),
  ].join('\n');
  return { state: 'Healthy', reason: 'CleanedUp', message };
}

function notOurs({ metadata: { labels } }: Secret): string | undefined {
  return isMadeByUs(labels) ? undefined : 'certrotor did not create it';
}

function shared({ metadata }: Secret): string | undefined {
  const writer = otherWriter(metadata, ['f:data']);
  return writer && `it holds data that ${writer} wrote`;
}

/** Without the Secret, the next pod of a webhook that is still called could not start. */
async function objectionTo(
  run: CertificateRun,
  spec: CertificateSpec,
  secret: Secret | undefined,
): Promise<Status | undefined> {
  const { api, neighbours } = run;
  const inventory = await takeInventory(api);
  await refresh(api, inventory, unreadTargets(inventory, [spec]));
  const server = identityOf(spec, secret && { type: secret.type, data: secretText(secret) });
  const { now } = timeIn(run);
  const { targets, unlisted, blindSpots } = selectCallers(inventory, {
    spec,
    server,
    neighbours,
    now,
  });
  const services = await Promise.all(spec.services.map((at) => api.get(SERVICES, at)));
  const served = services.some((service) => service && !service.metadata.deletionTimestamp);

  // A CRD outlives its chart, but calls nothing once the Service is gone. A URL needs no Service,
  // and the leaf may serve one that the configuration does not name.
  const named = spec.services.map(serviceHost);
  const callers = [...targets, ...unlisted]
    .filter(({ service, host }) => served || !service || !named.includes(host))
    .map(({ object }) => object);
  if (callers.length > 0) {
    const message = `Nothing was removed: the webhook is still called by ${[...new Set(callers)].join(', ')}. Uninstall it first.`;
    return { state: 'Broken', reason: 'StillInService', message };
  }
  if (blindSpots.length > 0 && (served || spec.targets.length > 0)) {
    const message = `Nothing was removed, since the webhook may still be in service: ${blindSpots.join('; ')}`;
    return { state: 'Broken', reason: 'DiscoveryIncomplete', message };
  }
  return undefined;
}

async function failureOf(
  api: KubeApi,
  { secret }: CertificateSpec,
  error: unknown,
): Promise<Status> {
  const status = statusOf(error);
  const { reason, message } = status;
  if (reason === 'Rejected') return { state: 'Broken', reason: 'WriteRejected', message };
  if (reason !== 'Forbidden') return status;
  // Without the namespace, its Role is missing too.
  if (await namespaceIsGone(api, secret.namespace).catch(() => false))
    return statusOf(namespaceMissing(secret.namespace));
  return { state: 'Broken', reason: 'Forbidden', message: `${message}\n${GRANT_RIGHTS}` };
}

function nameOf({ namespace, name }: NamespacedName): string {
  return `Secret/${namespace}/${name}`;
}
