// What every format says of a scanned server, in the same words.

import type { ScanResult, ServerReport } from '../../inspect/scan.js';
import { STATES } from '../../job/result.js';
import type { Grounded } from '../../servers/owner.js';
import type { Renewal } from '../../servers/renewal.js';
import { formatDuration } from '../../util/time.js';
import { plural } from '../../util/words.js';
import { soonestExpiry, worstFirst } from '../summary.js';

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
