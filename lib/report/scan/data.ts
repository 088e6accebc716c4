// scan's JSON and CSV. Fields are picked one by one: whatever is printed here is a public interface.

import type { ScanResult, ServerReport } from '../../inspect/scan.js';
import { timestamp } from '../../util/time.js';
import { toCsv } from '../csv.js';
import { formatData } from '../data.js';
import { byUrgency } from './words.js';

const time = (at: number | undefined): string | null => (at === undefined ? null : timestamp(at));

function published(server: ServerReport, calls: ScanResult['calls']): object {
  const { first, secret, owner, renewal, callers, seen, unseen, hazards } = server;
  return {
    expiring: first ? { role: first.role, sha256: first.certificate?.fingerprint ?? null } : null,
    secret: secret
      ? { name: secret.name, inferred: secret.inferred, evidence: secret.evidence }
      : null,
    owner: {
      kind: owner.kind,
      name: owner.name,
      inferred: owner.inferred,
      evidence: owner.evidence,
    },
    renewal: {
      status: renewal.status,
      at: time(renewal.at),
      inferred: renewal.inferred,
      evidence: renewal.evidence,
    },
    failsClosed: calls?.failsClosed ?? null,
    impact: calls?.impact,
    callers: callers.map(({ target, kind, failing, failsClosed, rules, narrowed }) => ({
      target,
      kind,
      failing,
      failsClosed: failsClosed ?? null,
      rules: rules.map(({ operations, apiGroups, resources }) => ({
        operations,
        apiGroups,
        resources,
      })),
      narrowed,
    })),
    seen,
    unseen,
    hazards,
  };
}

export function formatScanJson(results: readonly ScanResult[], format?: 'json' | 'yaml'): string {
  const all = byUrgency(results).map(
    ({ cluster, kind, name, state, reason, message, ...rest }) => ({
      ...{ cluster, kind, name, state, reason, message },
      warnings: rest.warnings,
      notAfter: time(rest.notAfter),
      actions: [],
      ...(rest.server && published(rest.server, rest.calls)),
    }),
  );
  return formatData({ results: all }, format);
}

type Cell = (result: ScanResult) => string | boolean | null | undefined;

/** A new one goes last, since scripts count columns. */
const COLUMNS: Readonly<Record<string, Cell>> = {
  cluster: ({ cluster }) => cluster,
  kind: ({ kind }) => kind,
  name: ({ name }) => name,
  state: ({ state }) => state,
  reason: ({ reason }) => reason,
  notAfter: ({ notAfter }) => time(notAfter),
  expiring: ({ server }) => server?.first?.role,
  owner: ({ server }) => server?.owner.name,
  ownerInferred: ({ server }) => server?.owner.inferred,
  ownerEvidence: ({ server }) => server?.owner.evidence,
  renewal: ({ server }) => server?.renewal.status,
  renewalInferred: ({ server }) => server?.renewal.inferred,
  renewalEvidence: ({ server }) => server?.renewal.evidence,
  failsClosed: ({ calls }) => calls?.failsClosed,
  impact: ({ calls }) => calls?.impact.join('\n'),
  secret: ({ server }) => server?.secret?.name,
  secretInferred: ({ server }) => server?.secret?.inferred,
  secretEvidence: ({ server }) => server?.secret?.evidence,
  seen: ({ server }) => server?.seen,
  unseen: ({ server }) => server?.unseen.join('\n'),
  message: ({ message }) => message,
  warnings: ({ warnings }) => warnings?.join('\n'),
  hazards: ({ server }) => server?.hazards.join('\n'),
};

export function formatScanCsv(results: readonly ScanResult[]): string {
  const rows = byUrgency(results).map((result) =>
    Object.values(COLUMNS).map((cellOf) => String(cellOf(result) ?? '')),
  );
  return toCsv(Object.keys(COLUMNS), rows);
}
