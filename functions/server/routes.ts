import type { IncomingMessage } from 'node:http';
import { formatShard } from '../../lib/clusters/selection.js';
import { CONTENT_SECURITY_POLICY, formatHtml } from '../../lib/report/page/page.js';
import { formatJson } from '../../lib/report/json.js';
import { hasOnlyUserName } from '../../lib/service/cloudevents/auth.js';
import {
  type EventFunction,
  type EventRequest,
  type HttpReply,
  MAX_BODY_BYTES,
  TOO_LARGE,
} from '../../lib/service/cloudevents/function.js';
import type { Monitor } from '../../lib/service/observers/monitor.js';
import { unlistedWebhooks } from '../../lib/sweep/coverage.js';
import type { Generation } from './generation.js';
import { type Handler, type Methods, plain, readBody, type Routes } from './http.js';

const DRAINING = plain(503, 'certrotor is shutting down', { connection: 'close' });

export interface RouteOptions {
  /** That of the configuration in force. */
  readonly current: () => Generation;
  readonly monitor: Monitor;
  readonly draining: AbortSignal;
}

export function routesOf({ current, monitor, draining }: RouteOptions): Routes {
  /** An event that a reload has cut short is handled again, under the new configuration. */
  async function handle(request: EventRequest): Promise<HttpReply> {
    const generation = current();
    const reply = await generation.events.handle(request, { signal: generation.cancelled });
    const isUnfinished = reply.status === 503 || reply.status === 424;
    return isUnfinished && generation !== current() ? handle(request) : reply;
  }

  const event: Handler = async (request) => {
    if (draining.aborted) return DRAINING;
    const head = { url: request.url ?? '/', headers: request.headers };
    // Before the body, so that a stranger can make us hold none.
    const refusal = await current().events.authorize(head);
    if (refusal) return refusal;
    const body = await readBody(request, MAX_BODY_BYTES);
    return body ? handle({ ...head, body }) : TOO_LARGE;
  };

  return new Map<string, Methods>([
    ['/', { POST: event, GET: () => plain(302, 'see /status', { location: 'status' }) }],
    ['/healthz', { GET: () => plain(200, 'ok') }],
    ['/readyz', { GET: () => (draining.aborted ? DRAINING : plain(200, 'ok')) }],
    ['/metrics', { GET: (request) => metrics(request, current(), monitor) }],
    ['/status', { GET: (request) => status(request, current()) }],
  ]);
}

/** The reply names clusters. */
const PRIVATE = {
  'cache-control': 'no-store',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
};
const AS_JSON = { ...PRIVATE, 'content-type': 'application/json' };
const AS_PAGE = {
  ...PRIVATE,
  'content-type': 'text/html; charset=utf-8',
  'content-security-policy': `${CONTENT_SECURITY_POLICY}; frame-ancestors 'none'`,
};

const BEARER = 'Bearer realm="certrotor"';
/** Basic comes first, since it is what makes a browser ask for the token. */
const CHALLENGES = `Basic realm="certrotor", ${BEARER}`;
const USER_NAME_HINT =
  'The token is the password, and the user name may be empty. Reload the page to try again.';

async function status(
  request: IncomingMessage,
  { service: { clock, shard, config }, events, cache }: Generation,
): Promise<HttpReply> {
  const refusal = await refuse(events, request);
  if (refusal) return refusal;
  const asJson = shard ? { ...AS_JSON, 'certrotor-shard': formatShard(shard) } : AS_JSON;
  const results = cache.results();
  return /^\s*application\/json\b/i.test(request.headers.accept ?? '')
    ? { status: 200, headers: asJson, body: formatJson(results) }
    : {
        status: 200,
        headers: AS_PAGE,
        body: formatHtml(results, {
          now: clock.now(),
          shard,
          gaps: unlistedWebhooks(config),
          ...cache.coverage(),
        }),
      };
}

/** A scraper that offers no credential gets the totals, which name nothing. */
async function metrics(
  request: IncomingMessage,
  { service, events }: Generation,
  monitor: Monitor,
): Promise<HttpReply> {
  const open = !events.authenticates || service.config.events?.auth.insecureAllowAnonymous === true;
  const named =
    open || request.headers.authorization !== undefined || /[?&]token=/.test(request.url ?? '');
  const refusal = named ? await refuse(events, request) : undefined;
  if (refusal) return refusal;
  const registry = monitor.registry({ named });
  const headers = { ...PRIVATE, 'content-type': registry.contentType };
  return { status: 200, headers, body: await registry.metrics() };
}

async function refuse(
  events: EventFunction,
  { url = '/', headers }: IncomingMessage,
): Promise<HttpReply | undefined> {
  const refusal = await events.authorize({ url, headers }, { toRead: true });
  if (refusal?.status !== 401) return refusal;
  // A browser shows the body only if it is not asked to try again.
  if (hasOnlyUserName({ url, headers }))
    return plain(401, USER_NAME_HINT, { 'www-authenticate': BEARER });
  return { ...refusal, headers: { ...refusal.headers, 'www-authenticate': CHALLENGES } };
}
