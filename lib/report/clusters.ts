import { STATES } from '../job/result.js';
import type { ClusterResult } from '../inspect/access.js';
import { timestamp } from '../util/time.js';
import { plural } from '../util/words.js';
import { columns, explanation } from './columns.js';
import { formatData } from './data.js';
import { relativeTime, worstFirst } from './summary.js';
import type { Paint } from './terminal.js';

const HEADINGS = ['CLUSTER', 'STATE', 'REASON', 'CREDENTIAL', 'EXPIRES', 'LABELS', 'SOURCE'];

/** Fields are picked one by one: whatever is printed here is a public interface. */
export function formatClustersJson(results: readonly ClusterResult[]): string {
  const published = worstFirst(results).map(({ credential, notAfter, ...result }) => ({
    cluster: result.cluster,
    kind: result.kind,
    name: result.name,
    state: result.state,
    reason: result.reason,
    message: result.message,
    notAfter: notAfter === undefined ? null : timestamp(notAfter),
    actions: [],
    source: result.source,
    labels: result.labels,
    reachable: result.reachable,
    missingPermissions:
      result.missingPermissions?.map(({ verb, group, resource, namespace, name }) => ({
        verb,
        group,
        resource,
        namespace,
        name,
      })) ?? null,
    credential: credential ? { kind: credential.kind, renews: credential.renews } : null,
  }));
  return formatData({ results: published });
}

export function formatClustersTable(
  results: readonly ClusterResult[],
  { now, paint }: { readonly now: number; readonly paint: Paint },
): string {
  if (results.length === 0) return 'The sources hold no cluster.\n';
  const rows = worstFirst(results).map((result) => ({
    state: result.state,
    cells: cellsOf(result, now),
    details: explanation(result),
  }));
  const counts = STATES.flatMap((state) => {
    const { length } = results.filter((result) => result.state === state);
    return length > 0 ? `${length} ${state.toLowerCase()}` : [];
  });

  const lines = [
    ...columns(HEADINGS, rows, paint),
    '',
    `${plural(results.length, 'cluster')}: ${counts.join(', ')}.`,
  ];
  return `${lines.join('\n')}\n`;
}

function cellsOf(result: ClusterResult, now: number): string[] {
  const { cluster, state, reason, credential, notAfter, labels, source } = result;
  const expires = notAfter === undefined ? '-' : relativeTime(notAfter, now);
  const pairs = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
  return [
    cluster,
    state,
    reason,
    credential?.kind ?? '-',
    credential?.renews ? `${expires} (renews)` : expires,
    pairs.sort().join(',') || '-',
    source,
  ];
}
