import { loadFleet } from '../../lib/clusters/fleet.js';
import { matchingClusters } from '../../lib/clusters/selection.js';
import type { Config } from '../../lib/config/config.js';
import { outpaced } from '../../lib/config/pace.js';
import { certificateOf, modeOf, type Operation } from '../../lib/job/operation.js';
import { isFailure, type Result } from '../../lib/job/result.js';
import { formatCsv } from '../../lib/report/csv.js';
import { formatHtml } from '../../lib/report/page/page.js';
import { formatJson } from '../../lib/report/json.js';
import { inStates } from '../../lib/report/summary.js';
import { formatTable } from '../../lib/report/table.js';
import { isInteractive, painterFor, statusLine } from '../../lib/report/terminal.js';
import { unlistedWebhooks } from '../../lib/sweep/coverage.js';
import { type NamedCertificate, requireCertificate } from '../../lib/sweep/job-config.js';
import { sweepAndRollOut } from '../../lib/sweep/rollout/rollout.js';
import { collect, type SweepProgress } from '../../lib/sweep/sweep.js';
import { UsageError } from '../../lib/util/errors.js';
import { matchesSelector } from '../../lib/util/selector.js';
import { roughly } from '../../lib/util/time.js';
import { plural } from '../../lib/util/words.js';
import { findScope } from '../find-config.js';
import {
  type CommonFlags,
  type ExitStatus,
  type Host,
  type Narrowing,
  scanProbing,
} from './command.js';
import type { LookUp } from './look-up.js';
import {
  isAboutAll,
  leftOut,
  namespacesOf,
  noteHiddenFailures,
  qualified,
  requireMatch,
} from './narrowing.js';
import { passOn } from './pass-on.js';
import { refuseShardedRollout } from './shardable.js';
import { subjectNamed } from './subject.js';

/** What every command comes down to. The checks of usage come before the first write. */
export async function sweepAndReport(
  operation: Operation,
  flags: CommonFlags,
  host: Host,
  narrowing: Narrowing = {},
): Promise<ExitStatus> {
  const { stdout, stderr, clock, signal } = host;
  const { name, namespace, states } = narrowing;
  const { config, env, selection } = await findScope(host.env, flags);
  const inWaves = operation.kind === 'request' && operation.inWaves;
  if (inWaves && !config.rollout?.waves)
    throw new UsageError('--waves needs rollout.waves in the configuration');
  if (operation.kind === 'reconcile' || inWaves) refuseShardedRollout(config, flags.shard);
  const mode = modeOf(operation);
  const written = certificateOf(operation);
  const chosen = written === undefined ? undefined : managedCertificate(config, written);
  const subject = name === undefined ? undefined : subjectNamed(config, name, namespace);
  const named = chosen ?? subject;
  const fleet = await loadFleet(config, { env, clock }, selection, flags.shard);
  // It is no mistake if the clusters that have the certificate are all in other shards.
  const selected = matchingClusters(fleet.all, selection);
  if (
    named &&
    !selected.some(
      ({ labels, unreadable }) => unreadable ?? matchesSelector(named.clusterSelector, labels),
    )
  ) {
    throw new UsageError(
      `no selected cluster has "${named.name}"; check its clusterSelector, the clusters' labels, --cluster and --selector`,
    );
  }

  const tell =
    mode === 'apply' && !operation.kind.startsWith('cleanup')
      ? passOn(config, host, { ...flags, selection }, operation.kind === 'reconcile')
      : undefined;
  const line = isInteractive(stderr, env) ? statusLine(stderr) : undefined;
  const onProgress = (progress: SweepProgress): void =>
    line?.show(() => describe(progress, clock.now()));
  const status: LookUp['status'] = (part, focus) =>
    collect(
      sweepAndRollOut(
        part,
        operation.kind === 'status' && subject ? { ...operation, focus } : operation,
        { signal, onProgress },
      ),
    );
  const alias = subject && !subject.focus ? subject.name : undefined;
  async function judge(): Promise<{ results: Result[]; known: string[] }> {
    if (!alias) return { results: await status(fleet, subject?.focus), known: [] };
    const given = operation.kind === 'status' ? operation.probing : undefined;
    const probing = scanProbing(given, config.live);
    const names = [...new Set([alias, qualified(alias, namespace)])];
    const { lookUp } = await import('./look-up.js');
    return lookUp(fleet, { names, probing, signal, status });
  }
  const { results: all, known } = await judge().finally(() => line?.clear());

  if (
    named &&
    !flags.shard &&
    all.every(({ reason }) => reason === 'NotDiscovered') &&
    all.length > 0
  )
    throw new UsageError(
      `no "${named.name}" is found in any selected cluster; certrotor status lists what is`,
    );

  const { output, shard, verbose } = flags;
  const where = (result: Result): string[] => namespacesOf(result, config.certificates);
  const results = all.filter(
    (result) => namespace === undefined || isAboutAll(result) || where(result).includes(namespace),
  );
  if ((namespace ?? alias) !== undefined)
    requireMatch(
      results,
      narrowing,
      { names: known, namespaces: all.flatMap(where) },
      { shard, stderr },
    );

  const now = clock.now();
  const shown = inStates(results, states);
  const keepSkipped =
    (mode === 'apply' && operation.kind !== 'reconcile') ||
    named !== undefined ||
    (namespace ?? states) !== undefined;
  const paint = painterFor(stdout, env);
  if (output === 'json' || output === 'yaml') stdout.write(formatJson(shown, output));
  else if (output === 'csv') stdout.write(formatCsv(shown));
  else if (output === 'html') {
    const gaps = [...leftOut(fleet, narrowing), ...(name ? [] : unlistedWebhooks(config))];
    const clusters = fleet.chosen.map((each) => each.name);
    stdout.write(formatHtml(results, { now, clusters, gaps, shard, states }));
  } else
    stdout.write(
      formatTable(results, {
        mode,
        now,
        paint,
        verbose,
        wide: output === 'wide',
        keepSkipped,
        isNamed: subject !== undefined,
        states,
      }),
    );

  noteHiddenFailures(results, narrowing, stderr);
  await tell?.(results);
  // To refuse before the work would have every certificate expire, and not only that one.
  const schedule = operation.kind === 'reconcile' && operation.schedule;
  const lag = schedule && outpaced(config, schedule.interval);
  if (lag) throw new UsageError(`--schedule ${lag}`);
  const counts = (result: Result): boolean =>
    !(result.failsNoHook && operation.kind === 'reconcile');
  return results.filter(counts).some(isFailure) ? 'failed' : 'fine';
}

function managedCertificate(config: Config, name: string): NamedCertificate {
  const certificate = requireCertificate(config, name);
  if (certificate.mode === 'monitor') {
    throw new UsageError(`"${name}" has mode: monitor, which never writes; set mode: manage first`);
  }
  return certificate;
}

function describe({ total, done, waiting, resumeAt }: SweepProgress, now: number): string {
  const count = `${done} of ${plural(total, 'cluster')} done`;
  if (resumeAt === undefined) return count;
  const left = roughly(Math.max(resumeAt - now, 0));
  if (waiting === 0) return `${count}; the wave soaks for ${left}`;
  return `${count}; ${waiting} waiting for new trust to spread or for their pods, next in ${left}`;
}
