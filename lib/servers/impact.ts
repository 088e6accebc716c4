// What stops when the calls to a server fail.
import { listOf } from '../util/words.js';
import type { Caller } from './caller.js';
import { CALLER_KINDS, type CallerKind, KINDS, type Rule, toSelector } from './kinds.js';

const RESOURCES_NAMED = 6;
const RULES_NAMED = 4;
const LONGEST_GROUPS = 253;

/** One caller, and what stops when its calls fail. */
export interface Impact {
  /** As `targets` names it. */
  readonly target: string;
  readonly kind: CallerKind;
  /** The object's own name. */
  readonly name: string;
  readonly failing: boolean;
  readonly isCalled: boolean;
  /** Undefined: it is decided elsewhere, or could not be read. */
  readonly failsClosed: boolean | undefined;
  readonly rules: readonly Rule[];
  readonly narrowed: boolean;
}

export function impactOf(
  { target, source: { kind, name }, admission, notCalled }: Caller,
  failing: boolean,
): Impact {
  const { rules = [], namespaceSelector, objectSelector, matchConditions = [] } = admission ?? {};
  return {
    target,
    kind,
    name,
    failing,
    isCalled: !notCalled,
    failsClosed: admission ? admission.failurePolicy !== 'Ignore' : KINDS[kind].failsClosed,
    rules,
    narrowed:
      [namespaceSelector, objectSelector].some((each) => toSelector(each).length > 0) ||
      matchConditions.length > 0,
  };
}

/** Where only some callers fail, theirs is the impact that matters. */
function affected(callers: readonly Impact[]): readonly Impact[] {
  const failing = callers.filter((caller) => caller.failing);
  const called = callers.filter(({ isCalled }) => isCalled);
  return failing.length > 0 ? failing : called;
}

/** Undefined: none is known to fail closed, and not all are known to fail open. */
export function failsClosed(all: readonly Impact[]): boolean | undefined {
  const each = affected(all).map((caller) => caller.failsClosed);
  if (each.includes(true)) return true;
  return each.includes(undefined) ? undefined : false;
}

export function policyOf(isClosed: boolean | undefined): string {
  if (isClosed === undefined) return 'unknown';
  return isClosed ? 'fails closed' : 'fails open';
}

/** As kubectl names them, with several groups in braces: `deployments.{apps, extensions}/scale`. */
function resourcesOf({ apiGroups, resources }: Rule): string[] {
  const groups = listOf(apiGroups.map((group) => group || 'core')).slice(0, LONGEST_GROUPS);
  const suffix = apiGroups.length > 1 ? `.{${groups}}` : apiGroups[0] ? `.${groups}` : '';
  return resources.map((resource) =>
    resource.replace(/\/|$/, (end) => suffix + end).replace(/^\*\.\*(\/\*)?$/, 'everything'),
  );
}

function requests(webhooks: readonly Impact[]): string {
  const byOperations = new Map<string, Set<string>>();
  for (const rule of webhooks.flatMap(({ rules }) => rules)) {
    const { operations } = rule;
    const key = operations.includes('*') ? 'any operation' : listOf(operations);
    const known = byOperations.get(key) ?? new Set<string>();
    for (const resource of resourcesOf(rule)) known.add(resource);
    byOperations.set(key, known);
  }
  const parts = Array.from(
    byOperations,
    ([operations, resources]) => `${operations} on ${listOf([...resources], RESOURCES_NAMED)}`,
  );
  const more = parts.length - RULES_NAMED;
  const where = webhooks.every(({ narrowed }) => narrowed) ? ', where its selectors match' : '';
  return [...parts.slice(0, RULES_NAMED), ...(more > 0 ? [`${more} more`] : [])].join('; ') + where;
}

/** What stops when the calls fail, in a sentence for each kind of caller. */
export function whatStops(all: readonly Impact[]): string[] {
  const callers = affected(all);
  const isFailing = callers.some(({ failing }) => failing);
  const tense = (now: string, then: string): string => (isFailing ? now : then);
  const of = (kind: Impact['kind']): Impact[] => callers.filter((each) => each.kind === kind);
  const names = (some: readonly Impact[]): string => listOf(some.map(({ name }) => name));
  const ruled = callers.filter(({ rules }) => rules.length > 0);
  const sentences: [readonly Impact[], (some: readonly Impact[]) => string][] = [
    [
      ruled.filter((each) => each.failsClosed),
      (some) => `${tense('Refuses', 'Would refuse')} ${requests(some)}.`,
    ],
    [
      ruled.filter((each) => !each.failsClosed),
      (some) => `${tense('Skips', 'Would skip')} the webhook for ${requests(some)}.`,
    ],
  ];
  const told = [
    ...sentences.flatMap(([some, tell]) => (some.length > 0 ? tell(some) : [])),
    ...CALLER_KINDS.flatMap(
      (kind) => (of(kind).length > 0 && KINDS[kind].impact?.(names(of(kind)), isFailing)) || [],
    ),
  ];
  return told.length > 0 ? told : ['None: nothing calls it.'];
}
