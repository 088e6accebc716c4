import type { Result } from '../job/result.js';
import { oneLine } from '../util/words.js';
import { actionLines } from './actions.js';
import { columns, explanation } from './columns.js';
import { expiryOf, relativeTime, type ReportMode, summarise, worstFirst } from './summary.js';
import type { Paint } from './terminal.js';

const HEADINGS = ['CLUSTER', 'NAME', 'STATE', 'REASON', 'EXPIRES'];

export interface TableOptions {
  readonly mode: ReportMode;
  readonly now: number;
  readonly paint: Paint;
}

/** One aligned row for each result, with its message and actions beneath it, then a summary. */
export function formatTable(
  results: readonly Result[],
  { mode, now, paint }: TableOptions,
): string {
  if (results.length === 0)
    return 'Nothing to do: no certificate or trust bundle applies to the selected clusters.\n';

  const sorted = worstFirst(results);
  const rows = sorted.map((result) => ({
    state: result.state,
    cells: cellsOf(result, now),
    details: details(result, mode),
  }));
  const lines = [...columns(HEADINGS, rows, paint), '', ...summarise(sorted, mode, now)];
  return `${lines.join('\n')}\n`;
}

function cellsOf(result: Result, now: number): string[] {
  const { cluster, kind, name, state, reason } = result;
  const notAfter = expiryOf(result);
  const expires = notAfter === undefined ? '-' : relativeTime(notAfter, now);
  const shown = {
    Cluster: '-',
    Certificate: name,
    TrustBundle: `bundle/${name}`,
    CertificateSigningRequest: name.startsWith('csr/') ? name : `csr/${name}`,
    Credential: 'credential',
  }[kind];
  return [cluster, shown, state, reason, expires];
}

function details(result: Result, mode: ReportMode): string[] {
  const warnings = (result.warnings ?? []).map((warning) => `Warning: ${oneLine(warning)}`);
  return [
    ...explanation(result),
    ...warnings,
    ...(mode === 'status' ? [] : actionLines(result, mode)),
  ];
}
