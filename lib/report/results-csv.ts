import type { Result } from '../job/result.js';
import { timestamp } from '../util/time.js';
import { toCsv } from './csv.js';
import { HOLDINGS_COLUMNS } from './holdings.js';
import { worstFirst } from './summary.js';

const time = (at: number | undefined): string => (at === undefined ? '' : timestamp(at));

/** Named as in JSON, and as public. A new one goes last, since scripts count columns. */
const COLUMNS: Readonly<Record<string, (result: Result) => string>> = {
  cluster: ({ cluster }) => cluster,
  kind: ({ kind }) => kind,
  name: ({ name }) => name,
  state: ({ state }) => state,
  reason: ({ reason }) => reason,
  notAfter: ({ notAfter }) => time(notAfter),
  resumeAt: ({ resumeAt }) => time(resumeAt),
  message: ({ message }) => message,
  warnings: ({ warnings = [] }) => warnings.join('\n'),
  heldUntil: ({ heldUntil }) => time(heldUntil),
  ...HOLDINGS_COLUMNS,
};

export function formatCsv(results: readonly Result[]): string {
  const rows = worstFirst(results).map((result) =>
    Object.values(COLUMNS).map((cellOf) => cellOf(result)),
  );
  return toCsv(Object.keys(COLUMNS), rows);
}
