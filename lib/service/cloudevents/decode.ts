// The SDK's own reader makes up a missing id, refuses most spellings of a charset and quotes the
// body in its errors, which may be a Secret. So the modes are unwrapped here and the SDK validates.

import { CloudEvent, ValidationError } from 'cloudevents';
import { isUtf8 } from 'node:buffer';
import { z } from 'zod';
import { decodeText } from '../../util/text.js';
import { type EventRequest, headersOf, HttpError } from './message.js';

export interface Received {
  readonly type: string;
  /** Extensions included. */
  readonly attributes: Readonly<Record<string, unknown>>;
  /** Parsed when asked for, since other people's events need not hold JSON. */
  data(): unknown;
}

const required = z
  .string({ error: ({ input }) => (input === undefined ? 'is missing' : 'must be text') })
  .min(1, 'is empty');
const envelope = z.looseObject(
  {
    specversion: required.refine((version) => version === '1.0', 'must be 1.0'),
    id: required,
    source: required,
    type: required,
    time: required.nullish(),
    data_base64: z.string('must be text').nullish(),
  },
  'must be a JSON object',
);

/** The events of a request in binary, structured or batch mode. Throws an `HttpError`. */
export function decode(request: EventRequest): Received[] {
  const headers = headersOf(request);
  if ((headers.get('content-encoding') ?? 'identity').toLowerCase() !== 'identity')
    throw new HttpError(415, 'the body is compressed; send it without a Content-Encoding');

  const mediaType = headers.get('content-type')?.split(';')[0]?.trim().toLowerCase() ?? '';
  if (mediaType === 'application/cloudevents+json')
    return [fromStructured(parseJson(request.body, 'the body'))];
  if (mediaType === 'application/cloudevents-batch+json') {
    const batch = parseJson(request.body, 'the body');
    if (!Array.isArray(batch)) throw new HttpError(400, 'a batch must be a JSON array');
    return batch.map((each, index) => inBatch(index, () => fromStructured(each)));
  }

  const attributes = [...headers]
    .filter(([name]) => name.startsWith('ce-'))
    .map(([name, value]) => [name.slice('ce-'.length), headerText(value)] as const);
  if (attributes.length === 0 || mediaType.startsWith('application/cloudevents')) {
    throw new HttpError(
      415,
      'this is not a CloudEvent in JSON; send ce- headers, application/cloudevents+json or application/cloudevents-batch+json',
    );
  }
  const event = fromStructured(Object.fromEntries(attributes));
  return [{ ...event, data: () => parseData(request.body) }];
}

export function fromStructured(value: unknown): Received {
  const attributes = parsed(envelope, value, 'the event');
  const { specversion, id, source, type, time, data, data_base64: encoded } = attributes;
  try {
    new CloudEvent({ specversion, id, source, type, time: time ?? undefined }).validate();
  } catch (error) {
    if (!(error instanceof ValidationError)) throw error;
    const faults = (error.errors ?? []).map((fault) =>
      typeof fault === 'string' ? fault : `${fault.instancePath.slice(1)} ${fault.message ?? ''}`,
    );
    throw new HttpError(400, `the event: ${faults[0] ?? 'is not valid'}`);
  }
  return {
    type,
    attributes,
    data: () => (encoded ? parseData(Buffer.from(encoded, 'base64')) : data),
  };
}

/** Says which event of a batch a refusal is about. */
export function inBatch<T>(index: number, attempt: () => T): T {
  try {
    return attempt();
  } catch (error) {
    if (!(error instanceof HttpError)) throw error;
    throw new HttpError(error.status, `batch[${index}]: ${error.message}`);
  }
}

export function parsed<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  const outcome = schema.safeParse(value);
  if (outcome.success) return outcome.data;
  const faults = outcome.error.issues.map(({ path, message }) => [...path, message].join(' '));
  throw new HttpError(400, `${what}: ${faults.join('; ')}`);
}

export function parseJson(bytes: Buffer, what: string): unknown {
  try {
    return JSON.parse(decodeText(bytes));
  } catch {
    throw new HttpError(400, `${what} is not valid JSON`);
  }
}

function parseData(bytes: Buffer): unknown {
  return bytes.length === 0 ? undefined : parseJson(bytes, "the event's data");
}

/**
 * The specification has quotes removed, and then percent-encoding. Go's SDK sends raw UTF-8, which
 * Node reads as Latin-1.
 */
function headerText(header: string): string {
  const value = /^"((?:[^"\\]|\\.)*)"$/.exec(header)?.[1]?.replace(/\\(.)/g, '$1') ?? header;
  const bytes = Buffer.from(value, 'latin1');
  const text = bytes.toString('latin1') === value && isUtf8(bytes) ? bytes.toString() : value;
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
