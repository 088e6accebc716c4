// Asks each cluster whether a sweep would get in and be allowed its work. Changes nothing.

import pLimit from 'p-limit';
import type { Cluster } from '../clusters/cluster.js';
import { createLimiter } from '../clusters/limiter.js';
import type { Config } from '../config/config.js';
import { inspect } from '../credentials/held.js';
import { memberPermissions } from '../credentials/permissions.js';
import { statusOf } from '../job/failure.js';
import { allow, type Permission, type Subject } from '../job/permission.js';
import type { Result, Status } from '../job/result.js';
import type { KubeApi } from '../kube/api.js';
import type { CredentialSummary } from '../kube/auth/expiry.js';
import { KubeError, requestFailure } from '../kube/errors.js';
import { isAllowed } from '../kube/resources/access-review.js';
import { NAMESPACES } from '../kube/resources/core.js';
import type { Labels } from '../util/selector.js';
import { type Clock, DAY, SECOND, timestamp } from '../util/time.js';
import { shellQuote } from '../util/words.js';
import { type JobConfig, jobConfigFor } from './job-config.js';
import { permissionsFor } from './permissions.js';

const PATIENCE = SECOND;
const MAX_STALLED = 128;
const REVIEWS_AT_ONCE = 4;
const EXPIRY_NOTICE = 7 * DAY;

export interface ProbeOptions {
  readonly config: JobConfig & Pick<Config, 'clusters' | 'concurrency' | 'requestTimeout'>;
  /** Whether `serve --watch` is to run. */
  readonly watch: boolean;
  readonly clock: Clock;
  readonly signal: AbortSignal;
}

export function probeClusters(
  clusters: readonly Cluster[],
  options: ProbeOptions,
): Promise<ClusterResult[]> {
  const { concurrency } = options.config;
  const slots = createLimiter({ concurrency, patience: PATIENCE, maxStalled: MAX_STALLED });
  return Promise.all(clusters.map((cluster) => slots((alive) => probe(cluster, options, alive))));
}

async function probe(
  cluster: Cluster,
  { config, watch, clock, signal: shared }: ProbeOptions,
  onReply: () => void,
): Promise<ClusterResult> {
  const { name, source, labels } = cluster;
  // A copy, since a signal that every cluster listened to would warn of a leak.
  const signal = AbortSignal.any([shared]);
  const api = cluster.connect({ requestTimeout: config.requestTimeout, signal, onReply });
  let credential: CredentialSummary | undefined;
  let missing: Permission[] | undefined;
  let verdict: Status;
  try {
    credential = await cluster.credential?.(signal);
    const renewal = await toRenew(cluster, config);
    const duties = { ...jobConfigFor(config, labels), watch };
    missing = await missingIn(api, permissionsFor(duties, renewal));
    verdict =
      missing.length > 0
        ? lacking(missing, name, watch)
        : judgeExpiry(credential, clock.now(), renewal.length > 0);
  } catch (error) {
    const stopped = signal.aborted && !(error instanceof KubeError);
    const failed = statusOf(stopped ? new KubeError('Cancelled', 'the run was stopped') : error, {
      confidential: true,
    });
    const { expiresAt = Infinity } = credential ?? {};
    const expired = expiresAt < clock.now() ? `\nIt expired at ${timestamp(expiresAt)}.` : '';
    verdict = { ...failed, message: failed.message + expired };
  } finally {
    api.close();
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

/** Nothing unless its source has `renew` and the credential is of a kind that can be renewed. */
async function toRenew(
  cluster: Cluster,
  { clusters }: ProbeOptions['config'],
): Promise<Permission[]> {
  const source = cluster.origin === undefined ? undefined : clusters?.[cluster.origin];
  const credentials = cluster.renewal && cluster.credentials?.();
  const held = credentials && (await inspect(credentials));
  if (!source || !held || held.kind === 'unrenewable') return [];
  const subject: Subject =
    held.kind === 'token'
      ? { kind: 'ServiceAccount', namespace: held.namespace, name: held.account }
      : { kind: 'User', name: held.certificate.x509.subject };
  return memberPermissions(source, subject);
}

async function missingIn(api: KubeApi, needed: readonly Permission[]): Promise<Permission[]> {
  // A cluster with nothing to do still has to show that it answers.
  const questions = needed.length > 0 ? needed : allow(['get'], NAMESPACES);
  const limit = pLimit(REVIEWS_AT_ONCE);
  const answers = await limit.map(questions, (question) => isAllowed(api, asAttributes(question)));
  const denied = needed.filter((_, index) => !answers[index]);

  // A sweep skips a namespace that does not exist, and no Role can be put there yet.
  const absent = new Set<string | undefined>();
  for (const name of new Set(denied.flatMap(({ namespace }) => namespace ?? []))) {
    if (!(await api.get(NAMESPACES, { name }).catch(requestFailure))) absent.add(name);
  }
  return denied.filter(({ namespace }) => !absent.has(namespace));
}

/** RBAC writes a subresource after a slash, but other authorizers expect a field of its own. */
function asAttributes(permission: Permission): Permission & { readonly subresource?: string } {
  const { verb, group, namespace, name } = permission;
  const [resource = '', subresource] = permission.resource.split('/');
  return { verb, group, namespace, name, resource, subresource };
}

function lacking(missing: readonly Permission[], cluster: string, watch: boolean): Status {
  const verbs = new Map<string, string[]>();
  for (const { verb, group, resource, namespace, name } of missing) {
    const object = [resource, group && `.${group}`, name && `/${name}`].join('');
    const place = namespace === undefined ? object : `${object} in namespace ${namespace}`;
    verbs.set(place, [...(verbs.get(place) ?? []), verb]);
  }
  const lines = [
    ...[...verbs].map(([place, each]) => `cannot ${each.join(', ')} ${place}`),
    "Apply what this prints, adding --user or --group if the credential is not a service account's:",
    `  certrotor manifests --cluster ${shellQuote(cluster)}${watch ? ' --watch' : ''}`,
  ];
  const state = missing.every(({ optional }) => optional) ? 'Due' : 'Broken';
  return { state, reason: 'MissingPermissions', message: lines.join('\n') };
}

function judgeExpiry(
  credential: CredentialSummary | undefined,
  now: number,
  renewed: boolean,
): Status {
  const { expiresAt = Infinity, renews = false } = credential ?? {};
  // Whether certrotor's own renewal is late is for `status` to say.
  if (renews || renewed || expiresAt - now > EXPIRY_NOTICE) {
    return { state: 'Healthy', reason: 'Ready', message: 'No permission is missing.' };
  }
  const message = `Replace the credential before ${timestamp(expiresAt)}, when it expires.`;
  return { state: 'Due', reason: 'CredentialExpiring', message };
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
