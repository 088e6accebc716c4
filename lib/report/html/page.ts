import { createHash } from 'node:crypto';
import { formatShard, type Shard } from '../../clusters/selection.js';
import { isFailure, type Result, type State, STATES } from '../../job/result.js';
import { timestamp } from '../../util/time.js';
import { plural } from '../../util/words.js';
import { inStates, soonestExpiry, worstFirst } from '../summary.js';
import { markup, type Markup } from './markup.js';
import { rowOf, type Shown } from './row.js';
import { SCRIPT } from './script.js';
import { STYLE } from './style.js';

const hash = (text: string): string =>
  `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

/** The page's own script and style, and nothing else. */
function policyFor(style: string): string {
  return [
    "default-src 'none'",
    `script-src ${hash(SCRIPT)}`,
    `style-src ${hash(style)}`,
    "base-uri 'none'",
    "form-action 'none'",
  ].join('; ');
}

export const CONTENT_SECURITY_POLICY = policyFor(STYLE);

const HEADINGS = ['State', 'Name', 'Cluster', 'Lifetime left', 'Next step', 'Reason'];

export interface PageOptions {
  readonly now: number;
  readonly shard?: Shard | undefined;
  /** Only these get rows. The heading still counts all. */
  readonly states?: readonly State[] | undefined;
}

export interface PageContent {
  readonly heading: string;
  readonly facts: string;
  readonly main: Markup | undefined;
  /** Added to the common style. It is not escaped. */
  readonly style?: string;
}

export function formatHtml(results: readonly Shown[], options: PageOptions): string {
  const { now } = options;
  const sorted = worstFirst(results);
  const facts =
    sorted.length === 0
      ? 'No sweep has ended yet, or nothing applies to the selected clusters.'
      : `${plural(new Set(sorted.map(({ cluster }) => cluster)).size, 'cluster')}. ${soonestExpiry(sorted, now) ?? ''}`;
  const main = listing(inStates(sorted, options.states), HEADINGS, (result) => rowOf(result, now));
  return pageOf({ heading: headline(sorted), facts, main }, options);
}

/** One page that loads nothing. Its script only filters: every row can be read without it. */
export function pageOf(
  { heading, facts, main, style = '' }: PageContent,
  { now, shard, states }: PageOptions,
): string {
  const title = heading + (shard ? ` in shard ${formatShard(shard)}` : '');
  return markup`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policyFor(STYLE + style)}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>${title} · certrotor</title>
<style>${{ html: STYLE + style }}</style>
</head>
<body>
<header>
<p class="brand"><b>certrotor</b> <span>as of <time>${timestamp(now)}</time></span></p>
<h1>${title}</h1>
<p class="facts">${facts}${states ? ` Only what is ${states.join(' or ')} is listed.` : ''}</p>
</header>
<main>
${main}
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

/** The table, with its filter. */
export function listing<T extends Result>(
  results: readonly T[],
  headings: readonly string[],
  row: (result: T) => Markup,
): Markup | undefined {
  if (results.length === 0) return undefined;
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
<thead><tr>${headings.map((heading) => markup`<th>${heading}</th>`)}</tr></thead>
<tbody>
${results.map(row)}</tbody>
</table>
<button id="more" type="button" hidden></button>
<p id="none" hidden>Nothing matches. Escape clears the filter.</p>`;
}
