import { type EventFunction, MAX_BODY_BYTES, TOO_LARGE } from '../../lib/events/function.js';
import type { Figures } from '../../lib/metrics/figures.js';
import { registryOf } from '../../lib/metrics/prometheus.js';
import { type Handler, plain, readBody, type Routes } from './http.js';

const DRAINING = plain(503, 'certrotor is shutting down', { connection: 'close' });

export interface RouteOptions {
  readonly events: EventFunction;
  /** Of the last sweep. */
  readonly figures: () => Figures | undefined;
  readonly draining: AbortSignal;
}

export function routesOf({ events, figures, draining }: RouteOptions): Routes {
  const event: Handler = async (request) => {
    if (draining.aborted) return DRAINING;
    const head = { url: request.url ?? '/', headers: request.headers };
    // Before the body, so that a stranger can make us hold none.
    const refusal = await events.authorize(head);
    if (refusal) return refusal;
    const body = await readBody(request, MAX_BODY_BYTES);
    return body ? events.handle({ ...head, body }) : TOO_LARGE;
  };

  const metrics: Handler = async () => {
    const registry = registryOf(figures());
    const headers = { 'content-type': registry.contentType };
    return { status: 200, headers, body: await registry.metrics() };
  };

  return new Map([
    ['/', { POST: event }],
    ['/healthz', { GET: () => plain(200, 'ok') }],
    ['/readyz', { GET: () => (draining.aborted ? DRAINING : plain(200, 'ok')) }],
    ['/metrics', { GET: metrics }],
  ]);
}
