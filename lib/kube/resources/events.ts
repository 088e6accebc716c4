import type { CoreV1Event } from '@kubernetes/client-node';
import { z } from 'zod';
import { FIELD_MANAGER, type KubeApi, type Location, type Model, type Resource } from '../api.js';

export const EVENTS: Resource<unknown> = {
  kind: 'Event',
  apiVersion: 'v1',
  plural: 'events',
  schema: z.unknown(),
};
const MAX_MESSAGE = 1024;

export interface Happening {
  readonly reason: string;
  readonly message: string;
  readonly at: number;
}

/** Events are a courtesy: the first failure ends the attempt and is not passed on. */
export async function leaveEvents(
  api: KubeApi,
  involvedObject: Location & { apiVersion: string; kind: string },
  happenings: readonly Happening[],
): Promise<void> {
  const namespace = involvedObject.namespace ?? 'default';
  try {
    for (const { reason, message, at } of happenings) {
      const event = {
        metadata: { generateName: 'certrotor-', namespace },
        involvedObject,
        type: 'Normal',
        reason,
        message: message.slice(0, MAX_MESSAGE),
        source: { component: FIELD_MANAGER },
        firstTimestamp: new Date(at),
        lastTimestamp: new Date(at),
        count: 1,
      } satisfies Model<CoreV1Event>;
      await api.create(EVENTS, { namespace }, event, { retry: false });
    }
  } catch {
    // The writes that they tell of are in the results too.
  }
}
