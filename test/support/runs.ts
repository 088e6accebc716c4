import { randomUUID } from 'node:crypto';
import { type Client, encode, type Json } from './cluster/client.js';
import type { Operator, Outcome } from './operator.js';
import type { Pair } from './pki.js';

/**
 * Reconciles three times, a propagation delay apart, and gives the last. Any verdict will do, but a
 * run that never got to judge a certificate would prove nothing.
 */
export async function reconcilePastEveryWait(cli: Operator): Promise<Outcome> {
  for (let run = 1; ; run++) {
    const outcome = await cli.run('reconcile');
    if (outcome.results.every(({ state }) => state === 'Unreachable'))
      throw new Error(`reconcile judged nothing\n${outcome.stdout}`);
    if (run === 3) return outcome;
    cli.advance();
  }
}

/** `Healthy Valid`, for example. */
export const verdictOf = ({ result }: Outcome): string => `${result?.state} ${result?.reason}`;

export function warningsOf(...outcomes: Outcome[]): string {
  return outcomes
    .flatMap(({ results }) => results.flatMap((result: Json) => result.warnings ?? []))
    .join('\n');
}

/** The hub of a fleet whose cluster is called `main`. */
export const HUB = { kubeconfig: './kubeconfig', context: 'main' };

/** Keeps an organisation's CA in the hub, and gives the `issuer` setting that names it. */
export async function holdInHub(hub: Client, { cert, key }: Pair, name: string = randomUUID()) {
  await hub.apply(`/api/v1/namespaces/default/secrets/${name}`, 'test', {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name },
    data: { 'tls.crt': encode(cert), 'tls.key': encode(key) },
  });
  return { caSecret: `default/${name}` };
}
