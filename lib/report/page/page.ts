// The one page of `scan`, `status` and `/status`. It loads nothing but, under `serve`, itself again.
import { hash } from 'node:crypto';
import { formatShard, type Shard } from '../../clusters/selection.js';
import { type State, STATES } from '../../job/result.js';
import { HOUR, timestamp } from '../../util/time.js';
import { groupBy } from '../../util/values.js';
import { listOf, plural, printable } from '../../util/words.js';
import { inStates, relativeTime } from '../summary.js';
import { inPageOrder, dataOf, endOf, nameOf, rowOf, type Shown } from './rows.js';
import { runPage } from './script.js';
import { STYLE } from './style.js';

const SCRIPT = `(${runPage.toString()})()`;
const PLAIN_ROWS = 100;
const digestOf = (text: string): string => `'sha256-${hash('sha256', text, 'base64')}'`;
export const CONTENT_SECURITY_POLICY = `default-src 'none'; script-src ${digestOf(SCRIPT)}; style-src ${digestOf(STYLE)}; connect-src 'self'; base-uri 'none'; form-action 'none'`;

const escaped = (text: string): string =>
  printable(text).replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`);

export interface PageOptions {
  readonly now: number;
  /** Those that were to be looked at. */
  readonly clusters: readonly string[];
  /** Given under `serve`, whose page refreshes itself: the clusters that await their first visit. */
  readonly pending?: readonly string[];
  /** What else was not looked at. Each completes "Not looked at: …". */
  readonly gaps?: readonly string[];
  readonly shard?: Shard | undefined;
  /** Only these get rows. The heading still counts all. */
  readonly states?: readonly State[] | undefined;
}

const distinct = (results: readonly Shown[], key: 'name' | 'cluster'): string[] => [
  ...new Set(results.map((each) => each[key])),
];

/** The one that they all have, or else how many they have. */
function oneOrCount(
  results: readonly Shown[],
  key: 'name' | 'cluster',
  noun: string = key,
): string {
  const [first = '', ...others] = distinct(results, key);
  return others.length > 0 ? plural(others.length + 1, noun) : first;
}

function headline(all: readonly Shown[], { now, clusters, pending = [] }: PageOptions): string {
  const broken = inStates(all, ['Broken']);
  const failing = broken.filter(({ calls }) => calls?.areFailing);
  const [due] = inStates(all, ['Due']).flatMap((each) => (endOf(each) ? each : []));
  const unjudged = inStates(all, ['Unreachable', 'Unknown']).length;
  const where = (some: readonly Shown[]): string => `in ${oneOrCount(some, 'cluster')}`;
  if (failing.length > 0)
    return `Calls to ${oneOrCount(failing, 'name', 'server')} fail ${where(failing)}`;
  if (broken.length > 0) return `Broken: ${oneOrCount(broken, 'name')} ${where(broken)}`;
  if (pending.length > 0)
    return `Still looking: ${clusters.length - pending.length} of ${plural(clusters.length, 'cluster')} done`;
  if (due) return `${due.name} is due, and expires ${relativeTime(endOf(due) ?? now, now)}`;
  if (unjudged > 0) return `${unjudged} of ${plural(all.length, 'result')} could not be judged`;
  return all.length > 0 ? 'Nothing that was looked at is failing' : 'Nothing was found to look at';
}

function firstToExpire(all: readonly Shown[], now: number): string {
  const ends = all.flatMap((result) => {
    const end = endOf(result) ?? now;
    return end > now && !result.calls?.areFailing ? { ...result, end } : [];
  });
  const [first] = ends.sort((a, b) => a.end - b.end);
  if (!first) return '';
  const what = `${first.name} in ${first.cluster}, ${relativeTime(first.end, now)}`;
  return `<p><b>Next to fail, unless it is renewed:</b> ${escaped(what)}.</p>`;
}

function notLookedAt(all: readonly Shown[], options: PageOptions): string {
  const { now, pending = [], gaps = [], shard, states } = options;
  const counted = (count: number, noun: string, which: string): string[] =>
    count > 0 ? [`${plural(count, noun)} ${which}`] : [];
  const cutOff = inStates(all, ['Unreachable']).filter(
    ({ reason }) => reason !== 'SourceUnreachable',
  );
  const old = all.filter(({ checkedAt = now }) => now - checkedAt > HOUR);
  const parts = [
    ...counted(pending.length, 'cluster', 'not visited yet'),
    ...counted(distinct(cutOff, 'cluster').length, 'cluster', 'out of reach'),
    ...counted(old.length, 'result', 'for over an hour'),
    ...counted(inStates(all, ['Unknown']).length, 'result', 'Unknown'),
    ...counted(all.length - inStates(all, states).length, 'result', 'hidden by --state'),
    ...(shard ? [`the clusters outside shard ${formatShard(shard)}`] : []),
    ...gaps,
  ];
  return `<p><b>Not looked at:</b> ${escaped(parts.join('; ') || 'nothing')}.</p>`;
}

/** Where scripts do not run, as in a mail or a CI system's viewer, the worst rows are plain text. */
export function formatHtml(results: readonly Shown[], options: PageOptions): string {
  const { now, clusters, pending, states } = options;
  const all = inPageOrder(results);
  const shown = inStates(all, states);
  const title = escaped(headline(all, options));
  const plain = groupBy(shown, rowOf)
    .slice(0, PLAIN_ROWS)
    .map((row) => {
      const [first] = row;
      return `${first.state}: ${nameOf(first)} in ${listOf(distinct(row, 'cluster'))}\n${first.message}`;
    });
  const asOf = all.reduce((oldest, { checkedAt = now }) => Math.min(oldest, checkedAt), now);
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${CONTENT_SECURITY_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>${title} · certrotor</title>
<style>${STYLE}</style>
<body${pending ? ' data-live' : ''}>
<p id="stale" role="alert" hidden></p>
<header>
<p class="brand"><b>certrotor</b> <span>${plural(clusters.length, 'cluster')}, as of <time>${timestamp(asOf)}</time>${asOf < now ? ' or later' : ''}</span></p>
<h1>${title}</h1>${firstToExpire(all, now)}${notLookedAt(all, options)}
</header>
<main>
<form role="search" hidden>
${STATES.map((state) => `<label class="${state}"><input type="checkbox" name="state" value="${state}"><b></b> ${state}</label>`).join('')}
<input type="search" name="q" aria-label="Filter" aria-keyshortcuts="/" placeholder="Name, webhook, or the API server's error" autocomplete="off" spellcheck="false">
<select name="cluster" aria-label="Cluster"></select>
<select name="sort" aria-label="Order"><option value="">Worst first<option value="expiry">By expiry<option value="name">By name<option value="cluster">By cluster</select>
</form>
<div class="columns" aria-hidden="true"><span>State</span><span>What and where</span><span>Why</span><span>What stops</span><span>Owner</span><span>Expires</span></div>
<div id="rows"><pre>${escaped(plain.join('\n\n'))}</pre></div>
<p class="end"><output></output> <button id="more" hidden>Show more</button></p>
</main>
<script id="data" type="application/json">${JSON.stringify(dataOf(shown, clusters, now)).replaceAll('<', '\\u003c')}</script>
<script>${SCRIPT}</script>
</html>
`;
}
