import { randomUUID } from 'node:crypto';
import { type Client, encode, type Json } from './cluster/client.js';
import type { Operator, Outcome } from './operator.js';
import type { Pair } from './pki.js';

/** Reconciles three times, a propagation delay apart, whatever the verdicts. Gives the last. */
export async function reconcilePastEveryWait(cli: Operator): Promise<Outcome> {
  for (let run = 1; run < 3; run++) {
    await cli.run('reconcile');
    cli.advance();
  }
  return cli.run('reconcile');
}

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
