// One watch request. `keepWatching` strings them together.

import { z } from 'zod';
import { SECOND } from '../../util/time.js';
import { KubeError, MAX_RETRY_AFTER, Throttled } from '../errors.js';
import type { Stream } from './exchange.js';
import { parseJson } from './refusal.js';

const METADATA_ONLY =
  'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json';
/** Several times the largest object that etcd stores. */
export const MAX_EVENT_BYTES = 16 * 1024 * 1024;
const NEWLINE = 0x0a;

export interface WatchOptions {
  readonly namespace?: string;
  /** One object alone, in the way that RBAC's `resourceNames` can allow. */
  readonly name?: string;
  readonly labelSelector?: string;
  /** The version to go on from. Default: now, which takes the `list` verb as well. */
  readonly since?: string;
  /** When the server is to end the watch, in milliseconds. */
  readonly lasts: number;
  readonly onOpen: Stream['opened'];
  /** Follows `onOpen`, once. The error is `Stale` when the server no longer has the changes after `since`. */
  readonly onEnd: Stream['ended'];
  /** Where a later watch can go on from. */
  readonly onVersion: (version: string) => void;
  /** The version is undefined for an object that was deleted. */
  readonly onChange: (
    name: string,
    namespace: string | undefined,
    version: string | undefined,
  ) => void;
}

interface WatchRequest {
  readonly parameters: Record<string, string>;
  readonly accept: string;
  readonly stream: Stream;
}

const eventSchema = z.discriminatedUnion('type', [
  z.object({
    type: z.enum(['ADDED', 'MODIFIED', 'DELETED']),
    object: z.object({
      metadata: z.object({
        name: z.string(),
        namespace: z.string().optional(),
        resourceVersion: z.string(),
      }),
    }),
  }),
  z.object({
    type: z.literal('BOOKMARK'),
    object: z.object({ metadata: z.object({ resourceVersion: z.string() }) }),
  }),
  z.object({
    type: z.literal('ERROR'),
    object: z.object({
      code: z.number().optional(),
      details: z.object({ retryAfterSeconds: z.number().optional() }).nullish(),
    }),
  }),
]);

export function watchRequest(options: WatchOptions, since: string): WatchRequest {
  const { lasts, onOpen, onEnd, onVersion, onChange } = options;
  function take(line: Buffer): void {
    const event = eventSchema.safeParse(parseJson(line)).data;
    if (!event) throw new KubeError('BadResponse', "the server's reply is not a watch event");
    if (event.type === 'ERROR') {
      // Its message is left out: a gateway may have echoed our token into it.
      const { code, details } = event.object;
      const message = `the watch was ended with status ${code ?? 'unknown'}`;
      const pause = Math.min((details?.retryAfterSeconds ?? 0) * SECOND, MAX_RETRY_AFTER);
      if (code === 429) throw new Throttled(message, Math.max(pause, 0));
      throw new KubeError(code === 410 ? 'Stale' : 'ServerError', message);
    }
    if (event.type !== 'BOOKMARK') {
      const { name, namespace, resourceVersion } = event.object.metadata;
      onChange(name, namespace, event.type === 'DELETED' ? undefined : resourceVersion);
    }
    onVersion(event.object.metadata.resourceVersion);
  }

  onVersion(since);
  const parameters = {
    watch: 'true',
    allowWatchBookmarks: 'true',
    resourceVersion: since,
    timeoutSeconds: String(Math.ceil(lasts / SECOND)),
  };
  const stream = { lasts, opened: onOpen, received: lineSplitter(take), ended: onEnd };
  return { parameters, accept: METADATA_ONLY, stream };
}

function lineSplitter(take: (line: Buffer) => void): (chunk: Buffer) => void {
  const begun: Buffer[] = [];
  let size = 0;
  return (chunk) => {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      const line = Buffer.concat([...begun.splice(0), chunk.subarray(start, end)]);
      [start, size] = [end + 1, 0];
      if (line.length > 0) take(line);
    }
    if (start < chunk.length) begun.push(chunk.subarray(start));
    size += chunk.length - start;
    if (size > MAX_EVENT_BYTES)
      throw new KubeError('BadResponse', `a watch event is over ${MAX_EVENT_BYTES} bytes`);
  };
}
