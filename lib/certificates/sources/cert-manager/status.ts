// The status that Helm, Flux and Argo CD wait on. One that says the same is not written again.

import { isDeepStrictEqual } from 'node:util';
import type { ResultReason } from '../../../job/reasons.js';
import type { Action, Status } from '../../../job/result.js';
import type { Run } from '../../../job/run.js';
import type { Resource } from '../../../kube/api.js';
import { requestFailure } from '../../../kube/errors.js';
import type { Certificate } from '../../../pki/certificate.js';
import { timestamp } from '../../../util/time.js';
import { timeIn } from '../../run.js';
import { type ApiObject, type ApiStatus, type Condition, idOfObject } from './objects.js';

const MAX_MESSAGE = 1024;

export interface Said {
  readonly reason: string;
  readonly message: string;
}

export interface Standing {
  readonly ready: Said & { readonly is: boolean };
  /** Given while a rotation is under way, or what it waits for may come by itself. */
  readonly issuing?: Said | undefined;
  /** Omitted: the dates stay as they are. */
  readonly issued?: { readonly leaf: Certificate; readonly renewAt: number } | undefined;
}

const PASSING: readonly ResultReason[] = [
  'IssuerUnavailable',
  'AwaitingSignature',
  'NotYetValid',
  'CABundleMismatch',
  'DiscoveryIncomplete',
  'NotSettled',
  'Conflict',
];

/** Argo CD fails a sync on a Certificate that is neither ready nor issuing. */
export function issuingFor({ state, reason, message }: Status, isReady: boolean): Said | undefined {
  const isOnItsWay = state === 'Rotating' || (!isReady && PASSING.includes(reason));
  return isOnItsWay ? { reason, message } : undefined;
}

export function statusFor(
  { metadata: { generation }, status }: ApiObject,
  { ready, issuing, issued }: Standing,
  now: number,
): ApiStatus {
  function condition(type: string, is: boolean, { reason, message }: Said): Condition {
    const value = is ? 'True' : 'False';
    const last = status.conditions?.find((each) => each.type === type && each.status === value);
    return {
      type,
      status: value,
      reason,
      message: message.slice(0, MAX_MESSAGE),
      observedGeneration: generation,
      lastTransitionTime: last?.lastTransitionTime ?? timestamp(now),
    };
  }
  // cert-manager's own CRDs would drop the fields that only ours have, which every run would then write.
  const hasOwnFields = status.observedGeneration !== undefined;
  const identity = issued && {
    notBefore: timestamp(issued.leaf.notBefore),
    notAfter: timestamp(issued.leaf.notAfter),
    ...(hasOwnFields && { fingerprint: issued.leaf.fingerprint }),
  };
  const isNew = !isDeepStrictEqual({ ...status, ...identity }, status);
  return {
    ...status,
    ...identity,
    ...(issued && { renewalTime: timestamp(issued.renewAt) }),
    ...(isNew && { revision: (status.revision ?? 0) + 1 }),
    ...(hasOwnFields && { observedGeneration: generation }),
    conditions: [
      condition('Ready', ready.is, ready),
      ...(issuing ? [condition('Issuing', true, issuing)] : []),
    ],
  };
}

/** An object that has changed or gone meanwhile is left to the run that its change starts. */
export async function writeStatus(
  run: Run,
  resource: Resource<ApiObject>,
  object: ApiObject,
  standing: Standing,
): Promise<Action[]> {
  const value = statusFor(object, standing, timeIn(run).now);
  if (run.mode === 'status' || isDeepStrictEqual(value, object.status)) return [];
  const { namespace, name, resourceVersion } = object.metadata;
  const at = { namespace, name, resourceVersion, subresource: 'status' };
  try {
    await run.api.patch(resource, at, [{ op: 'add', path: '/status', value }]);
  } catch (error) {
    if (['Stale', 'NotFound'].includes(requestFailure(error).code)) return [];
    throw error;
  }
  const { is, reason } = standing.ready;
  const message = `note that it is ${is ? 'ready' : `not ready (${reason})`}`;
  return [
    {
      verb: 'update',
      object: `${resource.kind}/${idOfObject(object)}`,
      reason: 'StatusUpdated',
      message,
    },
  ];
}
