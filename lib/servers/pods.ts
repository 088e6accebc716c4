// A pod: which Secrets it takes in, and whether it is still starting.
import { z } from 'zod';
import type { Resource } from '../kube/api.js';
import { MINUTE, SECOND } from '../util/time.js';
import { conditions } from './kinds.js';

const labels = z.record(z.string(), z.string()).default({});
const items = z.array(z.object({ key: z.string(), path: z.string() })).default([]);
const optional = z.boolean().default(false);
const secretRef = z.object({ name: z.string().default(''), optional });

const volume = z.object({
  name: z.string(),
  secret: z.object({ secretName: z.string(), items, optional }).optional(),
  projected: z
    .object({
      sources: z.array(z.object({ secret: secretRef.extend({ items }).optional() })).nullish(),
    })
    .optional(),
});

const container = z.object({
  volumeMounts: z
    .array(
      z.object({
        name: z.string(),
        mountPath: z.string(),
        subPath: z.string().optional(),
        subPathExpr: z.string().optional(),
      }),
    )
    .default([]),
  env: z
    .array(
      z.object({
        valueFrom: z
          .object({ secretKeyRef: secretRef.extend({ key: z.string().default('') }).optional() })
          .optional(),
      }),
    )
    .default([]),
  envFrom: z.array(z.object({ secretRef: secretRef.optional() })).default([]),
  ports: z
    .array(
      z.object({
        name: z.string().optional(),
        containerPort: z.number(),
        protocol: z.string().default('TCP'),
      }),
    )
    .default([]),
  readinessProbe: z.object({}).optional(),
});

export const podSpec = z.object({
  restartPolicy: z.string().default('Always'),
  volumes: z.array(volume).default([]),
  containers: z.array(container),
  initContainers: z.array(container).default([]),
});

/** On the pod template of a workload that certrotor has restarted, and so on its pods. */
export const RESTARTED_AT = 'certrotor/restartedAt';

const pod = z.object({
  metadata: z.object({
    name: z.string(),
    uid: z.string().default(''),
    labels,
    annotations: z.object({ [RESTARTED_AT]: z.string().optional() }).optional(),
    creationTimestamp: z.string().nullish(),
    deletionTimestamp: z.string().optional(),
    ownerReferences: z
      .array(z.object({ kind: z.string(), name: z.string(), uid: z.string().optional() }))
      .default([]),
  }),
  spec: podSpec,
  status: z
    .object({
      phase: z.string().optional(),
      podIP: z.string().optional(),
      startTime: z.string().optional(),
      conditions,
      containerStatuses: z
        .array(
          z.object({
            state: z
              .object({ running: z.object({ startedAt: z.string().nullish() }).optional() })
              .optional(),
            restartCount: z.number().default(0),
          }),
        )
        .default([]),
    })
    .prefault({}),
});

export type PodSpec = z.infer<typeof podSpec>;
export type Pod = z.infer<typeof pod>;

export const PODS: Resource<Pod> = { apiVersion: 'v1', kind: 'Pod', plural: 'pods', schema: pod };

export interface Mount {
  readonly secret: string;
  readonly mountPath: string;
  /** Empty: every key, under its own name. */
  readonly items: z.infer<typeof items>;
  /** The pod starts without it, so it has some other way to get a certificate. */
  readonly optional: boolean;
  /** The kubelet never updates a subPath mount. */
  readonly frozen: boolean;
  readonly subPath?: string | undefined;
}

export function mountsOf({ volumes, containers, initContainers }: PodSpec): Mount[] {
  const uses = [...containers, ...initContainers].flatMap(({ volumeMounts }) => volumeMounts);
  return volumes.flatMap(({ name, secret, projected }) => {
    const sources = secret
      ? [{ ...secret, name: secret.secretName }]
      : (projected?.sources ?? []).flatMap((source) => source.secret ?? []);
    return uses
      .filter((use) => use.name === name)
      .flatMap(({ mountPath, subPath, subPathExpr }) =>
        sources.map((source) => ({
          secret: source.name,
          mountPath,
          items: source.items,
          optional: source.optional,
          frozen: Boolean(subPath) || Boolean(subPathExpr),
          subPath,
        })),
      );
  });
}

