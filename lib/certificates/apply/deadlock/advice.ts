// How to get out of a deadlock by hand.
import { kubectl } from '../../../job/remedy.js';
import type { Caller } from '../../../servers/caller.js';
import type { CertificateSpec } from '../../spec.js';

export function setFailurePolicy(
  webhooks: readonly Caller[],
  failurePolicy: 'Ignore' | 'Fail',
): string[] {
  return webhooks.map(({ source, webhook }) => {
    const patch = JSON.stringify({ webhooks: [{ name: webhook, failurePolicy }] });
    return kubectl('patch', source.kind.toLowerCase(), source.name, '-p', patch);
  });
}

export function wayOut({ breakDeadlock }: CertificateSpec): string {
  return `${breakDeadlock ? 'Temporarily bypassing the webhook did not help' : 'With breakDeadlock: true certrotor gets out by itself'}. To get out by hand, run:`;
}
