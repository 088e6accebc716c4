// Events are routed by the jobs' interests, and `--watch` watches the same.

import { ALL, namespaceIn } from '../../certificates/sources/names.js';
import { scopesBefore } from '../../certificates/sources/scopes.js';
import type { Cluster } from '../../clusters/cluster.js';
import type { Interest, ObjectRef } from '../../job/job.js';
import type { Focus } from '../../job/operation.js';
import type { Mirror } from '../../kube/mirror.js';
import { CSRS } from '../../kube/resources/csr.js';
import { CONFIG_MAPS } from '../../kube/resources/core.js';
import type { WatchScope } from '../../kube/transport/watch-loop.js';
import { isCallerKind } from '../../servers/kinds.js';
import { lastInventoryIn } from '../../servers/lists.js';
import { everyItem, type JobConfig, jobConfigFor } from '../../sweep/job-config.js';
import { interestsOf } from '../../sweep/jobs.js';
import { createMemo, oncePer } from '../../util/memo.js';
import { matchesSelector } from '../../util/selector.js';
import { groupBy } from '../../util/values.js';

/** What the mirror of a watched cluster knows of an event. */
export interface Heard {
  readonly mirror: Mirror;
  /** It tells of a write for a certificate, whose own visit has judged the outcome. */
  readonly isEcho: boolean;
  readonly isDeleted: boolean;
}

/** By kind. The clusters that get the same parts of the configuration share them. */
type Interests = ReadonlyMap<string, readonly Interest[]>;

const interestsUnder = oncePer((config: JobConfig) => {
  const shared = createMemo<Interests>();
  return oncePer(({ labels }: Cluster) => {
    const parts = everyItem(config).map((each) =>
      Number(matchesSelector(each.clusterSelector, labels)),
    );
    return shared(parts.join(''), () => {
      const all = [...new Set(interestsOf(jobConfigFor(config, labels)))];
      const groups = groupBy(all, ({ resource }) => resource.kind);
      return new Map(groups.map((group) => [group[0].resource.kind, group]));
    });
  });
});

const isOfCertificates = ({ kind }: Focus): boolean =>
  kind === 'certificate' || kind === 'target' || kind === 'discovery';

/** What a change to this object calls for. Without `heard`, that is decided from the configuration alone. */
export function route(
  config: JobConfig,
  cluster: Cluster,
  object: ObjectRef,
  heard?: Heard,
): Focus[] {
  const all = (interestsUnder(config)(cluster).get(object.kind) ?? [])
    .filter((interest) => covers(interest, object))
    .flatMap(({ focus }) => focus(object) ?? []);
  const foci = distinct(all, (focus) => focus);
  if (!heard) return foci;
  const own = narrowed(foci.filter(isOfCertificates), object, heard);
  return [
    ...own.map((focus) => ({ ...focus, isFromWatch: true })),
    ...foci.filter((focus) => !isOfCertificates(focus)),
  ];
}

/** A change to a target calls for no search of the whole cluster, where it is known what it led to. */
function narrowed(foci: Focus[], { kind, name }: ObjectRef, heard: Heard): Focus[] {
  const { mirror, isEcho, isDeleted } = heard;
  const last = lastInventoryIn(mirror);
  const searches = foci.filter((focus) => focus.kind === 'discovery');
  if (!isCallerKind(kind) || searches.length === 0) return isEcho ? [] : foci;
  if (!last) return isEcho ? searches : foci;

  const target = { kind, name };
  const scopes = scopesBefore(last, target, isDeleted);
  if (!isEcho) return [{ kind: 'target', target, scopes }];
  // The visit that wrote it may have covered one namespace alone.
  const others = scopes.length > 1 || scopes.includes(ALL) ? scopes : [];
  return others.map((scope) => ({ kind: 'discovery', namespace: namespaceIn(scope) }));
}

export function scopesOf(config: JobConfig, cluster: Cluster): WatchScope[] {
  const scopes = [...interestsUnder(config)(cluster).values()]
    .flat()
    .filter(({ unwatched }) => !unwatched)
    .map(({ resource, namespace, name, labelSelector }) => ({
      resource,
      namespace,
      name,
      labelSelector,
    }));
  return distinct(scopes, ({ resource, ...where }) => [resource.kind, where]);
}

/** All that are watched but those which come and go in numbers, and on which no verdict is remembered. */
export function mirroredKinds(scopes: readonly WatchScope[]): Set<string> {
  const kinds = scopes.map(({ resource }) => resource.kind);
  return new Set(kinds.filter((kind) => kind !== CSRS.kind && kind !== CONFIG_MAPS.kind));
}

function covers({ resource, namespace, name }: Interest, object: ObjectRef): boolean {
  return (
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
