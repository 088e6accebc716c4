import type { Labels } from '../util/selector.js';
import { timestamp } from '../util/time.js';
import { STATES } from './result.js';
import type { Result } from './result.js';
import { relativeTime } from './summary.js';
import { oneLine, plural, printable } from './terminal.js';
import type { Colour, Paint } from './terminal.js';

export interface MissingPermission {
  readonly verb: string;
  readonly group: string;
  readonly resource: string;
  readonly namespace?: string;
  readonly name?: string;
}

/** The verdict on our access to one cluster. `notAfter` is the end of the credential. */
export interface ClusterResult extends Result {
  readonly kind: 'Cluster';
  readonly source: string;
  readonly labels: Labels;
  readonly reachable: boolean;
  /** Omitted: the cluster could not be asked. */
  readonly missingPermissions?: readonly MissingPermission[];
  /** Omitted: none could be had. */
  readonly credential?: { readonly kind: string; readonly renews: boolean };
}

const HEADINGS = ['CLUSTER', 'STATE', 'REASON', 'CREDENTIAL', 'EXPIRES', 'LABELS', 'SOURCE'];
const STATE_COLUMN = HEADINGS.indexOf('STATE');
const COLOURS: Partial<Record<Result['state'], Colour>> = { Healthy: 'green', Due: 'yellow' };

const natural = new Intl.Collator('en', { numeric: true });

function inOrder(results: readonly ClusterResult[]): ClusterResult[] {
  return results.toSorted(
    (a, b) =>
      STATES.indexOf(a.state) - STATES.indexOf(b.state) || natural.compare(a.cluster, b.cluster),
  );
}

/** Fields are picked one by one: whatever is printed here is a public interface. */
export function formatClustersJson(results: readonly ClusterResult[]): string {
  const published = inOrder(results).map(({ credential, notAfter, ...result }) => ({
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
  // JSON.stringify leaves these as they are, and a terminal would obey them.
  const json = JSON.stringify({ results: published }, null, 2).replace(
    /[\x7f-\x9f\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
  return `${json}\n`;
}

export function formatClustersTable(
  results: readonly ClusterResult[],
  { now, paint }: { readonly now: number; readonly paint: Paint },
): string {
  if (results.length === 0) return 'The sources hold no cluster.\n';
  const rows = inOrder(results).map((result) => ({ result, cells: cellsOf(result, now) }));
  const widths = HEADINGS.map((heading, column) =>
    rows.reduce((width, { cells }) => Math.max(width, cells[column]?.length ?? 0), heading.length),
  );
  const pad = (cells: readonly string[]): string[] =>
    cells.map((cell, column) => cell.padEnd(widths[column] ?? 0));
  const counts = STATES.flatMap((state) => {
    const { length } = results.filter((result) => result.state === state);
    return length > 0 ? `${length} ${state.toLowerCase()}` : [];
  });

  const lines = [
    paint('bold', pad(HEADINGS).join('  ').trimEnd()),
    ...rows.flatMap(({ result, cells }) => [
      pad(cells)
        .map((cell, column) =>
          column === STATE_COLUMN ? paint(COLOURS[result.state] ?? 'red', cell) : cell,
        )
        .join('  ')
        .trimEnd(),
      ...(result.state === 'Healthy' ? [] : printable(result.message).trimEnd().split('\n')).map(
        (line) => `    ${line}`,
      ),
    ]),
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
  ].map(oneLine);
}
