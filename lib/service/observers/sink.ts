import { setMaxListeners } from 'node:events';
import { CloudEvent } from 'cloudevents';
import pLimit from 'p-limit';
import { z } from 'zod';
import type { ActionReason } from '../../job/reasons.js';
import { isFailure, type Result } from '../../job/result.js';
import type { Environment } from '../../kube/auth/credentials.js';
import { actionJson } from '../../report/json.js';
import { decisionIn } from '../../report/summary.js';
import { messageOf, UsageError } from '../../util/errors.js';
import { SECOND, timestamp } from '../../util/time.js';
import { call } from '../../util/http.js';
import { SOURCE } from '../cloudevents/request-event.js';
import type { Service, SweepRequest } from '../service.js';
import type { ResultCache, StateChange } from './result-cache.js';

const CONCURRENCY = 16;
const PAUSES = [100, 400];
const ATTEMPT_TIMEOUT = 2 * SECOND;
/** For one cluster's events. The trigger's reply waits for this: after it, a function may be frozen or killed. */
const RESULTS_DEADLINE = 5 * SECOND;

/** A bundle may be written in thousands of namespaces, and brokers limit an event's size. */
const MAX_ACTIONS = 100;

const ROTATED: readonly ActionReason[] = ['LeafIssued', 'CASwitched'];
const REPAIRED: readonly ActionReason[] = ['TrustRepaired'];
const RENEWED = ['CredentialRenewed'];

type Event = CloudEvent<unknown>;

/** Resolves with the cause for each event that was not delivered. Never rejects. */
export type Sink = (events: readonly Event[], deadline: AbortSignal) => Promise<string[]>;

/**
 * Has the service send its results to the sink from now on. Without a sink it does nothing. Only a
 * process that remembers its results, in `cache`, can tell that a state has changed.
 */
export function publishResults(service: Service, env: Environment, cache?: ResultCache): void {
  const sink = createSink(service, env);
  if (!sink) return;
  const runs = new WeakMap<SweepRequest, { total: number; deliveries: Promise<string[]>[] }>();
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
    const [cause, ...others] = (await Promise.all(run.deliveries)).flat();
    if (cause === undefined) return;
    service.log.warn(
      `${others.length + 1} of ${run.total} result events did not reach the sink: ${cause}`,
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

/** Undefined when no sink is set. Throws a `UsageError` if the environment's is not usable. */
export function createSink({ config, clock }: Service, env: Environment): Sink | undefined {
  const address = env.K_SINK || config.events?.sink;
  if (!address) return undefined;
  if (!/^https?:/i.test(address) || !URL.canParse(address))
    throw new UsageError('K_SINK must be a URL that starts with http:// or https://');
  const url = new URL(address);
  const overrides = readOverrides(env.K_CE_OVERRIDES);
  const limit = pLimit(CONCURRENCY);

  async function attempt(body: string, deadline: AbortSignal): Promise<number> {
    const { status } = await call(url, {
      // Structured mode, since a cluster's name need not be fit for a header.
      headers: { 'content-type': 'application/cloudevents+json; charset=utf-8' },
      body,
      ca: env.K_CA_CERTS || undefined,
      signal: AbortSignal.any([deadline, AbortSignal.timeout(ATTEMPT_TIMEOUT)]),
    });
    return status;
  }

  async function deliver(event: Event, deadline: AbortSignal): Promise<string[]> {
    const body = JSON.stringify({ ...event.toJSON(), ...overrides, cluster: event.cluster });
    let cause = 'the deadline passed';
    for (const pause of [0, ...PAUSES]) {
      if (pause > 0) await clock.sleep(pause, deadline).catch(() => undefined);
      if (deadline.aborted) break;
      const outcome = await attempt(body, deadline).catch(messageOf);
      cause = typeof outcome === 'string' ? outcome : `${url.host} answered ${outcome}`;
      if (typeof outcome === 'string') continue;
      if (outcome >= 200 && outcome < 300) return [];
      if (outcome < 500 && ![404, 408, 409, 429].includes(outcome)) break;
    }
    return [cause];
  }

  return async (events, deadline) => {
    setMaxListeners(0, deadline);
    return (await limit.map(events, (event) => deliver(event, deadline))).flat();
  };
}

const CORE_ATTRIBUTES = /^(specversion|id|source|type|subject|time|data|datacontenttype)$/;
const extensionName = z
  .string()
  .regex(/^[a-z\d]+$/i)
  .toLowerCase()
  .refine((name) => !CORE_ATTRIBUTES.test(name));
const ceOverrides = z.object({ extensions: z.record(extensionName, z.string()).nullish() });

function readOverrides(text: string | undefined): Readonly<Record<string, string>> {
  try {
    return ceOverrides.parse(JSON.parse(text || '{}')).extensions ?? {};
  } catch {
    throw new UsageError(
      'K_CE_OVERRIDES must be JSON such as {"extensions": {"team": "platform"}}',
    );
  }
}
