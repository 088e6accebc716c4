import { MAX_BODY_BYTES, TOO_LARGE } from '../../lib/service/cloudevents/function.js';
import { type Handler, plain, readBody, type Routes } from './http.js';
import { metricsRoute, statusRoute, type Views } from './views.js';

const DRAINING = plain(503, 'certrotor is shutting down', { connection: 'close' });

export interface RouteOptions extends Views {
  readonly draining: AbortSignal;
}

export function routesOf({ draining, ...views }: RouteOptions): Routes {
  const { events } = views;
  const event: Handler = async (request) => {
    if (draining.aborted) return DRAINING;
    const head = { url: request.url ?? '/', headers: request.headers };
    // Before the body, so that a stranger can make us hold none.
    const refusal = await events.authorize(head);
    if (refusal) return refusal;
    const body = await readBody(request, MAX_BODY_BYTES);
    return body ? events.handle({ ...head, body }) : TOO_LARGE;
  };

  return new Map([
    ['/', { POST: event }],
    ['/healthz', { GET: () => plain(200, 'ok') }],
    ['/readyz', { GET: () => (draining.aborted ? DRAINING : plain(200, 'ok')) }],
    ['/metrics', { GET: metricsRoute(views) }],
    ['/status', { GET: statusRoute(views) }],
  ]);
}
