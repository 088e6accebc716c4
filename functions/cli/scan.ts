import { loadFleet } from '../../lib/clusters/fleet.js';
import { scanCluster } from '../../lib/inspect/scan.js';
import { isFailure } from '../../lib/job/result.js';
import { inspectEach } from '../../lib/job/run.js';
import { formatScanCsv, formatScanJson } from '../../lib/report/scan/data.js';
import { formatScanHtml } from '../../lib/report/scan/page.js';
import { formatScanTable } from '../../lib/report/scan/table.js';
import { isInteractive, painterFor, statusLine } from '../../lib/report/terminal.js';
import { globMatcher } from '../../lib/util/glob.js';
import { plural } from '../../lib/util/words.js';
import { type CommonFlags, type ExitStatus, type Host, probingFor } from './command.js';
import { findSettings } from './fleet-settings.js';

export interface ScanFlags {
  readonly within: number;
  readonly live?: boolean;
  readonly dial?: readonly string[];
}

export async function scan(flags: CommonFlags & ScanFlags, host: Host): Promise<ExitStatus> {
  const { stdout, stderr, clock, signal } = host;
  const { shard, within, output, verbose, dial = [] } = flags;
  const { config: settings, env, selection } = await findSettings(flags, host.env);
  const fleet = await loadFleet(settings, { env, clock }, selection, shard);
  const { chosen } = fleet;
  const probing = probingFor(flags.live) ?? (settings.live === false ? 'never' : 'always');
  const options = { within, clock, probing, mayDial: globMatcher(dial) };

  const line = isInteractive(stderr, env) ? statusLine(stderr) : undefined;
  let done = 0;
  line?.show(() => `${done} of ${plural(chosen.length, 'cluster')} done`);
  const each = inspectEach(fleet, { kind: 'status' }, signal, (run) =>
    scanCluster(run, options).finally(() => done++),
  );
  const results = (await each.finally(() => line?.clear())).flat();

  const about = { now: clock.now(), within, clusters: chosen.length };
  if (output === 'json') stdout.write(formatScanJson(results));
  else if (output === 'csv') stdout.write(formatScanCsv(results));
  else if (output === 'html') stdout.write(formatScanHtml(results, { ...about, shard }));
  else
    stdout.write(formatScanTable(results, { ...about, verbose, paint: painterFor(stdout, env) }));
  return results.some(isFailure) ? 'failed' : 'fine';
}
