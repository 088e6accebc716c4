import { CloudEvent } from 'cloudevents';
import { z } from 'zod';
import { fromStructured, parsed, parseJson, type Received } from './decode.js';
import { HttpError, quoted } from './message.js';

export const REQUEST_TYPE = 'certrotor.reconcile';
export const SOURCE = 'certrotor';

export interface ReconcileRequest {
  /** Omitted: the only cluster that the sender can mean. */
  readonly cluster?: string;
  /** Omitted: every certificate of the cluster. */
  readonly certificate?: string;
}

const name = z.string('must be text').min(1, 'is empty').nullish();
// Strict, since a misspelt key would silently widen the request to the whole cluster.
const requestData = z
  .strictObject({ certificate: name }, 'must be a JSON object whose only key is certificate')
  .nullish();

/** `JSON.stringify` gives its structured form. */
export function makeRequestEvent(cluster: string, certificate?: string): CloudEvent<unknown> {
  return new CloudEvent<unknown>({
    type: REQUEST_TYPE,
    source: SOURCE,
    cluster,
    ...(certificate !== undefined && {
      datacontenttype: 'application/json',
      data: { certificate },
    }),
  });
}

/** Reads the structured form. Throws an `HttpError` that gives the cause. */
export function parseRequestEvent(json: string): ReconcileRequest {
  const event = fromStructured(parseJson(Buffer.from(json), 'the message'));
  if (event.type !== REQUEST_TYPE)
    throw new HttpError(400, `the event's type is ${quoted(event.type)}, not ${REQUEST_TYPE}`);
  return requestOf(event);
}

export function requestOf(event: Received): ReconcileRequest {
  const data = parsed(requestData, event.data(), "the event's data");
  return { cluster: clusterOf(event), certificate: data?.certificate ?? undefined };
}

export function clusterOf({ attributes }: Received): string | undefined {
  return parsed(name, attributes.cluster, 'the cluster extension') ?? undefined;
}
