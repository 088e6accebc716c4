// A call to a pod through the API server's proxy. The reply may be the pod's own, so neither its
// status nor its Date says anything about the API server, and the session never sees them.
import { z } from 'zod';
import { SECOND } from '../../util/time.js';
import { brief } from '../../util/words.js';
import { KubeError } from '../errors.js';
import { redact } from '../redact.js';
import { exchange, type Reply } from './exchange.js';
import { parseJson } from '../../util/values.js';

export type Arrival =
  | { readonly kind: 'arrived' }
  /** A call to a webhook would fail in the same way. */
  | { readonly kind: 'lost'; readonly cause: string }
  | { readonly kind: 'unknown'; readonly cause: string };

const ARRIVED: Arrival = { kind: 'arrived' };
const PROXY_ERROR = /error trying to reach service: '?([^\n]*)/i;
/** No connection, or nothing on it that speaks TLS. */
const NOT_REACHED =
  /\bdial|no agent available|handshake timeout|HTTP response to HTTPS|not look like a TLS/i;
/** It hung up after the handshake, on a request that it has no use for. A bare EOF may come before. */
const HUNG_UP = /stream error|server closed/;
/** The API server itself answers with these, as does a gateway in front of it. */
const OF_THE_WAY = [429, 502, 503, 504];
const LONGEST_BODY = 4096;

const statusSchema = z.object({
  kind: z.literal('Status'),
  message: z.string().default(''),
  details: z.object({ kind: z.string().optional() }).optional(),
});

/** Undefined: the API server refused the request, and called nothing. */
function arrivalIn({ status, body }: Reply): Arrival | undefined {
  const text = body.toString('utf8', 0, LONGEST_BODY);
  const said = statusSchema.safeParse(parseJson(text)).data;
  const failure = status >= 500 ? PROXY_ERROR.exec(said?.message ?? text)?.[1] : undefined;
  if (failure !== undefined) {
    const cause = brief(redact(failure));
    if (NOT_REACHED.test(failure)) return { kind: 'lost', cause };
    return HUNG_UP.test(failure) ? ARRIVED : { kind: 'unknown', cause };
  }
  // An aggregated API server answers a stranger with a Status of its own, about the path.
  const isPods = status === 401 || (status === 404 && !said?.details?.kind);
  const isRefusal = said && !isPods && !said.message.includes(' path "');
  return isRefusal || OF_THE_WAY.includes(status) ? undefined : ARRIVED;
}

/** `send` makes the request, with the given transport in place of the usual one. */
export async function callThroughProxy(
  timeout: number,
  send: (transport: typeof exchange) => Promise<unknown>,
): Promise<Arrival> {
  let arrival: Arrival | undefined;

  await send(async (route, request, traffic) => {
    const startedAt = performance.now();
    try {
      const reply = await exchange(route, request, { ...traffic, timeout });
      arrival = arrivalIn(reply);
      if (!arrival) return { ...reply, date: undefined };
    } catch (error) {
      // A visit that runs out of time ends its requests with a Timeout too.
      const isLate = performance.now() - startedAt > timeout - SECOND / 10;
      if (!(isLate && error instanceof KubeError && error.code === 'Timeout')) throw error;
      arrival = { kind: 'lost', cause: `no answer within ${timeout / SECOND}s` };
    }
    return { status: 200, body: Buffer.alloc(0) };
  });
  return arrival ?? { kind: 'unknown', cause: 'there was no reply' };
}
