import { CloudEvent } from 'cloudevents';
import type { ActionReason } from '../../job/reasons.js';
import { isFailure, type Result } from '../../job/result.js';
import type { Environment } from '../../kube/auth/credentials.js';
import { actionJson } from '../../report/json.js';
import { decisionIn } from '../../report/summary.js';
import { SECOND, timestamp } from '../../util/time.js';
import { SOURCE } from '../cloudevents/request-event.js';
import { createSink, type Event, type Undelivered } from '../cloudevents/sink.js';
import type { Service, SweepRequest } from '../service.js';
import type { ResultCache, StateChange } from './result-cache.js';

/** For one cluster's events. The trigger's reply waits for this: after it, a function may be frozen or killed. */
const RESULTS_DEADLINE = 5 * SECOND;

/** A bundle may be written in thousands of namespaces, and brokers limit an event's size. */
const MAX_ACTIONS = 100;

const ROTATED: readonly ActionReason[] = ['LeafIssued', 'CASwitched'];
const REPAIRED: readonly ActionReason[] = ['TrustRepaired'];
const RENEWED = ['CredentialRenewed'];

/**
 * Has the service send its results to the sink from now on. Without a sink it does nothing. Only a
 * process that remembers its results, in `cache`, can tell that a state has changed.
 */
export function publishResults(service: Service, env: Environment, cache?: ResultCache): void {
  const sink = createSink(service, env);
  if (!sink) return;
  const runs = new WeakMap<SweepRequest, { total: number; deliveries: Promise<Undelivered[]>[] }>();
  const changes: Event[] = [];
  cache?.onChange((change) => changes.push(...eventOfChange(change, service.clock.now())));
  service.listen(async (results, request, more) => {
    const run = runs.get(request) ?? { total: 0, deliveries: [] };
    runs.set(request, run);
    const events = [
      ...results.flatMap((result) => eventsOf(result, service.clock.now())),
      ...changes.splice(0),
    ];
    run.total += events.length;
    if (events.length > 0) run.deliveries.push(sink(events, AbortSignal.timeout(RESULTS_DEADLINE)));
    if (more) return;
    runs.delete(request);
    const [first, ...others] = (await Promise.all(run.deliveries)).flat();
    if (!first) return;
    service.log.warn(
      `${others.length + 1} of ${run.total} result events did not reach the sink: ${first.cause}`,
    );
  });
}

function eventOf(type: string, { cluster, kind, name }: Result, now: number, data: object): Event {
  return new CloudEvent<unknown>({
    type,
    source: SOURCE,
    subject: name,
    time: new Date(now).toISOString(),
    cluster,
    datacontenttype: 'application/json',
    data: { cluster, kind, name, ...data },
  });
}

function eventOfChange({ before, after }: StateChange, now: number): Event[] {
  const about = after ?? before;
  const { state = null, reason = null, message = null } = after ?? {};
  const previous = { previousState: before?.state ?? null, previousReason: before?.reason ?? null };
  return about
    ? [eventOf('certrotor.changed', about, now, { state, reason, message, ...previous })]
    : [];
}

function eventsOf(result: Result, now: number): Event[] {
  const { kind, state, reason, message, notAfter, actions } = result;
  const did = (reasons: readonly string[]): boolean =>
    actions.some((action) => reasons.includes(action.reason));
  const decision = decisionIn(result);
  const types = [
    ...(did(REPAIRED) ? ['certrotor.repaired'] : []),
    ...(did(ROTATED) ? ['certrotor.rotated'] : []),
    ...(kind === 'TrustBundle' && actions.length > 0 ? ['certrotor.distributed'] : []),
    ...(decision ? [`certrotor.${decision}`] : []),
    ...(kind === 'Credential' && did(RENEWED) ? ['certrotor.renewed'] : []),
    // A run that was told to stop has learnt nothing about the cluster.
    ...(isFailure(result) && reason !== 'Cancelled' ? ['certrotor.failed'] : []),
  ];
  return types.map((type) =>
    eventOf(type, result, now, {
      ...{ state, reason, message },
      notAfter: notAfter === undefined ? null : timestamp(notAfter),
      omittedActions: actions.length > MAX_ACTIONS ? actions.length - MAX_ACTIONS : undefined,
      actions: actions.slice(0, MAX_ACTIONS).map(actionJson),
    }),
  );
}
