import type { CertificateConfig } from '../../lib/certificates/job.js';
import { surroundingsOf } from '../../lib/clusters/fleet.js';
import { loadClusters, selectClusters } from '../../lib/clusters/load.js';
import type { Config } from '../../lib/config/config.js';
import { isFailure } from '../../lib/job/result.js';
import { formatHtml } from '../../lib/report/html/page.js';
import { formatJson } from '../../lib/report/json.js';
import { formatTable } from '../../lib/report/table.js';
import { isInteractive, painterFor, statusLine } from '../../lib/report/terminal.js';
import { sweepAndRollOut } from '../../lib/sweep/rollout.js';
import { type Progress, sweep } from '../../lib/sweep/sweep.js';
import { UsageError } from '../../lib/util/errors.js';
import { matchesSelector } from '../../lib/util/selector.js';
import { roughly } from '../../lib/util/time.js';
import { plural, suggest } from '../../lib/util/words.js';
import { findConfig } from '../find-config.js';
import type { CommandRequest, CommonFlags, ExitStatus, Host } from './command.js';
import { passOn } from './pass-on.js';

/** What every command comes down to. All checks of usage come before the first request. */
export async function sweepAndReport(
  { mode, wait, live, order, cleanup }: CommandRequest,
  flags: CommonFlags,
  host: Host,
): Promise<ExitStatus> {
  const { env, stdout, stderr, clock, signal } = host;
  const config = await findConfig(env, flags.config);
  const name = order?.name ?? cleanup;
  const chosen = name === undefined ? undefined : managedCertificate(config, name);
  const all = await loadClusters(config, env);
  const clusters = selectClusters(all, flags.cluster ?? []);
  if (chosen && !clusters.some(({ labels }) => matchesSelector(chosen.clusterSelector, labels))) {
    throw new UsageError(
      `no selected cluster has the certificate "${chosen.name}"; check its clusterSelector, the clusters' labels and --cluster`,
    );
  }

  const tell = mode === 'apply' && !chosen ? passOn(config, host, flags.cluster) : undefined;
  const line = isInteractive(stderr, env) ? statusLine(stderr) : undefined;
  const results = await (chosen ? sweep : sweepAndRollOut)({
    config,
    clusters,
    surroundings: surroundingsOf(config, env, all, clusters),
    mode,
    clock,
    intent: order?.intent,
    focus: chosen && { kind: 'certificate', name: chosen.name },
    cleanup: cleanup !== undefined,
    wait,
    live,
    signal,
    onProgress: (progress) => line?.show(() => describe(progress, clock.now())),
  }).finally(() => line?.clear());

  const now = clock.now();
  if (flags.output === 'json') stdout.write(formatJson(results));
  else if (flags.output === 'html') stdout.write(formatHtml(results, { now }));
  else stdout.write(formatTable(results, { mode, now, paint: painterFor(stdout, env) }));
  await tell?.(results);
  return results.some(isFailure) ? 'failed' : 'fine';
}

function managedCertificate({ certificates }: Config, name: string): CertificateConfig {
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

function describe({ total, done, waiting, resumeAt }: Progress, now: number): string {
  const count = `${done} of ${plural(total, 'cluster')} done`;
  if (resumeAt === undefined) return count;
  const left = roughly(Math.max(resumeAt - now, 0));
  return `${count}; ${waiting} waiting ${left} for new trust to spread (propagationDelay)`;
}