/** The Secrets in its variables, which are as good as mounts that are never updated. */
export function environmentOf({ containers, initContainers }: PodSpec): Mount[] {
  return [...containers, ...initContainers]
    .flatMap(({ env, envFrom }) => [
      ...env
        .flatMap(({ valueFrom }) => valueFrom?.secretKeyRef ?? [])
        .map(({ key, ...ref }) => ({ ...ref, items: [{ key, path: key }] })),
      ...envFrom.flatMap(({ secretRef }) => (secretRef ? { ...secretRef, items: [] } : [])),
    ])
    .map(({ name, ...rest }) => ({ ...rest, secret: name, mountPath: '', frozen: true }));
}

function hasEntry({ items, subPath }: Mount, entry: string): boolean {
  const paths =
    items.length === 0 ? [entry] : items.flatMap(({ key, path }) => (key === entry ? path : []));
  return paths.some(
    (path) => !subPath || subPath.startsWith('.') || `${path}/`.startsWith(`${subPath}/`),
  );
}

/**
 * The Secrets that it has as files or in its environment. With `entry`, those of which it has that.
 * `updatedOnly` leaves those that the kubelet keeps up to date.
 */
export function secretsOf(spec: PodSpec, entry?: string, updatedOnly = false): string[] {
  return [...mountsOf(spec), ...environmentOf(spec)]
    .filter(
      (each) => (entry === undefined || hasEntry(each, entry)) && !(updatedOnly && each.frozen),
    )
    .map(({ secret }) => secret);
}

export function isReady({ metadata, status }: Pod): boolean {
  const isTrue = status.conditions.some(
    ({ type, status }) => type === 'Ready' && status === 'True',
  );
  return isTrue && metadata.deletionTimestamp === undefined;
}

/** NaN if there is none, so that every comparison with it is false. */
const timeOf = (text: string | null | undefined): number => Date.parse(text ?? '');

/** When the last of its running containers started. */
export function restartedAt({ status }: Pod): number {
  const times = status.containerStatuses.map(({ state }) => timeOf(state?.running?.startedAt));
  return times.length > 0 ? Math.max(...times) : NaN;
}

/** Its volumes were filled when it started. A container that restarts may still find them old. */
export function startedAfter({ metadata, status }: Pod, time: number): boolean {
  // A start is given to the second, and a restart may follow a write by less.
  const isRestarted = timeOf(metadata.annotations?.[RESTARTED_AT]) >= time;
  return timeOf(status.startTime) > time - (isRestarted ? LAG : 0);
}

/** It has been deleted, and may take calls for a moment yet. */
export function isLeaving({ metadata, status }: Pod, now: number): boolean {
  return status.phase === 'Running' && now < timeOf(metadata.deletionTimestamp);
}

/** As long as Helm waits. */
export const STARTUP = 5 * MINUTE;
/** For a server to listen, where no probe keeps calls away until it does. */
const UNPROBED_STARTUP = 30 * SECOND;
/** For one controller to act on what another has done. */
const LAG = 5 * SECOND;

/** Whether a pod that takes no calls is on its way to, as against one that has failed. */
export function isStarting(pod: Pod, now: number): boolean {
  const { metadata, spec, status } = pod;
  if (metadata.deletionTimestamp !== undefined) return false;
  const changedAt = timeOf(
    status.conditions.find(({ type }) => type === 'Ready')?.lastTransitionTime,
  );
  if (isReady(pod)) {
    const isProbed = spec.containers.some(({ readinessProbe }) => readinessProbe);
    return !isProbed && now - restartedAt(pod) < UNPROBED_STARTUP;
  }
  if (status.phase === 'Pending') return now - timeOf(metadata.creationTimestamp) < STARTUP;
  // Each turn of a crash loop is a fresh start, so that is timed from when the pod became unready.
  const hasRestarted = status.containerStatuses.some(({ restartCount }) => restartCount > 0);
  if (hasRestarted && now - changedAt >= STARTUP) return false;
  const isUnreadySince = (start: number): boolean =>
    now - start < STARTUP && changedAt <= start + SECOND;
  return [timeOf(status.startTime), restartedAt(pod)].some(isUnreadySince);
}

/** Its endpoint may be yet to follow. */
export function hasJustBecomeReady(pod: Pod, now: number): boolean {
  const ready = pod.status.conditions.find(({ type }) => type === 'Ready');
  return isReady(pod) && now - timeOf(ready?.lastTransitionTime) < LAG;
}
