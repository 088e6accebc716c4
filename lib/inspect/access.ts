// Asks each cluster whether a sweep would get in and be allowed its work. Changes nothing.

import pLimit from 'p-limit';
import type { Fleet } from '../clusters/fleet.js';
import { credentialsJob } from '../credentials/job.js';
import { statusOfUnrenewed } from '../credentials/verdict.js';
import { statusOf } from '../job/failure.js';
import type { Job } from '../job/job.js';
import { allow, type Permission, withoutCovered } from '../job/permission.js';
import { forCluster, GRANT_RIGHTS } from '../job/remedy.js';
import type { Result, Status } from '../job/result.js';
import { inspectEach, type Run } from '../job/run.js';
import type { KubeApi } from '../kube/api.js';
import type { CredentialSummary } from '../kube/auth/expiry.js';
import { KubeError, requestFailure, stoppedBy } from '../kube/errors.js';
import { isAllowed } from '../kube/resources/reviews.js';
import { NAMESPACES } from '../kube/resources/core.js';
import { jobsFor, neededBy } from '../sweep/jobs.js';
import type { SweepConfig } from '../sweep/sweep.js';
import type { Labels } from '../util/selector.js';
import { timestamp } from '../util/time.js';

const REVIEWS_AT_ONCE = 32;

export interface ProbeOptions {
  /** Whether `serve --watch` is to run. */
  readonly watch: boolean;
  readonly signal: AbortSignal;
}

export function probeClusters(
  fleet: Fleet<SweepConfig>,
  { watch, signal }: ProbeOptions,
): Promise<ClusterResult[]> {
  const jobs = jobsFor(fleet.config);
  return inspectEach(fleet, { kind: 'status' }, signal, (run) => probe(run, jobs, watch));
}

async function probe(run: Run, jobs: readonly Job[], watch: boolean): Promise<ClusterResult> {
  const { cluster, api, clock, signal } = run;
  const { name, source, labels } = cluster;
  let credential: CredentialSummary | undefined;
  let missing: Permission[] | undefined;
  let verdict: Status;
  try {
    credential = await cluster.credential?.(signal);
    const needs = new Map<Job, Permission[]>();
    for (const job of jobs) needs.set(job, neededBy(job, await job.items(run), watch));
    missing = await missingIn(api, withoutCovered([...needs.values()].flat()));
    const isRenewed = Boolean(needs.get(credentialsJob)?.length);
    verdict =
      missing.length > 0
        ? forCluster(lacking(missing), cluster, run.sweep.fleet.env)
        : judgeExpiry(credential, clock.now(), isRenewed);
  } catch (error) {
    const stopped = signal.aborted && !(error instanceof KubeError);
    const status = statusOf(stopped ? stoppedBy(signal) : error, { confidential: true });
    const { expiresAt = Infinity } = credential ?? {};
    const expired = expiresAt < clock.now() ? `\nIt expired at ${timestamp(expiresAt)}.` : '';
    verdict = { ...status, message: status.message + expired };
  }
  return {
    cluster: name,
    kind: 'Cluster',
    name,
    ...verdict,
    notAfter: credential?.expiresAt,
    actions: [],
    source,
    labels,
    reachable: missing !== undefined,
    missingPermissions: missing,
    credential,
  };
}

export async function missingIn(
  api: KubeApi,
  needed: readonly Permission[],
): Promise<Permission[]> {
  // A cluster with nothing to do still has to show that it answers.
  const questions = needed.length > 0 ? needed : allow(['get'], NAMESPACES);
  const limit = pLimit(REVIEWS_AT_ONCE);
  const answers = await limit.map(questions, (question) => isAllowed(api, asAttributes(question)));
  const denied = needed.filter((_, index) => !answers[index]);

  // A sweep skips a namespace that does not exist, and no Role can be put there yet.
  const absent = new Set<string | undefined>();
  await limit.map(new Set(denied.flatMap(({ namespace }) => namespace ?? [])), async (name) => {
    if (!(await api.get(NAMESPACES, { name }).catch(requestFailure))) absent.add(name);
  });
  return denied.filter(({ namespace }) => !absent.has(namespace));
}

/** RBAC writes a subresource after a slash, but other authorizers expect a field of its own. */
function asAttributes(permission: Permission): Permission & { readonly subresource?: string } {
  const { verb, group, namespace, name } = permission;
  const [resource = '', subresource] = permission.resource.split('/');
  return { verb, group, namespace, name, resource, subresource };
}

function lacking(missing: readonly Permission[]): Status {
  const verbs = new Map<string, string[]>();
  for (const { verb, group, resource, namespace, name } of missing) {
    const object = [resource, group && `.${group}`, name && `/${name}`].join('');
    const place = namespace === undefined ? object : `${object} in namespace ${namespace}`;
    verbs.set(place, [...(verbs.get(place) ?? []), verb]);
  }
  const lines = [...verbs].map(([place, each]) => `cannot ${each.join(', ')} ${place}`);
  const message = [...lines, GRANT_RIGHTS].join('\n');
  return { state: 'Broken', reason: 'MissingPermissions', message };
}

function judgeExpiry(
  credential: CredentialSummary | undefined,
  now: number,
  renewed: boolean,
): Status {
  // Whether certrotor's own renewal is late is for `status` to say.
  const ending = renewed ? undefined : statusOfUnrenewed(credential ?? {}, now);
  if (!ending) return { state: 'Healthy', reason: 'Ready', message: 'No permission is missing.' };
  // The cluster has just taken it, whatever our clock says.
  return { state: 'Due', reason: 'CredentialExpiring', message: ending.message };
}

export interface MissingPermission {
  readonly verb: string;
  readonly group: string;
  readonly resource: string;
  readonly namespace?: string;
  readonly name?: string;
}

/** The verdict on our access to one cluster. `notAfter` is the end of the credential. */
export interface ClusterResult extends Result {
  readonly kind: 'Cluster';
  readonly source: string;
  readonly labels: Labels;
  readonly reachable: boolean;
  /** Omitted: the cluster could not be asked. */
  readonly missingPermissions?: readonly MissingPermission[];
  /** Omitted: none could be had. */
  readonly credential?: { readonly kind: string; readonly renews: boolean };
}
