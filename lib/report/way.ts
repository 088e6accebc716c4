// The way of a call, in the same words for a terminal and the page.
import type { ResultReason } from '../job/reasons.js';
import { INDENT } from '../job/remedy.js';
import type { Hop, Result, State } from '../job/result.js';
import { firstFault } from '../servers/calls.js';
import { policyOf } from '../servers/impact.js';
import { oneLine } from '../util/words.js';

const MARKS: Partial<Record<State, string>> = {
  Healthy: 'ok',
  Broken: 'fails',
  Due: 'due',
  Unknown: '?',
};
export const FIRST_FAULT = 'first fault';

export function marked(way: readonly Hop[]): (Hop & { readonly mark: string })[] {
  const first = firstFault(way);
  return way.map((hop) => ({
    ...hop,
    mark: hop === first ? FIRST_FAULT : (MARKS[hop.state] ?? '-'),
  }));
}

const BY_OWNER =
  'Have its owner repair that. If it has none, list it under certificates, and reconcile.';

/** For the reasons whose message gives only the cause. */
const ADVICE: Partial<Record<ResultReason, string>> = {
  ConnectionFailed: "Check the API server's address, and the network between it and certrotor.",
  Timeout: 'Check the network, HTTPS_PROXY and the API server, or raise requestTimeout.',
  TlsFailed: "Check the CA and the server name in the cluster's kubeconfig.",
  BadCredentials: "Mend the cluster's kubeconfig, or its entry in the source.",
  Unauthorized: "Replace the cluster's credential.",
  ServerError: "Check the API server's health.",
  BadResponse: 'Check that the address is an API server, and any proxy in front of it.',
  Unavailable: 'See why its pods are not ready, and that the caller has a port of the Service.',
  CABundleMissing: BY_OWNER,
  CABundleMismatch: BY_OWNER,
  CAExpired: BY_OWNER,
  Expired: BY_OWNER,
  NameMissing: BY_OWNER,
};

export function adviceOn({ reason, message }: Result): string[] {
  const advice = ADVICE[reason];
  return advice && !message.includes(`\n${INDENT}`) ? [advice] : [];
}

export const labelled = (label: string, text: string): string =>
  oneLine(`${label}:`.padEnd('Not seen: '.length) + text);

export function wayLines(result: Result): string[] {
  const lines = marked(result.calls?.way ?? []).map(({ mark, part, name, note }) => {
    const head = `${(mark === FIRST_FAULT ? `>> ${mark}` : mark).padStart(14)}  ${part.padEnd(9)}`;
    return oneLine(`${head}  ${[name, note].filter(Boolean).join(': ')}`);
  });
  return [...adviceOn(result), ...(lines.length > 0 ? ['The way of the call:', ...lines] : [])];
}

/** With what stops and who owns it, which `scan` tells at more length. */
export function callLines(result: Result): string[] {
  const { calls } = result;
  if (!calls || calls.way.length === 0) return adviceOn(result);
  return [
    labelled('Impact', `${policyOf(calls.failsClosed)}. ${calls.impact.join(' ')}`),
    labelled('Owner', calls.owner),
    ...wayLines(result),
  ];
}
