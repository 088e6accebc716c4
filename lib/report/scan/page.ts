import type { ScanResult, ServerReport } from '../../inspect/scan.js';
import type { State } from '../../job/result.js';
import { formatDuration } from '../../util/time.js';
import { plural } from '../../util/words.js';
import { markup, type Markup } from '../html/markup.js';
import { listing, pageOf, type PageOptions } from '../html/page.js';
import { lifetime, warnings } from '../html/row.js';
import { SCAN_STYLE } from './style.js';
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
  const main = markup`${timeline(results, within)}${listing(byUrgency(results), HEADINGS, rowOf)}`;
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
