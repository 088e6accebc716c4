import type { ScanResult, ServerReport } from '../../inspect/scan.js';
import type { State } from '../../job/result.js';
import { formatDuration } from '../../util/time.js';
import { plural } from '../../util/words.js';
import { markup, type Markup } from '../html/markup.js';
import { listing, pageOf, type PageOptions } from '../html/page.js';
import { lifetime, warnings } from '../html/row.js';
import { inStates } from '../summary.js';
import { timeline } from './timeline.js';
import {
  byUrgency,
  impactOf,
  overview,
  policyOf,
  ROLES,
  type ScanReport,
  statements,
  untold,
} from './words.js';

const HEADINGS = ['State', 'Server', 'First expiry', 'Owner and renewal', 'Reason and impact'];

export function formatScanHtml(
  results: readonly ScanResult[],
  options: ScanReport & PageOptions,
): string {
  const { within } = options;
  const shown = inStates(results, options.states);
  const main = markup`${timeline(shown, within)}${listing(byUrgency(shown), HEADINGS, rowOf)}`;
  const facts = overview(results, options).join(' ');
  return pageOf({ heading: headline(results, within), facts, main, style: SCAN_STYLE }, options);
}

function headline(results: readonly ScanResult[], within: number): string {
  const count = (state: State): number => results.filter((each) => each.state === state).length;
  const [broken, due, unreachable] = [count('Broken'), count('Due'), count('Unreachable')];
  const parts = [
    broken > 0 && `${plural(broken, 'server')} failing`,
    due > 0 && `${due} due within ${formatDuration(within)}`,
    unreachable > 0 && `${unreachable} unreachable`,
  ].filter(Boolean);
  if (parts.length > 0) return parts.join(', ');
  return results.length > 0 ? 'No fault was seen' : 'No results';
}

function rowOf(result: ScanResult): Markup {
  const { cluster, kind, name, state, reason, message, server } = result;
  const searched = server ? [server.owner.name, policyOf(server)] : [];
  const words = [cluster, name, state, reason, ...searched].join(' ').toLowerCase();
  const first =
    server?.first &&
    markup`${lifetime(result, server.now)}<small>${ROLES[server.first.role]}</small>`;
  const impact =
    server &&
    markup`<p class="impact"><b>${policyOf(server)}</b> ${impactOf(server).join(' ')}</p>`;
  return markup`<tr data-state="${state}" data-words="${words}">\
<td class="state"><span>${state}</span></td>\
<td class="name"><b>${name}</b><small>${kind === 'Cluster' ? 'the whole cluster' : cluster}</small></td>\
<td class="life">${first}</td>\
<td class="owner">${server && grounds(server)}</td>\
<td class="reason"><code>${reason}</code>${message.split('\n').map((line) => markup`<p>${line}</p>`)}${impact}\
${(server?.hazards ?? []).map((hazard) => markup`<p class="advice">Hazard: ${hazard}</p>`)}\
${untold(result).map((what) => markup`<p class="advice">Not seen: ${what}.</p>`)}${warnings(result)}</td></tr>
`;
}

function grounds(server: ServerReport): Markup[] {
  return statements(server).map(
    ({ label, value, inferred, evidence }) =>
      markup`<p>${label}: <b>${value}</b>${inferred ? markup` <em>inferred</em>` : undefined}<small>${evidence}</small></p>`,
  );
}

/** What scan's page adds to the status page's. */
const SCAN_STYLE = `
.timeline {
  margin-top: 1rem; padding: .625rem 1rem; border: 1px solid var(--line); border-radius: .625rem;
  background: var(--card);
}
.timeline ol { padding: 0 }
.timeline li {
  display: grid; grid-template-columns: minmax(0, 23rem) minmax(0, 1fr) 5.5rem; gap: 0 1rem; align-items: center;
}
.timeline span { overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
.timeline small { display: inline }
.timeline b { font-size: .75rem; text-align: right }
.timeline li:first-child, figcaption { color: var(--soft); font-size: .75rem }
.timeline svg { height: 1.5rem; margin: 0; border-radius: 0; background: none; overflow: visible }
.timeline text { fill: var(--soft); text-anchor: middle }
.timeline line { stroke: var(--line) }
.timeline rect { fill: color-mix(in srgb, var(--amber) 14%, transparent) }
.timeline circle { fill: var(--tone); stroke: var(--tone); stroke-width: 2 }
.timeline .blind { fill: var(--card) }
figcaption { margin-top: .375rem }

.owner p + p, .impact { margin-top: .375rem }
.impact b, em {
  padding: 0 .35rem; border: 1px solid var(--line); border-radius: .25rem;
  font-size: .75rem; font-style: normal; white-space: nowrap;
}
em { border: 1px dashed var(--soft); color: var(--soft) }

@media (min-width: 62.01rem) {
  tr { grid-template-columns: 6.75rem minmax(0, 1.3fr) 12.5rem minmax(0, 1.7fr) minmax(0, 2.6fr) }
}
@media (max-width: 62rem) {
  .owner { grid-column: 1 / -1; order: 1 }
  .timeline li { grid-template-columns: minmax(0, 1fr) auto }
  .timeline svg { grid-area: 2 / 1 / 3 / 3; height: 1.125rem }
}
`;
