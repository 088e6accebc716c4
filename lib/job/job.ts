import type { Cluster } from '../clusters/cluster.js';
import type { Resource } from '../kube/api.js';
import { matchesSelector, type Selector } from '../util/selector.js';
import type { Focus } from './operation.js';
import type { Permission } from './permission.js';
import type { Result } from './result.js';
import type { Run } from './run.js';

export interface JobItem {
  readonly name: string;
  /** Omitted: every cluster has it. */
  readonly clusterSelector?: Selector | undefined;
}

/** One of the things that certrotor does in a cluster. */
export interface Job<Item extends JobItem = JobItem> {
  /** Stands for the whole job in a result, when it fails before it knows its items. */
  readonly about: Pick<Result, 'kind' | 'name'>;
  /** What the configuration lists, for whatever must be decided without asking a cluster. */
  readonly configured: readonly Item[];
  /** What this run is to do in its cluster. */
  items(run: Run): Promise<Item[]>;
  /** If the item reads what earlier jobs write in other clusters: which, so as to come after them. */
  readsFrom?(item: Item): ((cluster: Cluster) => boolean) | undefined;
  reconcile(run: Run, items: readonly Item[]): Promise<Result[]>;
  /** The right to watch is not listed here. It follows from `watches`. */
  permissions(item: Item): Permission[];
  hubPermissions?(item: Item): Permission[];
  watches(item: Item): Interest[];
}

export interface ObjectRef {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
}

/** Objects in which a change calls for work. With no namespace or no name, it stands for all. */
export interface Interest {
  readonly resource: Resource<unknown>;
  readonly namespace?: string;
  readonly name?: string;
  /** Narrows the watch. An event from elsewhere has no labels, and counts whatever they are. */
  readonly labelSelector?: string;
  /** The cluster may not serve this kind, so it is heard of but not watched. */
  readonly unwatched?: boolean;
  /** Undefined: this one of them does not matter after all. */
  readonly focus: (object: ObjectRef) => Focus | undefined;
}

export function itemsIn<Item extends JobItem>(
  { labels }: Pick<Cluster, 'labels'>,
  items: readonly Item[],
): Item[] {
  return items.filter(({ clusterSelector }) => matchesSelector(clusterSelector, labels));
}
