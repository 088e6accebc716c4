import { createHash } from 'node:crypto';
import { formatShard, type Shard } from '../../clusters/shard.js';
import { isFailure, STATES } from '../../job/result.js';
import { timestamp } from '../../util/time.js';
import { plural } from '../../util/words.js';
import { soonestExpiry, worstFirst } from '../summary.js';
import { markup, type Markup } from './markup.js';
import { rowOf, type Shown } from './row.js';
import { SCRIPT } from './script.js';
import { STYLE } from './style.js';

const hash = (text: string): string =>
  `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

/** The page's own script and style, and nothing else. */
export const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  `script-src ${hash(SCRIPT)}`,
  `style-src ${hash(STYLE)}`,
  "base-uri 'none'",
  "form-action 'none'",
].join('; ');

/** One page that loads nothing. Its script only filters: every row can be read without it. */
export function formatHtml(
  results: readonly Shown[],
  { now, shard }: { readonly now: number; readonly shard?: Shard | undefined },
): string {
  const sorted = worstFirst(results);
  const title = headline(sorted) + (shard ? ` in shard ${formatShard(shard)}` : '');
  const facts =
    sorted.length === 0
      ? 'No sweep has ended yet, or nothing applies to the selected clusters.'
      : `${plural(new Set(sorted.map(({ cluster }) => cluster)).size, 'cluster')}. ${soonestExpiry(sorted, now) ?? ''}`;
  return markup`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${CONTENT_SECURITY_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>${title} · certrotor</title>
<style>${{ html: STYLE }}</style>
</head>
<body>
<header>
<p class="brand"><b>certrotor</b> <span>as of <time>${timestamp(now)}</time></span></p>
<h1>${title}</h1>
<p class="facts">${facts}</p>
</header>
<main>
${sorted.length > 0 ? listing(sorted, now) : undefined}
</main>
<script>${{ html: SCRIPT }}</script>
</body>
</html>
`.html;
}

function headline(results: readonly Shown[]): string {
  if (results.length === 0) return 'No results';
  const { length } = results.filter(isFailure);
  if (length === 0) return 'Nothing is failing';
  return `${number(length)} of ${number(results.length)} ${length === 1 ? 'needs' : 'need'} attention`;
}

function number(count: number): string {
  return count.toLocaleString('en');
}

function listing(results: readonly Shown[], now: number): Markup {
  const toggles = STATES.flatMap((state) => {
    const { length } = results.filter((result) => result.state === state);
    if (length === 0) return [];
    return markup`<button type="button" data-state="${state}" aria-pressed="false"><b>${number(length)}</b> ${state}</button>`;
  });
  return markup`<div id="filter" role="search" hidden>
<div class="states" role="group" aria-label="Show only these states">${toggles}</div>
<input type="search" aria-label="Filter" aria-keyshortcuts="/" title="Press / to filter, and Escape to clear" placeholder="Filter by cluster, name or reason" autocomplete="off" spellcheck="false">
<output></output>
</div>
<table>
<thead><tr><th>State</th><th>Name</th><th>Cluster</th><th>Lifetime left</th><th>Next step</th><th>Reason</th></tr></thead>
<tbody>
${results.map((result) => rowOf(result, now))}</tbody>
</table>
<button id="more" type="button" hidden></button>
<p id="none" hidden>Nothing matches. Escape clears the filter.</p>`;
}
