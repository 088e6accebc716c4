import type { CertificateSpec } from '../../lib/certificates/plan/spec.js';
import { loadFleet } from '../../lib/clusters/fleet.js';
import { matchingClusters } from '../../lib/clusters/load.js';
import type { Config } from '../../lib/config/config.js';
import { modeOf, type Operation } from '../../lib/job/operation.js';
import { isFailure } from '../../lib/job/result.js';
import { formatHtml } from '../../lib/report/html/page.js';
import { formatJson } from '../../lib/report/json.js';
import { formatTable } from '../../lib/report/table.js';
import { isInteractive, painterFor, statusLine } from '../../lib/report/terminal.js';
import { sweepAndRollOut } from '../../lib/sweep/rollout.js';
import { collect, type SweepProgress } from '../../lib/sweep/sweep.js';
import { UsageError } from '../../lib/util/errors.js';
import { matchesSelector } from '../../lib/util/selector.js';
import { roughly } from '../../lib/util/time.js';
import { plural, suggest } from '../../lib/util/words.js';
import { findConfig } from '../find-config.js';
import type { CommonFlags, ExitStatus, Host } from './command.js';
import { passOn } from './pass-on.js';
import { refuseShardedRollout } from './shardable.js';

/** What every command comes down to. All checks of usage come before the first request. */
export async function sweepAndReport(
  operation: Operation,
  flags: CommonFlags,
  host: Host,
): Promise<ExitStatus> {
  const { env, stdout, stderr, clock, signal } = host;
  const config = await findConfig(env, flags.config);
  if (operation.kind === 'reconcile') refuseShardedRollout(config, flags.shard);
  const mode = modeOf(operation);
  const chosen =
    'certificate' in operation ? managedCertificate(config, operation.certificate) : undefined;
  const fleet = await loadFleet(config, host, flags.cluster, flags.shard);
  // It is no mistake if the clusters that have the certificate are all in other shards.
  const selected = matchingClusters(fleet.all, flags.cluster ?? []);
  if (chosen && !selected.some(({ labels }) => matchesSelector(chosen.clusterSelector, labels))) {
    throw new UsageError(
      `no selected cluster has the certificate "${chosen.name}"; check its clusterSelector, the clusters' labels and --cluster`,
    );
  }

  const tell = mode === 'apply' && !chosen ? passOn(config, host, flags) : undefined;
  const line = isInteractive(stderr, env) ? statusLine(stderr) : undefined;
  const onProgress = (progress: SweepProgress): void =>
    line?.show(() => describe(progress, clock.now()));
  const results = await collect(sweepAndRollOut(fleet, operation, { signal, onProgress })).finally(
    () => line?.clear(),
  );

  const now = clock.now();
  if (flags.output === 'json') stdout.write(formatJson(results));
  else if (flags.output === 'html') stdout.write(formatHtml(results, { now, shard: flags.shard }));
  else stdout.write(formatTable(results, { mode, now, paint: painterFor(stdout, env) }));
  await tell?.(results);
  return results.some(isFailure) ? 'failed' : 'fine';
}

function managedCertificate({ certificates }: Config, name: string): CertificateSpec {
  const certificate = certificates.find((each) => each.name === name);
  if (!certificate) {
    const names = certificates.map((each) => each.name);
    throw new UsageError(`no certificate is named "${name}"; ${suggest(name, names)}`);
  }
  if (certificate.mode === 'monitor') {
    throw new UsageError(`"${name}" has mode: monitor, which never writes; set mode: manage first`);
  }
  return certificate;
}

function describe({ total, done, waiting, resumeAt }: SweepProgress, now: number): string {
  const count = `${done} of ${plural(total, 'cluster')} done`;
  if (resumeAt === undefined) return count;
  const left = roughly(Math.max(resumeAt - now, 0));
  return `${count}; ${waiting} waiting ${left} for new trust to spread (propagationDelay)`;
}
