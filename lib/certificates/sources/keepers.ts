// A caBundle that asks for injection has one keeper, even where a listed certificate calls it its own.
import { callersIn } from '../../servers/inventory.js';
import { type CertificateSpec, injectionOf, keeps } from '../spec.js';
import type { CertificateSource, SourceRun } from './source.js';

/** The listed certificates. They leave such a caBundle alone, unless they take over one that nothing injects. */
export async function besideInjection(
  run: SourceRun,
  { injected }: Pick<CertificateSource, 'injected'> = {},
): Promise<readonly CertificateSpec[]> {
  if (!injected) return run.neighbours;
  // The certificates and the search meet a failure again, and report it.
  const free = await uninjected(run, injected).catch((): string[] => []);
  return run.neighbours.map((spec) => ({
    ...spec,
    leavesInjected: ({ target }) => !(spec.takeOver && free.includes(target)),
  }));
}

/** The targets of those that take over, whose annotation leads nowhere. */
async function uninjected(
  run: SourceRun,
  injected: NonNullable<CertificateSource['injected']>,
): Promise<string[]> {
  const takers = run.neighbours.filter(({ takeOver }) => takeOver);
  const contested = (takers.length > 0 ? callersIn(await run.view.inventory()) : []).filter(
    (caller) =>
      injectionOf(caller.source.metadata.annotations) && takers.some((spec) => keeps(spec, caller)),
  );
  if (contested.length === 0) return [];
  const kept = new Set((await injected(run)).map(({ target }) => target));
  return contested.map(({ target }) => target).filter((target) => !kept.has(target));
}
