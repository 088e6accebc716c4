import { z } from 'zod';
import type { ObjectRef } from '../../job/job.js';
import { parsed, type Received } from './decode.js';
import { clusterOf, type ReconcileRequest, REQUEST_TYPE, requestOf } from './request-event.js';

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

export function hintOf(event: Received): Hint {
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
