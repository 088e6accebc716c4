// Whether a run stays in a cluster for the next step of a rotation, and until when.
import { modeOf, type Operation } from '../job/operation.js';
import type { Result } from '../job/result.js';
import { MINUTE, SECOND } from '../util/time.js';
import { type JobConfig, searchesOf } from './job-config.js';

/** Drift restarts the wait, so a tool that keeps undoing our work could otherwise hold us for ever. */
const MAX_PAUSES = 10;
const POLL = 3 * SECOND;
/** Short leaves may keep some pod or other lagging for ever. */
const FOR_PODS = 30 * MINUTE;
/** For pods that certrotor cannot hurry: at first as long as any pod gets, then for the last to stop. */
const FOR_PROOF = { first: 3 * MINUTE, last: MINUTE };
/** Within the deadline of the CronJob. */
const FOR_SCHEDULED = 4 * MINUTE;
/** What the next run needs, if a rotation is left to it. */
const ROOM = 10 * MINUTE;

/** Takes the results of each visit to one cluster, and gives the time of the next. */
export type Stay = (results: readonly Result[], now: number) => number | undefined;

export function stayFor(operation: Operation, config: JobConfig, start: number): Stay {
  if (modeOf(operation) !== 'apply') return () => undefined;
  if ('wait' in operation && operation.wait)
    return untilDone(config, start, operation.kind === 'request' && operation.inWaves === true);
  const schedule = operation.kind === 'reconcile' && operation.schedule;
  if (!schedule) return () => undefined;

  return (results, now) => {
    const pressing = results.filter(
      ({ notAfter = Infinity }) => notAfter < now + schedule.interval + ROOM,
    );
    const times = pressing.flatMap(({ resumeAt, revisitAt }) =>
      [resumeAt ?? [], revisitAt ?? []].flat(),
    );
    const next = Math.max(Math.min(...times), now + SECOND);
    return next < schedule.startedAt + FOR_SCHEDULED ? next : undefined;
  };
}

/** `isWave`: the next wave goes by how this one ends, so even pods that may not be restarted get their time. */
function untilDone(config: JobConfig, start: number, isWave: boolean): Stay {
  let pauses = 0;
  let patience = start + FOR_PROOF.first;
  return (results, now) => {
    const resumeAt = resumeTime(results, config, now);
    const awaited = new Set(
      results.map(({ awaits, reason }) =>
        isWave && reason === 'AwaitingReload' ? 'pods' : awaits,
      ),
    );
    if (awaited.has('pods')) patience = Math.max(patience, now + FOR_PROOF.last);
    if (awaited.has('pods') ? now < start + FOR_PODS : awaited.has('proof') && now < patience)
      return now + POLL;
    if (resumeAt === undefined || ++pauses >= MAX_PAUSES) return undefined;
    patience = resumeAt + FOR_PROOF.first;
    return resumeAt;
  };
}

/**
 * The last of the times that are about a propagation delay away, so that one visit serves every
 * certificate. A step that is days off, like the end of an overlap, is left to a later run.
 */
function resumeTime(
  results: readonly Result[],
  config: JobConfig,
  now: number,
): number | undefined {
  const delays = config.certificates.flatMap(({ name, propagationDelay }) =>
    results.some((result) => result.name === name) ? propagationDelay : [],
  );
  if (results.some(({ discovered }) => discovered))
    delays.push(...searchesOf(config).map(({ template }) => template.propagationDelay));
  const horizon = now + 2 * Math.max(0, ...delays) + MINUTE;
  const times = results.flatMap(({ resumeAt = Infinity }) => (resumeAt <= horizon ? resumeAt : []));
  return times.length > 0 ? Math.max(...times) : undefined;
}
