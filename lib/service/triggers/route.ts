// Events are routed by the jobs' interests, and `--watch` watches the same.

import type { Cluster } from '../../clusters/cluster.js';
import type { Interest, ObjectRef } from '../../job/job.js';
import type { Focus } from '../../job/operation.js';
import type { WatchScope } from '../../kube/transport/watch-loop.js';
import { type JobConfig, jobConfigFor } from '../../sweep/job-config.js';
import { interestsOf } from '../../sweep/jobs.js';

/** What a change to this object calls for. Decided from the configuration alone. */
export function route(config: JobConfig, { labels }: Cluster, object: ObjectRef): Focus[] {
  const foci = interestsOf(jobConfigFor(config, labels))
    .filter((interest) => covers(interest, object))
    .flatMap(({ focus }) => focus(object) ?? []);
  return distinct(foci, (focus) => focus);
}

export function scopesOf(config: JobConfig, { labels }: Cluster): WatchScope[] {
  const scopes = interestsOf(jobConfigFor(config, labels))
    .filter(({ unwatched }) => !unwatched)
    .map(({ resource, namespace, name, labelSelector }) => ({
      resource,
      namespace,
      name,
      labelSelector,
    }));
  return distinct(scopes, ({ resource, ...where }) => [resource.kind, where]);
}

function covers({ resource, namespace, name }: Interest, object: ObjectRef): boolean {
  return (
    resource.kind === object.kind &&
    // Flux and Crossplane have a Provider too, so the kind is not enough.
    group(resource.apiVersion) === group(object.apiVersion) &&
    (namespace === undefined || namespace === object.namespace) &&
    (name === undefined || name === object.name)
  );
}

function distinct<T>(items: readonly T[], keyOf: (item: T) => unknown): T[] {
  return [...new Map(items.map((item) => [JSON.stringify(keyOf(item)), item])).values()];
}

function group(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(apiVersion.indexOf('/'), 0));
}
