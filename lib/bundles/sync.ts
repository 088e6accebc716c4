// Brings trust bundles to the namespaces of one cluster.

import pLimit from 'p-limit';
import { statusOf } from '../job/failure.js';
import type { Status } from '../job/result.js';
import type { Run } from '../job/run.js';
import { isClusterWide, KubeError } from '../kube/errors.js';
import { NAMESPACES } from '../kube/resources/core.js';
import { leaveEvents } from '../kube/resources/core.js';
import type { Metadata } from '../kube/resources/metadata.js';
import { readBundle } from '../pki/bundle.js';
import { latest } from '../util/async.js';
import { memoize } from '../util/memo.js';
import { matchesSelector } from '../util/selector.js';
import { plural } from '../util/words.js';
import type { Content, Sources } from './sources.js';
import type { TrustBundle } from './spec.js';
import { type SyncPass, syncNamespace, desiredIn } from './sync-namespace.js';
import {
  type NamespaceFailure,
  someOf,
  type Sync,
  type SyncJournal,
  syncOf,
  type SyncOutcome,
  type UsableContent,
} from './sync-result.js';
import { fieldsOf, isSettled, keysOf, marksOf, resourceOf } from './targets.js';

const PARALLEL_WRITES = 8;
const MAX_PASSES = 4;
/** With more to write than this, a bundle is out of sync whichever namespaces are closed to it. */
const MAX_REVIEWED = 50;
const NOT_SETTLED: Status = {
  state: 'Broken',
  reason: 'NotSettled',
  message: 'Its sources kept changing while it was being written.',
};

type SyncTask = Pick<SyncPass, 'run' | 'bundle' | 'bundles' | 'journal'> & {
  readonly sources: Sources;
};

/** Ends a pass whose content turned out to be out of date. */
class Superseded extends Error {}

/** One `Sync` for each bundle, whatever goes wrong. With one namespace in focus, only for news. */
export async function syncBundles(
  run: Run,
  bundles: readonly TrustBundle[],
  sources: Sources,
): Promise<Sync[]> {
  const syncs: Sync[] = [];
  let namespaces: Promise<Metadata[]> | undefined;
  let outage: KubeError | undefined;
  for (const bundle of bundles) {
    const journal: SyncJournal = { actions: [], added: new Set() };
    let outcome: SyncOutcome | undefined;
    try {
      if (outage) throw outage;
      namespaces ??= readNamespaces(run);
      outcome = await syncUntilStable({ run, bundle, bundles, journal, sources }, await namespaces);
    } catch (error) {
      if (error instanceof KubeError && isClusterWide(error)) outage = error;
      outcome = { kind: 'stopped', problem: statusOf(error) };
    }
    const sync = outcome && syncOf(run, bundle, journal, outcome);
    if (!sync) continue;
    syncs.push(sync);
    if (!outage) await recordEvent(run, sync);
  }
  return syncs;
}

async function readNamespaces({ api, focus }: Run): Promise<Metadata[]> {
  const found =
    focus?.kind === 'namespace'
      ? [await api.get(NAMESPACES, { name: focus.name })]
      : await api.list(NAMESPACES, { metadataOnly: true });
  return found.flatMap((each) => (each && !each.metadata.deletionTimestamp ? each.metadata : []));
}

/** The metadata of the target in each namespace that has one. */
async function readObjects({ run, bundle: { target } }: SyncTask): Promise<Map<string, Metadata>> {
  const { api, focus } = run;
  const { name } = target;
  const found =
    focus?.kind === 'namespace'
      ? [await api.get(resourceOf(target), { namespace: focus.name, name })]
      : await api.list(resourceOf(target), {
          fieldSelector: `metadata.name=${name}`,
          metadataOnly: true,
        });
  return new Map(
    found.flatMap((each) =>
      each ? [[each.metadata.namespace ?? '', each.metadata] as const] : [],
    ),
  );
}

