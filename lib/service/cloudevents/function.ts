import { z } from 'zod';
import type { Cluster } from '../../clusters/cluster.js';
import type { ObjectRef } from '../../job/job.js';
import type { Result } from '../../job/result.js';
import type { Environment } from '../../kube/auth/credentials.js';
import { redact } from '../../kube/redact.js';
import { certificateNamed } from '../../sweep/job-config.js';
import { describeFailure } from '../../util/errors.js';
import { SECOND } from '../../util/time.js';
import type { Service } from '../service.js';
import { createDispatcher, type Dispatcher, isRetryable } from '../triggers/dispatcher.js';
import { createAuth, type Scope } from './auth.js';
import { decode, inBatch, parsed, type Received } from './decode.js';
import {
  type EventRequest,
  HANDLED,
  HttpError,
  type HttpReply,
  quoted,
  replyTo,
  type RequestHead,
} from './message.js';
import { createPing, type StartSweep } from './ping.js';
import { clusterOf, type ReconcileRequest, REQUEST_TYPE, requestOf } from './request-event.js';

export type { EventRequest, HttpReply, RequestHead, StartSweep };

export const MAX_BODY_BYTES = 1024 * 1024;
/** For a server that stops reading a body at the limit. */
export const TOO_LARGE = replyTo(
  new HttpError(
    413,
    `the body is over ${MAX_BODY_BYTES} bytes; put an ApiServerSource in Reference mode`,
  ),
);

const UNEXPLAINED = "the event could not be handled; certrotor's log has the cause";

export interface EventFunction {
  /** False when the configuration neither sets up authentication nor switches it off. */
  readonly authenticates: boolean;
  readonly dispatcher: Dispatcher;
  /**
   * The reply that refuses this sender, or undefined if it may go on. `handle` checks by itself.
   * A page that shows the fleet asks `toRead`.
   */
  authorize(request: RequestHead, options?: { toRead?: boolean }): Promise<HttpReply | undefined>;
  /**
   * Replies when the work is done, and never rejects. The signal stops a sweep. For other events it
   * ends the wait with a 503 and the reconcile goes on, since other senders may share it.
   */
  handle(request: EventRequest, options?: { signal?: AbortSignal }): Promise<HttpReply>;
}

/** Rejects with a `UsageError` if a secret or the sink that the configuration needs is missing. */
export async function createEventFunction(
  service: Service,
  { env, sweep }: { readonly env: Environment; readonly sweep: StartSweep },
): Promise<EventFunction> {
  const { config, clock, log } = service;
  const auth = await createAuth(service, env);
  const ping = createPing(service, env, sweep);
  const dispatcher = createDispatcher(service);

  async function act(hint: Hint, scope: Scope, signal?: AbortSignal): Promise<readonly Result[]> {
    if (hint.kind === 'irrelevant') return [];
    if (hint.kind === 'ping') return ping(signal);
    // A Service hands an event to any shard, and two processes may reconcile one cluster.
    const cluster = findCluster(await service.clustersOfEveryShard(), scope, hint.cluster);
    if (hint.kind === 'changed') return until(signal, dispatcher.changed(cluster, hint.object));
    const { certificate } = hint;
    if (certificate !== undefined && !certificateNamed(config, certificate))
      throw new HttpError(
        422,
        `there is no certificate ${quoted(certificate)} in the configuration`,
      );
    return until(signal, dispatcher.request(cluster, certificate));
  }

  /** Our own failures may name other clusters or files, so only the log gets their cause. */
  function refusalOf(error: unknown): HttpError {
    if (error instanceof HttpError) return error;
    log.error(`an event could not be handled: ${redact(describeFailure(error))}`);
    return new HttpError(503, UNEXPLAINED);
  }

  function refuse(error: unknown, { hintsOnly = false } = {}): HttpReply {
    const refusal = refusalOf(error);
    log.warn({ status: refusal.status }, `a request was refused: ${refusal.message}`);
    const { status, retryAfterSeconds } = refusal;
    // These two tell of the fleet. The others tell of the request.
    if (!hintsOnly || (status !== 503 && status !== 424)) return replyTo(refusal);
    return replyTo(new HttpError(status, UNEXPLAINED, retryAfterSeconds));
  }

  async function handle(request: EventRequest, signal?: AbortSignal): Promise<HttpReply> {
    const { scope, hintsOnly } = await auth.senderOf(request);
    if (request.body.length > MAX_BODY_BYTES) return TOO_LARGE;
    // Every event of a batch is read and permitted before any is acted on.
    const hints = decode(request).map((event, index, { length }) => {
      const read = (): Hint => permit(hintOf(event), scope);
      return length > 1 ? inBatch(index, read) : read();
    });
    const refusals = await Promise.all(
      hints.map((hint) =>
        act(hint, scope, signal).then((results) => unfinished(results, clock.now()), refusalOf),
      ),
    );
    const refusal = refusals.find((each) => each?.status === 503) ?? refusals.find(Boolean);
    return refusal ? refuse(refusal, { hintsOnly }) : HANDLED;
  }

  return {
    authenticates: auth.configured,
    dispatcher,
    async authorize(request, { toRead = false } = {}) {
      try {
        await (toRead ? auth.admitReader(request) : auth.senderOf(request));
        return undefined;
      } catch (error) {
        return refuse(error);
      }
    },
    handle: (request, { signal } = {}) => handle(request, signal).catch(refuse),
  };
}

