// How to get out of a deadlock by hand.
import type { Caller } from '../../../servers/caller.js';
import { shellQuote } from '../../../util/words.js';
import type { CertificateSpec } from '../../spec.js';

export function kubectlLine(cluster: string, ...words: string[]): string {
  return `  ${['kubectl', '--context', cluster, ...words].map(shellQuote).join(' ')}`;
}

export function setFailurePolicy(
  cluster: string,
  webhooks: readonly Caller[],
  failurePolicy: 'Ignore' | 'Fail',
): string[] {
  return webhooks.map(({ source, webhook }) => {
    const patch = JSON.stringify({ webhooks: [{ name: webhook, failurePolicy }] });
    return kubectlLine(cluster, 'patch', source.kind.toLowerCase(), source.name, '-p', patch);
  });
}

export function wayOut({ breakDeadlock }: CertificateSpec): string {
  return `${breakDeadlock ? 'Temporarily bypassing the webhook did not help' : 'With breakDeadlock: true certrotor gets out by itself'}. To get out by hand, run:`;
}
