import { GRANT_RIGHTS } from '../../job/permission.js';
import type { ResultReason } from '../../job/reasons.js';
import { type Result, storedOf } from '../../job/result.js';
import { roughly, timestamp } from '../../util/time.js';
import { expiryOf, relativeTime } from '../summary.js';
import { type Markup, markup } from './markup.js';

/** What to do, for the reasons whose message gives only the cause. */
const ADVICE: Partial<Record<ResultReason, string>> = {
  ConnectionFailed: "Check the API server's address, and the network between it and certrotor.",
  Timeout:
    'Check the network, HTTPS_PROXY and the load on the API server, or raise requestTimeout.',
  TlsFailed: "Check the CA and the server name in the cluster's kubeconfig.",
  BadCredentials: "Mend the cluster's kubeconfig, or its entry in the source.",
  Unauthorized: "Replace the cluster's credential. certrotor clusters shows when it ends.",
  Forbidden: `${GRANT_RIGHTS}.`,
  ServerError: "Check the API server's health. The next reconcile tries again.",
  BadResponse: 'Check that the address is an API server, and any proxy in front of it.',
  TargetUnwritable: `Exempt certrotor from the policy, or give it the right. ${GRANT_RIGHTS}.`,
  DiscoveryIncomplete: `${GRANT_RIGHTS}, so that every target can be seen.`,
  RestartFailed: `Check the names under restart. ${GRANT_RIGHTS}.`,
  NamespaceMissing: 'Install the product, or leave this cluster out with clusterSelector.',
};

const STEPS = ['Stage', 'Switch', 'Retire'] as const;
/** The share of a lifetime below which its bar is red, whatever the state. */
const NEARLY_OVER = 0.1;

export interface Shown extends Result {
  /** For a result that is older than the page. */
  readonly checkedAt?: number;
}

export function rowOf(result: Shown, now: number): Markup {
  const { cluster, kind, name, state, reason, checkedAt } = result;
  const checked =
    checkedAt === undefined
      ? undefined
      : markup`<small>checked ${roughly(now - checkedAt)} ago</small>`;
  const words = [cluster, kind, name, state, reason].join(' ').toLowerCase();
  return markup`<tr data-state="${state}" data-words="${words}">\
<td class="state"><span>${state}</span></td>\
<td class="name"><b>${name}</b>${kind === 'Certificate' ? undefined : markup`<small>${kind}</small>`}</td>\
<td class="cluster">${cluster}${checked}</td>\
<td class="life">${lifetime(result, now)}</td>\
<td class="steps">${steps(result, now)}</td>\
<td class="reason">${explanation(result)}${warnings(result)}</td></tr>
`;
}

export function lifetime(result: Result, now: number): Markup | undefined {
  const [notBefore, notAfter] = [result.notBefore, expiryOf(result)];
  if (notAfter === undefined) return undefined;
  const text = notAfter > now ? roughly(notAfter - now) : `expired ${relativeTime(notAfter, now)}`;
  const end = timestamp(notAfter);
  const label = markup`<b>${text}</b> <time datetime="${end}" title="${end}">${end.slice(0, 10)}</time>`;
  if (notBefore === undefined || notBefore >= notAfter) return label;
  const left = Math.min(Math.max((notAfter - now) / (notAfter - notBefore), 0), 1);
  const percent = Math.ceil(left * 100);
  // The width is an attribute, since the policy forbids inline styles.
  return markup`${label}<svg class="${left < NEARLY_OVER ? 'low' : ''}" role="img" aria-label="${percent}% of its lifetime is left"><rect width="${percent}%" height="100%"/></svg>`;
}

function steps(result: Result, now: number): Markup | undefined {
  const { step, resumeAt } = result;
  const { state } = storedOf(result);
  if (!step) return undefined;
  const next = STEPS.indexOf(step);
  const dots = STEPS.map(
    (_, index) => markup`<i class="${index < next ? 'done' : index === next ? 'next' : ''}"></i>`,
  );
  const waits = state === 'Rotating' && resumeAt !== undefined && resumeAt > now;
  return markup`<span role="img" aria-label="Next is step ${next + 1} of ${STEPS.length}:">${dots}</span>${step}${waits ? markup`<small>${relativeTime(resumeAt, now)}</small>` : undefined}`;
}

function explanation({ state, reason, message }: Result): Markup {
  if (state === 'Healthy' && ['Valid', 'Synced'].includes(reason))
    return markup`<span>${message}</span>`;
  const [first, ...rest] = message.trimEnd().split('\n');
  const advice = ADVICE[reason];
  return markup`<code>${reason}</code><p>${first}</p>\
${asWritten(rest)}\
${advice === undefined ? undefined : markup`<p class="advice">${advice}</p>`}`;
}

export function warnings({ warnings = [] }: Result): Markup[] {
  return warnings.map((warning) => {
    const [first, ...rest] = warning.split('\n');
    return markup`<p class="advice">Warning: ${first}</p>${asWritten(rest)}`;
  });
}

function asWritten(lines: readonly string[]): Markup | undefined {
  return lines.length > 0 ? markup`<pre>${lines.join('\n')}</pre>` : undefined;
}
