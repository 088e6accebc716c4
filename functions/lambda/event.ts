import type { APIGatewayProxyEventV2, APIGatewayProxyStructuredResultV2 } from 'aws-lambda';
import { createEventFunction } from '../../lib/service/cloudevents/function.js';
import { HttpError, replyTo } from '../../lib/service/cloudevents/message.js';
import { SECOND } from '../../lib/util/time.js';
import { type Invocation, startRuntime } from './runtime.js';

/** Time to reply, since a sender learns nothing from a function that is killed. */
const RESERVE = 2 * SECOND;
const CLOSED = new HttpError(403, 'no sender is allowed; set events.auth in the configuration');

const { service, sweep } = await startRuntime();
const events = await createEventFunction(service, {
  env: process.env,
  sweep: (signal) => sweep({ signal }),
});

export async function handler(
  event: APIGatewayProxyEventV2,
  invocation: Invocation,
): Promise<APIGatewayProxyStructuredResultV2> {
  const request = {
    url: `${event.rawPath}?${event.rawQueryString}`,
    headers: event.headers,
    body: Buffer.from(event.body ?? '', event.isBase64Encoded ? 'base64' : 'utf8'),
  };
  const signal = AbortSignal.timeout(Math.max(invocation.getRemainingTimeInMillis() - RESERVE, 0));
  const { status, headers, body } = events.authenticates
    ? await events.handle(request, { signal })
    : replyTo(CLOSED);
  return { statusCode: status, headers, body };
}
