// `status` with a name from an API server's error. Only the clusters can tell whose that is, and it
// may be that of a webhook which the configuration leaves out, or of several.
import type { Fleet } from '../../lib/clusters/fleet.js';
import { scanCluster, type ScanOptions, type ScanResult } from '../../lib/inspect/scan.js';
import { type Result, withWarnings } from '../../lib/job/result.js';
import { inspectEach } from '../../lib/job/run.js';
import { aliasesOf } from '../../lib/servers/calls.js';
import { DAY } from '../../lib/util/time.js';
import { groupBy } from '../../lib/util/values.js';

const UNCOVERED =
  'No certificate of the configuration covers all its callers, so this is what scan says of it.';

export async function scanFor(
  alias: string,
  fleet: Fleet,
  probing: ScanOptions['probing'],
  signal: AbortSignal,
): Promise<ScanResult[]> {
  const options: ScanOptions = {
    within: 30 * DAY,
    clock: fleet.clock,
    probing,
    includes: (destination) => aliasesOf(destination).includes(alias),
  };
  return (
    await inspectEach(fleet, { kind: 'status' }, signal, (run) => scanCluster(run, options))
  ).flat();
}

/** The results that answer to one of these names, and the scan's wherever they leave a caller out. */
export function calledAs(
  names: readonly string[],
  all: readonly Result[],
  scanned: readonly ScanResult[],
): Result[] {
  const own = all.filter(({ name, calls }) =>
    names.some((each) => each === name || calls?.aliases.includes(each)),
  );
  const covered = new Map(
    groupBy(own, ({ cluster }) => cluster).map((some) => [
      some[0].cluster,
      new Set(some.flatMap(({ calls }) => calls?.aliases ?? [])),
    ]),
  );
  const rest = scanned.filter(
    ({ cluster, server }) =>
      !server?.callers.every(({ target }) => covered.get(cluster)?.has(target)),
  );
  return [...own, ...rest.map((each) => withWarnings(each, each.server ? [UNCOVERED] : []))];
}
