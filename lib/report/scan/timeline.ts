// When each server's first certificate ends: a lane for each name, with a dot for each cluster.

import type { ScanResult } from '../../inspect/scan.js';
import { DAY, formatDuration, timestamp } from '../../util/time.js';
import { groupBy } from '../../util/values.js';
import { listOf, plural } from '../../util/words.js';
import { type Markup, markup } from '../html/markup.js';
import { relativeTime } from '../summary.js';

const LANES = 12;
const YEAR = 365 * DAY;
const TICKS = [
  { label: 'now', left: 0 },
  { label: '7d', left: 7 * DAY },
  { label: '30d', left: 30 * DAY },
  { label: '90d', left: 90 * DAY },
  { label: '1y', left: YEAR },
  { label: '10y+', left: 10 * YEAR },
];
/** Percentages of the width. */
const [EXPIRED, NOW, END] = [3, 8, 96];

interface Dot {
  readonly result: ScanResult;
  readonly notAfter: number;
  readonly left: number;
}

/** Logarithmic, since days and decades stand side by side. */
function position(left: number): number {
  if (left < 0) return EXPIRED;
  const share = Math.min(Math.log1p(left / DAY) / Math.log1p((10 * YEAR) / DAY), 1);
  return Math.round(2 * (NOW + share * (END - NOW))) / 2;
}

/** A hollow dot is a CA's end, where the certificate itself was not seen. */
function circles(lane: readonly Dot[]): Markup[] {
  const isBlind = ({ result }: Dot): boolean => result.server?.seen === 'nowhere';
  const alike = groupBy(lane, (dot) => [position(dot.left), dot.result.state, isBlind(dot)].join());
  // The soonest is drawn last, and so lies on top.
  return alike.reverse().map((dots) => {
    const [{ result, left, notAfter }] = dots;
    const where = listOf(dots.map((dot) => dot.result.cluster));
    return markup`<circle data-state="${result.state}" class="${isBlind(dots[0]) ? 'blind' : ''}" cx="${position(left)}%" cy="50%" r="5"><title>${result.state}, ${timestamp(notAfter)}: ${where}</title></circle>`;
  });
}

export function timeline(results: readonly ScanResult[], within: number): Markup | undefined {
  const dots = results
    .flatMap((result): Dot[] => {
      const { notAfter, server } = result;
      return server && notAfter !== undefined
        ? [{ result, notAfter, left: notAfter - server.now }]
        : [];
    })
    .sort((a, b) => a.left - b.left);
  const lanes = groupBy(dots, ({ result }) => result.name);
  if (lanes.length === 0) return undefined;

  // Positions are attributes, since the policy forbids inline styles.
  const grid = markup`<rect x="${NOW}%" width="${position(within) - NOW}%" height="100%"/>${TICKS.map(
    ({ left }) => markup`<line x1="${position(left)}%" x2="${position(left)}%" y2="100%"/>`,
  )}`;
  const rows = lanes.slice(0, LANES).map((lane) => {
    const [{ result, left }] = lane;
    const clusters =
      lane.length > 1 ? markup` <small>${plural(lane.length, 'cluster')}</small>` : undefined;
    return markup`<li><span>${result.name}${clusters}</span><svg aria-hidden="true">${grid}${circles(lane)}</svg><b>${relativeTime(left, 0)}</b></li>
`;
  });
  const labels = TICKS.map(
    ({ label, left }) => markup`<text x="${position(left)}%" y="70%">${label}</text>`,
  );
  const rest =
    lanes.length > LANES ? ` The ${LANES} soonest of ${lanes.length} names are shown.` : '';
  return markup`<figure class="timeline">
<ol><li aria-hidden="true"><span>First expiry</span><svg>${labels}</svg></li>
${rows}</ol>
<figcaption>The band is the next ${formatDuration(within)}. A hollow dot's certificate was not seen, and may end sooner.${rest}</figcaption>
</figure>`;
}