/** It does not see the fleet, so its answer cannot tell a sender which other clusters exist. */
function permit(hint: Hint, scope: Scope): Hint {
  if (scope === 'all' || hint.kind === 'irrelevant') return hint;
  if (hint.kind === 'ping') throw new HttpError(403, 'a sweep needs a fleet-wide credential');
  if (hint.cluster === undefined || scope.includes(hint.cluster)) return hint;
  throw new HttpError(
    403,
    `this credential does not speak for the cluster ${quoted(hint.cluster)}`,
  );
}

function findCluster(fleet: readonly Cluster[], scope: Scope, named?: string): Cluster {
  const visible = scope === 'all' ? fleet : fleet.filter(({ name }) => scope.includes(name));
  const found = visible.filter(({ name }) => named === undefined || name === named);
  if (found.length === 1 && found[0]) return found[0];
  const meant = named ?? (scope !== 'all' && scope.length === 1 ? scope[0] : undefined);
  throw new HttpError(
    422,
    meant === undefined
      ? 'the event names no cluster; set its cluster extension (ceOverrides.extensions.cluster)'
      : `there is no cluster ${quoted(meant)} in the fleet`,
  );
}

function unfinished(results: readonly Result[], now: number): HttpError | undefined {
  const [first, ...others] = results.filter(isRetryable);
  if (!first) return undefined;
  const { cluster, name, state, reason, resumeAt } = first;
  const more = others.length > 0 ? `, and ${others.length} more` : '';
  return new HttpError(
    503,
    `${name} in ${quoted(cluster)} is ${state} (${reason})${more}`,
    resumeAt === undefined ? undefined : Math.max(Math.ceil((resumeAt - now) / SECOND), 1),
  );
}

function until<T>(signal: AbortSignal | undefined, work: Promise<T>): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const giveUp = (): void => reject(new HttpError(503, 'the reconcile was not finished in time'));
    if (signal.aborted) giveUp();
    signal.addEventListener('abort', giveUp);
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', giveUp));
  });
}

/** All that is taken from an event: where to look. */
export type Hint =
  | { readonly kind: 'changed'; readonly cluster?: string; readonly object: ObjectRef }
  | ({ readonly kind: 'request' } & ReconcileRequest)
  | { readonly kind: 'ping' }
  | { readonly kind: 'irrelevant' };

const API_SERVER_TYPE = /^dev\.knative\.apiserver\.(ref|resource)\.(add|update|delete)$/;
const PING_TYPE = 'dev.knative.sources.ping';

const text = z.string('is missing').min(1, 'is empty');
const objectRef = z.object({
  apiVersion: text,
  kind: text,
  namespace: z.string('must be text').optional(),
  name: text.max(253, 'is longer than any Kubernetes name'),
});
const payload = z.looseObject({ metadata: z.looseObject({}).optional() }).catch({});

function hintOf(event: Received): Hint {
  if (event.type === PING_TYPE) return { kind: 'ping' };
  if (event.type === REQUEST_TYPE) return { kind: 'request', ...requestOf(event) };
  if (!API_SERVER_TYPE.test(event.type)) return { kind: 'irrelevant' };
  return { kind: 'changed', cluster: clusterOf(event), object: objectOf(event) };
}

/** From the extensions. Older sources set fewer of them, and then the data has to say. */
function objectOf(event: Received): ObjectRef {
  const { apiversion: apiVersion, kind, namespace, name } = event.attributes;
  const extensions = objectRef.safeParse({ apiVersion, kind, namespace, name });
  if (extensions.success && namespace !== undefined) return extensions.data;
  const data = payload.parse(event.data());
  const object = { apiVersion, kind, namespace, name, ...data, ...data.metadata };
  return parsed(objectRef, object, 'the object that the event is about');
}
