import { createSources } from '../bundles/sources.js';
import type { BundleSource, TrustBundle } from '../bundles/spec.js';
import type { Run, Sweep } from '../job/run.js';
import type { Bundle } from '../pki/bundle.js';
import { oncePer } from '../util/memo.js';

// An issuer's CA certificates are read as a trust bundle is, but written nowhere.

const sourcesOf = oncePer((sweep: Sweep) => createSources(sweep, []));

/** `key` is where the configuration names it. */
export function caSource(key: string, source: BundleSource): TrustBundle {
  const target = { kind: 'Secret', name: key, key: 'ca.crt' } as const;
  return { name: key, sources: [source], filterExpired: true, target };
}

/** Those that have not expired, or why there are none. */
export async function readCaSource(source: TrustBundle, run: Run): Promise<Bundle | string> {
  const content = await sourcesOf(run.sweep).content(source, run);
  return content.usable ? content.certificates : `${source.name}: ${content.problem.message}`;
}
