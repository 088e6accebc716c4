import { setTimeout } from 'node:timers/promises';
import { certificatesIn, DAY } from '../support/pki.js';
import { startServe } from '../support/serve.js';
import { LONG_LIVED, type Fleet, type Shop } from './fleet.js';

/** Twice the life of a short leaf, whose CA must stay until it has expired. */
const PATIENCE = 150_000;

export interface Convergence {
  /** The certificates that did not come to rest. */
  readonly restless: readonly string[];
  /** The results of the last run that are not Healthy. */
  readonly unhealthy: readonly string[];
  readonly healthy: number;
  /** What the API servers received from the last run. */
  readonly requests: number;
  readonly writes: number;
}

/** The pod serves the Secret's leaf, and every target trusts one long-lived CA and no other. */
async function isAtRest(shop: Shop): Promise<boolean> {
  const { cert, ca } = await shop.stored();
  const alone = [cert, ca, ...(await shop.bundles())]
    .map(certificatesIn)
    .every(
      ([first, ...others]) =>
        first && others.length === 0 && Date.parse(first.validTo) > Date.now() + DAY,
    );
  return alone && shop.pod.serving() === cert;
}

/** Short lifetimes never rest, so this moves the fleet to long ones, and lets it settle. */
export async function converge({ shops, cli, configure, audited }: Fleet): Promise<Convergence> {
  await configure(LONG_LIVED);
  const serve = await startServe([], cli);
  const deadline = Date.now() + PATIENCE;
  let restless: readonly Shop[] = shops;
  while (restless.length > 0 && Date.now() < deadline) {
    await setTimeout(1000);
    const atRest = await Promise.all(shops.map(isAtRest));
    restless = shops.filter((_, index) => !atRest[index]);
  }
  await serve.stop();

  // The record may still have to forget the CA that was dropped last.
  await cli.run('reconcile');
  const before = await audited();
  const { results } = await cli.run('reconcile');
  const after = await audited();
  const unhealthy = results
    .filter(({ state }) => state !== 'Healthy')
    .map(({ cluster, name, state, message }) => `${cluster}/${name} is ${state}: ${message}`);
  return {
    restless: restless.map(({ label }) => label),
    unhealthy,
    healthy: results.length - unhealthy.length,
    requests: after.requests - before.requests,
    writes: after.writes - before.writes,
  };
}
