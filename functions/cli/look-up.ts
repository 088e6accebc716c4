// `status` with a name from an API server's error. Only the clusters can tell whose that is, and it
// may be that of a webhook which the configuration leaves out, or of several.
import type { Cluster } from '../../lib/clusters/cluster.js';
import type { Fleet } from '../../lib/clusters/fleet.js';
import type { Config } from '../../lib/config/config.js';
import { scanCluster, type ScanOptions } from '../../lib/inspect/scan.js';
import type { Focus } from '../../lib/job/operation.js';
import { merged, type Result, withWarnings } from '../../lib/job/result.js';
import { inspectEach } from '../../lib/job/run.js';
import { idOf } from '../../lib/kube/api.js';
import type { Destination } from '../../lib/servers/caller.js';
import { aliasesOf } from '../../lib/servers/calls.js';
import { DEFAULT_WITHIN } from './command.js';

const UNCOVERED =
  'No certificate of the configuration covers all its callers, so this is what scan says of it.';

export interface LookUp extends Pick<ScanOptions, 'probing'> {
  /** The name as it was given, and with its namespace. */
  readonly names: readonly string[];
  readonly signal: AbortSignal;
  readonly status: (fleet: Fleet<Config>, focus: Focus | undefined) => Promise<Result[]>;
}

/** `known` are names that would have matched. */
export async function lookUp(
  fleet: Fleet<Config>,
  { names, probing, signal, status }: LookUp,
): Promise<{ results: Result[]; known: string[] }> {
  async function scan(
    chosen: readonly Cluster[],
    includes: (cluster: string, destination: Destination) => boolean,
  ): Promise<Result[]> {
    const options = { within: DEFAULT_WITHIN, clock: fleet.clock, probing };
    const each = await inspectEach({ ...fleet, chosen }, { kind: 'status' }, signal, (run) =>
      scanCluster(run, { ...options, includes: (one) => includes(run.cluster.name, one) }),
    );
    return each.flat();
  }
  const isAsked = (name: string): boolean => names.includes(name);
  const known = new Set<string>();
  const found: (Destination & { cluster: string })[] = [];
  // It judges no server yet, and so gives only what could not be listed.
  const gaps = await scan(fleet.chosen, (cluster, destination) => {
    const aliases = aliasesOf(destination);
    for (const alias of aliases) known.add(alias);
    if (aliases.some(isAsked)) found.push({ ...destination, cluster });
    return false;
  });

  const having = (some: readonly { cluster: string }[]): Cluster[] => {
    const clusters = new Set(some.map(({ cluster }) => cluster));
    return fleet.chosen.filter(({ name }) => clusters.has(name));
  };
  // With a namespace, it may be the name of a Certificate that nothing calls.
  const chosen = fleet.config.certManager && names.length > 1 ? fleet.chosen : having(found);
  const all = await Promise.all(
    fociFor(fleet.config, found).map((focus) => status({ ...fleet, chosen }, focus)),
  );
  const own = all.flat().filter(({ name, calls }) => isAsked(name) || calls?.aliases.some(isAsked));

  const covered = new Set(
    own.flatMap(({ cluster, calls }) => calls?.aliases.map((alias) => `${cluster} ${alias}`) ?? []),
  );
  const isLeftOut = (cluster: string, destination: Destination): boolean =>
    aliasesOf(destination).some(isAsked) &&
    !destination.callers.every(({ target }) => covered.has(`${cluster} ${target}`));
  const rest = await scan(having(found.filter((each) => isLeftOut(each.cluster, each))), isLeftOut);
  const scanned = rest.map((each) => withWarnings(each, each.calls ? [UNCOVERED] : []));
  return { results: [...merged([...gaps, ...scanned]), ...own], known: [...known] };
}

/** The certificates that may be these servers'. Where their names do not follow from that, all. */
function fociFor(
  { certificates, discovery, certManager }: Config,
  servers: readonly Destination[],
): (Focus | undefined)[] {
  if (certManager || servers.some(({ service }) => !service)) return [undefined];
  const ids = new Set(servers.map(({ id }) => id));
  const listed = certificates.filter(({ services }) =>
    services.some((each) => ids.has(idOf(each))),
  );
  const names = new Set([...listed.map(({ name }) => name), ...(discovery ? ids : [])]);
  return Array.from(names, (name) => ({ kind: 'certificate', name }));
}
