import { namespaceIn } from '../../lib/certificates/sources/names.js';
import { loadFleet } from '../../lib/clusters/fleet.js';
import { scanCluster } from '../../lib/inspect/scan.js';
import { isFailure } from '../../lib/job/result.js';
import { inspectEach } from '../../lib/job/run.js';
import { formatHtml } from '../../lib/report/page/page.js';
import { formatScanCsv, formatScanJson } from '../../lib/report/scan/data.js';
import { formatScanTable, notesOf } from '../../lib/report/scan/table.js';
import { inStates } from '../../lib/report/summary.js';
import { isInteractive, painterFor, statusLine } from '../../lib/report/terminal.js';
import type { Destination } from '../../lib/servers/caller.js';
import { globMatcher } from '../../lib/util/glob.js';
import { plural } from '../../lib/util/words.js';
import {
  type CommonFlags,
  type ExitStatus,
  type Host,
  type Narrowing,
  probingFor,
  scanProbing,
} from './command.js';
import { findSettings } from './fleet-settings.js';
import { leftOut, noteHiddenFailures, requireMatch, serverMatcher } from './narrowing.js';

export interface ScanFlags {
  readonly within: number;
  readonly live?: boolean;
  readonly dial?: readonly string[];
}

export async function scan(
  flags: CommonFlags & ScanFlags,
  narrowing: Narrowing,
  host: Host,
): Promise<ExitStatus> {
  const { stdout, stderr, clock, signal } = host;
  const { shard, within, output, dial = [] } = flags;
  const { config: settings, env, selection } = await findSettings(flags, host.env);
  const fleet = await loadFleet(settings, { env, clock }, selection, shard);
  const { chosen } = fleet;
  const probing = scanProbing(probingFor(flags.live), settings.live);
  const isAsked = serverMatcher(narrowing, settings.certificates ?? []);
  const servers = new Set<string>();
  function includes(destination: Destination): boolean {
    servers.add(destination.id);
    return isAsked(destination);
  }
  const options = { within, clock, probing, mayDial: globMatcher(dial), includes };

  const line = isInteractive(stderr, env) ? statusLine(stderr) : undefined;
  let done = 0;
  line?.show(() => `${done} of ${plural(chosen.length, 'cluster')} done`);
  const each = inspectEach(fleet, { kind: 'status' }, signal, (run) =>
    scanCluster(run, options).finally(() => done++),
  );
  const results = (await each.finally(() => line?.clear())).flat();

  const names = [...servers];
  const namespaces = names.flatMap((id) => namespaceIn(id) ?? []);
  requireMatch(results, narrowing, { names, namespaces }, { shard, stderr });

  const { name, namespace, states } = narrowing;
  const shown = inStates(results, states);
  const isNarrowed = (name ?? namespace) !== undefined;
  const about = { now: clock.now(), within, clusters: chosen.length, states, isNarrowed };
  const verbose = flags.verbose === true || output === 'wide';
  if (output === 'json' || output === 'yaml') stdout.write(formatScanJson(shown, output));
  else if (output === 'csv') stdout.write(formatScanCsv(shown));
  else if (output === 'html') {
    const unread = results.filter(({ server }) => server?.isSecretUnread).length;
    const gaps = [
      ...leftOut(fleet, narrowing),
      ...(unread > 0 ? [`the Secret of ${plural(unread, 'server')}`] : []),
    ];
    const noted = results.map((result) => ({ ...result, notes: notesOf(result) }));
    stdout.write(
      formatHtml(noted, { ...about, clusters: chosen.map((each) => each.name), shard, gaps }),
    );
  } else
    stdout.write(
      formatScanTable(results, {
        ...about,
        verbose,
        isNamed: name !== undefined,
        paint: painterFor(stdout, env),
      }),
    );
  noteHiddenFailures(results, narrowing, stderr);
  return results.some(isFailure) ? 'failed' : 'fine';
}
