// The writes of a restart: the pod template, a gap around it where that was approved, and the record.
import { isDeepStrictEqual } from 'node:util';
import { ReconcileError } from '../../job/failure.js';
import { KubeError, requestFailure } from '../../kube/errors.js';
import { SECRETS, secretText, writeSecret } from '../../kube/resources/secrets.js';
import { same } from '../../pki/bundle.js';
import { shortId } from '../../pki/certificate.js';
import { isBlamedBy } from '../../servers/admission.js';
import { isReady, PODS } from '../../servers/pods.js';
import { PAUSED } from '../../servers/secret.js';
import {
  isRollingOut,
  readWorkload,
  templateSelector,
  type Workload,
  workloadObject,
  WORKLOADS,
} from '../../servers/workloads.js';
import { SECOND } from '../../util/time.js';
import { type Breaker, breakerFor } from '../apply/deadlock/breaker.js';
import { forPodsOf } from '../apply/deadlock/passages.js';
import type { Look } from '../apply/observe.js';
import type { Approved } from '../plan/guard.js';
import {
  decodeRecord,
  encodeRecord,
  recordLocation,
  recordObject,
  wasRestored,
} from '../record/format.js';
import type { CertificateRun, Progress } from '../run.js';
import type { CertificateSpec } from '../spec.js';
import type { Restart } from './guard.js';
import type { Goal, Lag } from './lag.js';
import { lastRestartOf, markedFor } from './marks.js';

/** For the new pods of a workload to get through a gap. */
const GAP_LASTS = 90 * SECOND;

export interface RestartContext {
  readonly run: CertificateRun;
  readonly spec: CertificateSpec;
  readonly goal: Goal;
  readonly look: Look;
  readonly progress: Progress;
}

/** Undefined if the Secret has changed since it was judged: the next look decides again. */
export async function restart(
  { run, spec, goal, look, progress }: RestartContext,
  { step: { workload, bypassed } }: Approved<Restart>,
  lags: readonly Lag[],
): Promise<Workload | undefined> {
  const { api, view } = run;
  const { kind, namespace, name, metadata } = workload;
  const secret = await api.get(SECRETS, spec.secret);
  const isPaused = secret?.metadata.annotations?.[PAUSED] === 'true';
  if (isPaused || !isDeepStrictEqual(secret?.data, look.observation.secret?.data)) return undefined;

  async function write(): Promise<Workload> {
    const value = markedFor(workload, spec, goal, view.now());
    const written = await api
      .patch(WORKLOADS[kind], { namespace, name, resourceVersion: metadata.resourceVersion }, [
        { op: 'add', path: '/spec/template/metadata/annotations', value },
      ])
      .catch(async (error: unknown) => {
        // A write whose reply is lost is sent again, and is then stale by its own doing.
        const isStale = error instanceof KubeError && error.code === 'Stale';
        const latest = isStale && (await readWorkload(api, workload).catch(() => undefined));
        if (latest && isDeepStrictEqual(latest.spec.template.metadata.annotations, value))
          return latest;
        throw error;
      });
    const message = `restart its pods for certificate ${shortId(goal.leaf)}`;
    progress.actions.push({
      verb: 'update',
      object: workloadObject(workload),
      reason: 'Restarted',
      message,
    });
    return { ...workload, ...written };
  }

  async function writeThrough(breaker: Breaker): Promise<Workload> {
    await breaker.force(bypassed);
    for (;;) {
      const written = await write().catch(requestFailure);
      if (!(written instanceof KubeError))
        return untilReplaced(run, written, lags).then(() => written);
      const isBlocked = bypassed.some((caller) => isBlamedBy(written.message, caller));
      if (!isBlocked || !(await breaker.force(bypassed))) throw written;
    }
  }

  if (bypassed.length === 0 || run.mode !== 'apply') return write();
  // Any other run on this certificate would close the gap.
  return run.locks.hold(spec.name, 0, async () => {
    const breaker = breakerFor(run, spec, await view.inventory(), progress, forPodsOf(workload));
    const written = writeThrough(breaker);
    await written.catch(() => undefined);
    const left = await breaker.close();
    if (left) throw new ReconcileError(left.reason, left.message);
    return written;
  });
}

/** While one pod fails, the webhook may refuse the next new one, so the gap stays until the last has gone. */
async function untilReplaced(
  { api, clock, signal }: CertificateRun,
  workload: Workload,
  lags: readonly Lag[],
): Promise<void> {
  const old = new Set(lags.map(({ pod }) => pod.metadata.uid));
  const own = { namespace: workload.namespace, labelSelector: templateSelector(workload) };
  for (const end = clock.now() + GAP_LASTS; clock.now() < end;) {
    await clock.sleep(SECOND, signal).catch(() => undefined);
    const [latest, pods] = await Promise.all([readWorkload(api, workload), api.list(PODS, own)]);
    const ready = pods.filter(isReady);
    const isReplaced = ready.length > 0 && !ready.some(({ metadata }) => old.has(metadata.uid));
    if (!latest || (isReplaced && !isRollingOut(latest))) return;
  }
}

/**
 * By this a restart that someone undoes is not made again at once. A failure is passed over, since
 * the pod templates say all the rest.
 */
export async function noteRestarts(
  { run: { api }, spec, goal, progress }: RestartContext,
  made: readonly Workload[],
  isOwed: boolean,
): Promise<void> {
  if (made.length === 0 && (isOwed || !goal.record.restartOwed)) return;
  const [at, object] = [recordLocation(spec), recordObject(spec)];
  try {
    const read = await api.get(SECRETS, at);
    // A write of ours would hide a restore from the planner.
    const record = read && !wasRestored(read.metadata) && decodeRecord(secretText(read), object);
    if (!record || !same(record.leaf, goal.leaf)) return;
    const noted = made.map((each) => ({ object: workloadObject(each), at: lastRestartOf(each) }));
    const others = (record.restarts ?? []).filter(
      (each) => !noted.some(({ object }) => object === each.object),
    );
    const restartOwed = isOwed ? record.restartOwed : undefined;
    const text = encodeRecord({ ...record, restarts: [...others, ...noted], restartOwed });
    await writeSecret(api, { at, read, type: read.type, text });
    const message = made.length > 0 ? 'note the restart' : 'no restart is owed';
    progress.actions.push({ verb: 'update', object, reason: 'RecordUpdated', message });
  } catch (error) {
    requestFailure(error);
  }
}