/** Undefined if the namespace in focus has nothing to do with the bundle. */
async function syncUntilStable(
  task: SyncTask,
  namespaces: readonly Metadata[],
): Promise<SyncOutcome | undefined> {
  const { run, bundle, sources } = task;
  const matches = ({ labels = {} }: Metadata): boolean =>
    matchesSelector(bundle.target.namespaceSelector, labels);
  const read = (fresh: boolean): Promise<Content> => sources.content(bundle, run, { fresh });

  for (let pass = 1; pass <= MAX_PASSES; pass++) {
    const objects = await readObjects(task);
    const concerned = namespaces.filter((namespace) => {
      const object = objects.get(namespace.name);
      return matches(namespace) || (object && keysOf(marksOf(object), bundle.name).length > 0);
    });
    if (run.focus?.kind === 'namespace' && concerned.length === 0) return undefined;

    const content = await read(pass > 1);
    if (!content.usable) return { kind: 'stopped', problem: content.problem };
    const guard = guardAgainstStale(content, objects, () => read(true), pass > 1);
    try {
      const failures = await syncNamespaces(task, content, guard.confirm, concerned, objects);
      const matching = concerned.filter(matches).length;
      return { kind: 'done', content: guard.newest(), matching, failures };
    } catch (error) {
      if (!(error instanceof Superseded)) throw error;
    }
  }
  return { kind: 'stopped', problem: NOT_SETTLED };
}

/**
 * An object may hold a CA that was staged after our content was read. So a certificate is removed
 * only on the word of content that is younger than the revision being replaced. One reading does
 * for all the objects that have not changed since they were listed.
 */
function guardAgainstStale(
  content: UsableContent,
  listed: ReadonlyMap<string, Metadata>,
  readFresh: () => Promise<Content>,
  isFresh: boolean,
): { readonly confirm: SyncPass['confirm']; newest(): UsableContent } {
  let newest = content;
  const check = latest(async () => {
    const now = await readFresh();
    if (!now.usable || now.pem !== content.pem) throw new Superseded();
    newest = now;
  });
  let sinceListing = isFresh ? Promise.resolve() : undefined;
  return {
    newest: () => newest,
    confirm: ({ namespace = '', resourceVersion }) =>
      listed.get(namespace)?.resourceVersion === resourceVersion
        ? (sinceListing ??= check())
        : check(),
  };
}

async function syncNamespaces(
  task: SyncTask,
  content: UsableContent,
  confirm: SyncPass['confirm'],
  namespaces: readonly Metadata[],
  objects: ReadonlyMap<string, Metadata>,
): Promise<NamespaceFailure[]> {
  const { certificates } = content;
  const fields = fieldsOf(task.bundle.target, content);
  const pass = { ...task, certificates, fields, confirm, parse: memoize(4, readBundle) };
  const unsettled = namespaces.filter((namespace) => {
    const object = objects.get(namespace.name);
    return !object || !isSettled(object, task.bundle.name, desiredIn(pass, namespace).fields);
  });

  const mayBeSynced = objects.size > 0 && unsettled.length <= MAX_REVIEWED;
  const asksFirst = task.run.mode !== 'apply' && mayBeSynced;

  // Writes that are under way are waited for, so that every one of them is reported.
  const fatal: unknown[] = [];
  const failures = await pLimit(PARALLEL_WRITES).map(unsettled, async (namespace) => {
    if (fatal.length > 0) return undefined;
    return syncNamespace(pass, namespace, { exists: objects.has(namespace.name), asksFirst }).catch(
      (error: unknown) => void fatal.push(error),
    );
  });
  if (fatal.length > 0) throw fatal[0];
  return failures
    .filter((failure) => failure !== undefined)
    .sort((a, b) => a.namespace.localeCompare(b.namespace));
}

async function recordEvent(
  { api, clock }: Run,
  { result: { name, actions } }: Sync,
): Promise<void> {
  const mainAction = actions.find(({ reason }) => reason === 'BundleWritten') ?? actions[0];
  if (!mainAction) return;
  const writes = someOf(actions.map(({ verb, object }) => `${verb} ${object}`));
  const message = `${plural(actions.length, 'write')}: ${writes}`;
  await leaveEvents(api, { apiVersion: 'certrotor/v1', kind: 'TrustBundle', name }, [
    { reason: mainAction.reason, message, at: clock.now() },
  ]);
}
