import { formatJson } from '../../lib/report/json.js';
import { formatTable } from '../../lib/report/table.js';
import { painterFor } from '../../lib/report/terminal.js';
import { untilReady } from '../../lib/sweep/ready.js';
import { formatDuration } from '../../lib/util/time.js';
import { oneLine } from '../../lib/util/words.js';
import { findScope } from '../find-config.js';
import type { CommonFlags, ExitStatus, Host } from './command.js';

export interface WaitFlags {
  readonly timeout: number;
  readonly certDir?: string;
}

export async function waitAndReport(
  name: string,
  flags: CommonFlags & WaitFlags,
  host: Host,
): Promise<ExitStatus> {
  const { stdout, stderr, clock, signal } = host;
  const { timeout, certDir, verbose } = flags;
  const { config, env, selection } = await findScope(host.env, flags);

  // Lines and no spinner: this is mostly read in a pod's log.
  let said: string | undefined;
  function onLacking(summary: string): void {
    if (summary !== said) stderr.write(`Waiting for ${oneLine(summary)}\n`);
    said = summary;
  }
  const request = { config, name, selection, certDir, timeout };
  const { results, lacking } = await untilReady({ ...request, env, clock, signal, onLacking });

  stdout.write(
    flags.output === 'json'
      ? formatJson(results)
      : formatTable(results, {
          mode: 'status',
          now: clock.now(),
          paint: painterFor(stdout, env),
          verbose,
          keepSkipped: true,
        }),
  );
  if (lacking === undefined) return 'fine';
  stderr.write(`error: not ready after ${formatDuration(timeout)}: ${oneLine(lacking)}\n`);
  return 'failed';
}
