// What every format says of a scanned server, in the same words.

import type { Impact, ScanResult, ServerReport } from '../../inspect/scan.js';
import { STATES } from '../../job/result.js';
import { CALLER_KINDS, KINDS, type Rule } from '../../servers/kinds.js';
import type { Grounded } from '../../servers/owner.js';
import type { Renewal } from '../../servers/renewal.js';
import { formatDuration } from '../../util/time.js';
import { listOf, plural } from '../../util/words.js';
import { soonestExpiry, worstFirst } from '../summary.js';

const RESOURCES_NAMED = 6;
const RULES_NAMED = 4;
const LONGEST_GROUPS = 253;

export interface ScanReport {
  readonly now: number;
  readonly within: number;
  /** How many were scanned. One without webhooks has no result. */
  readonly clusters: number;
  /** Whether only the servers of one name or namespace were looked for. */
  readonly isNarrowed?: boolean;
}

/** Worst first, and within a state the soonest to expire. */
export function byUrgency(results: readonly ScanResult[]): ScanResult[] {
  const end = ({ notAfter = Number.MAX_SAFE_INTEGER }: ScanResult): number => notAfter;
  return worstFirst(results).sort(
    (a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state) || end(a) - end(b),
  );
}

export const ROLES = { leaf: 'leaf', ca: 'CA' } as const;

const RENEWALS: Readonly<Record<Renewal['status'], string>> = {
  automatic: 'automatic',
  overdue: 'overdue',
  none: 'nothing renews it',
  unknown: 'unknown',
};

export interface Statement extends Grounded {
  readonly label: string;
  readonly value: string;
}

/** A Secret that the pods are seen to need is in the message already. */
export function statements({ owner, renewal, secret }: ServerReport): Statement[] {
  return [
    { ...owner, label: 'Owner', value: owner.name },
    { ...renewal, label: 'Renewal', value: RENEWALS[renewal.status] },
    ...(secret?.inferred ? [{ ...secret, label: 'Secret', value: secret.name }] : []),
  ];
}

/** Where only some callers fail, theirs is the impact that matters. */
function affected({ callers }: ServerReport): readonly Impact[] {
  const failing = callers.filter((caller) => caller.failing);
  const called = callers.filter(({ isCalled }) => isCalled);
  return failing.length > 0 ? failing : called;
}

/** Undefined: none is known to fail closed, and not all are known to fail open. */
export function failsClosed(findings: ServerReport): boolean | undefined {
  const each = affected(findings).map((caller) => caller.failsClosed);
  if (each.includes(true)) return true;
  return each.includes(undefined) ? undefined : false;
}

export function policyOf(findings: ServerReport): string {
  const isClosed = failsClosed(findings);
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
export function impactOf(findings: ServerReport): string[] {
  const callers = affected(findings);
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

/** The blind spots that the message does not tell of already. */
export function untold({ message, server }: ScanResult): string[] {
  return (server?.unseen ?? []).filter((each) => !message.includes(each.replace(/^.*?: /, '')));
}

/** The closing sentences. */
export function overview(results: readonly ScanResult[], report: ScanReport): string[] {
  const servers = results.filter(({ kind }) => kind === 'Certificate');
  const clusters = plural(report.clusters, 'cluster');
  if (results.length === 0 && !report.isNarrowed)
    return [
      `Nothing is called by the API server of ${clusters}: no webhook, conversion or aggregated API.`,
    ];
  const [first] = servers
    .filter(({ notAfter }) => notAfter !== undefined)
    .sort((a, b) => (a.notAfter ?? 0) - (b.notAfter ?? 0));
  const blind = servers.filter(
    ({ server, reason }) =>
      server?.seen === 'nowhere' &&
      !['NotVerified', 'NotCalled', 'NotInstalled', 'ServiceMissing'].includes(reason),
  ).length;
  return [
    `${plural(servers.length, 'server')} in ${clusters}, looking ${formatDuration(report.within)} ahead.`,
    first && soonestExpiry([first], first.server?.now ?? report.now),
    blind > 0 &&
      `The certificate of ${plural(blind, 'server')} was not seen, and may expire before what is shown.`,
  ].filter((line) => typeof line === 'string');
}
