// The Synced condition of one bundle in one cluster.

import type { ReasonOf } from '../job/reasons.js';
import { RECONCILE, toDo } from '../job/remedy.js';
import { type Action, type Result, type Status, withWarnings } from '../job/result.js';
import type { Run } from '../job/run.js';
import { plural } from '../util/words.js';
import type { Content } from './sources.js';
import type { TrustBundle } from './spec.js';

export type UsableContent = Content & { readonly usable: true };

/** How one bundle stands in one cluster after a run. */
export interface Sync {
  readonly result: Result;
  /** The content that every matching namespace is known to hold. */
  readonly delivered?: UsableContent | undefined;
  /** The fingerprints of certificates that an existing object lacked until this run. */
  readonly added: ReadonlySet<string>;
}

export interface NamespaceFailure {
  readonly namespace: string;
  /** False if all that failed was to take the bundle away. */
  readonly lacking: boolean;
  /** An authorizer denies the write, and there is no earlier copy that anyone could be reading. */
  readonly isClosed?: boolean;
  readonly reason: ReasonOf<'TrustBundle'>;
  readonly message: string;
}

/** What outlasts a pass, however it ends. */
export interface SyncJournal {
  readonly actions: Action[];
  readonly added: Set<string>;
}

export type SyncOutcome =
  | { readonly kind: 'stopped'; readonly problem: Status }
  | {
      readonly kind: 'done';
      readonly content: UsableContent;
      readonly matching: number;
      readonly failures: readonly NamespaceFailure[];
    };

const EXAMPLES = 3;

export function someOf(items: readonly string[], separator = ', '): string {
  const rest = items.length > EXAMPLES ? [`and ${items.length - EXAMPLES} more`] : [];
  return [...items.slice(0, EXAMPLES), ...rest].join(separator);
}

/** Undefined when a run on one namespace has nothing to tell. */
export function syncOf(
  run: Run,
  { name }: TrustBundle,
  { actions: unsorted, added }: SyncJournal,
  outcome: SyncOutcome,
): Sync | undefined {
  const actions = unsorted.toSorted((a, b) => a.object.localeCompare(b.object));
  const about = { cluster: run.cluster.name, kind: 'TrustBundle', name } as const;
  if (outcome.kind === 'stopped')
    return { result: { ...about, ...outcome.problem, actions }, added };

  const { content } = outcome;
  const partial = run.focus?.kind === 'namespace';
  const closed = outcome.failures.filter(({ isClosed }) => isClosed);
  // A bundle that may go nowhere at all has failed.
  const skipped = partial || closed.length < outcome.matching ? closed : [];
  const failures = outcome.failures.filter(({ isClosed }) => !isClosed || skipped.length === 0);
  const matching = outcome.matching - skipped.length;
  if (partial && actions.length === 0 && failures.length === 0) return undefined;

  const pending = run.mode === 'apply' ? [] : actions;
  const verdict =
    failed(failures) ?? content.problem ?? outOfSync(pending) ?? synced(run, content, matching);
  const expiries = content.certificates.map(({ notAfter }) => notAfter);
  const notAfter = expiries.length > 0 ? Math.min(...expiries) : undefined;
  const everywhere =
    !partial &&
    !failures.some(({ lacking }) => lacking) &&
    !pending.some(({ reason }) => reason === 'BundleWritten');
  const warnings = [
    ...(content.warnings ?? []),
    ...(skipped.length > 0 ? [`Skipped ${listed(skipped)}`] : []),
  ];
  return {
    result: withWarnings({ ...about, ...verdict, notAfter, actions }, warnings),
    delivered: everywhere ? content : undefined,
    added,
  };
}

function failed(failures: readonly NamespaceFailure[]): Status | undefined {
  const [first] = failures;
  return (
    first && { state: 'Broken', reason: first.reason, message: `Not synced in ${listed(failures)}` }
  );
}

function listed(failures: readonly NamespaceFailure[]): string {
  const causes = failures.map(({ namespace, message }) => `${namespace}: ${message}`);
  return `${plural(failures.length, 'namespace')}:\n${someOf(causes, '\n')}`;
}

function outOfSync(pending: readonly Action[]): Status | undefined {
  if (pending.length === 0) return undefined;
  const objects = someOf(pending.map(({ object }) => object));
  const message = `Out of sync in ${plural(pending.length, 'namespace')}: ${objects}. ${toDo('sync it', RECONCILE)}`;
  return { state: 'Due', reason: 'OutOfSync', message };
}

function synced({ focus }: Run, { certificates }: UsableContent, matching: number): Status {
  if (focus?.kind === 'namespace') {
    const message = `Synced in ${focus.name}. No other namespace was looked at.`;
    return { state: 'Healthy', reason: 'NamespaceSynced', message };
  }
  const message =
    matching === 0
      ? 'No namespace matches.'
      : `${plural(certificates.length, 'certificate')} in ${plural(matching, 'namespace')}.`;
  return { state: 'Healthy', reason: 'Synced', message };
}
