import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { type Cluster, toClusters } from '../../lib/clusters/cluster.js';
import { loadClusters } from '../../lib/clusters/fleet.js';
import { listKubectlContexts } from '../../lib/clusters/sources/current-context.js';
import type { HubConfig } from '../../lib/clusters/settings.js';
import { enroll } from '../../lib/enroll/enroll.js';
import { contextNamed, type Request } from '../../lib/enroll/members.js';
import { unenroll } from '../../lib/enroll/unenroll.js';
import { withTypedFlags } from '../../lib/job/remedy.js';
import { isFailure, type Result } from '../../lib/job/result.js';
import type { NamespacedName } from '../../lib/kube/api.js';
import { formatJson } from '../../lib/report/json.js';
import { formatTable } from '../../lib/report/table.js';
import { isInteractive, painterFor, statusLine } from '../../lib/report/terminal.js';
import { UsageError } from '../../lib/util/errors.js';
import type { Labels } from '../../lib/util/selector.js';
import { plural } from '../../lib/util/words.js';
import { findConfig } from '../find-config.js';
import type { CommonFlags, ExitStatus, Host } from './command.js';

export interface UnenrollFlags {
  readonly name?: string;
  readonly hubAccount?: NamespacedName;
  readonly force?: boolean;
  readonly dryRun?: boolean;
}

export interface EnrollFlags extends UnenrollFlags {
  readonly all?: boolean;
  readonly labels?: Labels;
  readonly namespace?: string;
}

export function enrollAndReport(
  names: readonly string[],
  flags: CommonFlags & EnrollFlags,
  host: Host,
): Promise<ExitStatus> {
  const { all, labels = {}, namespace } = flags;
  return report(flags, host, (request) =>
    enroll({ ...request, names: all ? undefined : names, labels, namespace }),
  );
}

export function unenrollAndReport(
  names: readonly string[],
  flags: CommonFlags & UnenrollFlags,
  host: Host,
): Promise<ExitStatus> {
  return report(flags, host, (request) => unenroll({ ...request, names }));
}

async function report(
  flags: CommonFlags & UnenrollFlags,
  { env, stdout, stderr, clock, signal }: Host,
  work: (request: Request) => Promise<Result[]>,
): Promise<ExitStatus> {
  const { selection, name, hubAccount, force = false, dryRun: isDryRun = false, verbose } = flags;
  if (selection.globs ?? selection.selector ?? flags.shard)
    throw new UsageError('name the clusters as arguments, not by --cluster, --selector or --shard');
  const config = await findConfig(env, flags.config);
  const path = flags.kubeconfig && resolve(flags.kubeconfig);
  const contexts = path
    ? await loadClusters(
        { clusters: [{ type: 'kubeconfig', path, contexts: [], labels: {} }] },
        env,
      )
    : toClusters(await listKubectlContexts(env), env);
  const named = hubOf(flags.context, contexts) ?? config.hub;

  const line = isInteractive(stderr, env) ? statusLine(stderr) : undefined;
  function onProgress(done: number, total: number): void {
    const text = `${done} of ${plural(total, 'cluster')} done`;
    if (line) line.show(() => text);
    else if (done > 0 && total > 1) stderr.write(`${text}\n`);
  }
  const request = {
    config: { ...config, hub: named ?? currentContextOf(path) },
    isHubNamed: named !== undefined,
    hubAccount,
    force,
    contexts,
    name,
    isDryRun,
    env: withTypedFlags(env, { config: flags.config }),
    clock,
    signal,
    onProgress,
  };
  const results = await work(request).finally(() => line?.clear());

  const options = { now: clock.now(), paint: painterFor(stdout, env), verbose, keepSkipped: true };
  stdout.write(
    flags.output === 'json'
      ? formatJson(results)
      : formatTable(results, { ...options, mode: isDryRun ? 'plan' : 'apply' }),
  );
  return results.some(isFailure) ? 'failed' : 'fine';
}

function hubOf(context: string | undefined, contexts: readonly Cluster[]): HubConfig | undefined {
  const store = context === undefined ? undefined : contextNamed(context, contexts).store;
  return store?.kind === 'file' ? { ...store, type: 'kubeconfig' } : undefined;
}

/** A folder has none, which leaves kubectl's. */
function currentContextOf(path: string | undefined): HubConfig | undefined {
  return path && statSync(path).isFile() ? { type: 'kubeconfig', path } : undefined;
}
