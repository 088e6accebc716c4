import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { surveyCluster } from '../../lib/certificates/discovery/survey.js';
import type { Cluster } from '../../lib/clusters/cluster.js';
import { loadFleet } from '../../lib/clusters/fleet.js';
import type { FleetSettings } from '../../lib/clusters/settings.js';
import { type Member, merge } from '../../lib/config/generate/merge.js';
import { printConfiguration, remarks } from '../../lib/config/generate/print.js';
import { sourcesFor } from '../../lib/config/generate/sources.js';
import { parseConfig } from '../../lib/config/load.js';
import { SECOND } from '../../lib/util/time.js';
import { oneLine, plural } from '../../lib/util/words.js';
import { findConfig } from '../find-config.js';
import type { CommonFlags, ExitStatus, Host } from './command.js';

const DEFAULT_CONFIG = 'certrotor.yaml';
const DEFAULTS = { concurrency: 32, requestTimeout: 10 * SECOND };

type Flags = CommonFlags & {
  readonly kubeconfig?: string | undefined;
  readonly targets?: boolean | undefined;
};

async function findSettings(
  { kubeconfig, config }: Flags,
  env: Host['env'],
): Promise<FleetSettings> {
  if (kubeconfig) {
    const path = resolve(kubeconfig);
    return { ...DEFAULTS, clusters: [{ type: 'kubeconfig', path, contexts: [], labels: {} }] };
  }
  // With `discover > certrotor.yaml`, the shell has made an empty file before we start.
  const isWritten = statSync(DEFAULT_CONFIG, { throwIfNoEntry: false })?.size;
  return config || env.CERTROTOR_CONFIG || isWritten ? findConfig(env, config) : DEFAULTS;
}

export async function discover(
  flags: Flags,
  { env, stdout, stderr, clock, signal }: Host,
): Promise<ExitStatus> {
  const settings = await findSettings(flags, env);
  const { all, chosen, sessions } = await loadFleet(settings, { env, clock }, flags.selection);
  const selected = new Set(chosen);
  const unlisted = all.flatMap(({ unreadable }) => unreadable?.message ?? []);
  const visit = sessions.visitor({ signal });

  async function memberOf(cluster: Cluster): Promise<Member[]> {
    const { name, labels, store } = cluster;
    const file = settings.clusters && store?.kind === 'file' ? store.path : undefined;
    if (cluster.unreadable) return [];
    if (!selected.has(cluster)) return file ? [] : [{ name, labels }];
    const survey = await visit(cluster, ({ api }) =>
      surveyCluster(api, { listTargets: flags.targets }),
    );
    return [{ name, labels, file, survey }];
  }

  const merged = merge((await Promise.all(all.map(memberOf))).flat());
  const { members, proposals } = merged;
  const text = printConfiguration(merged, sourcesFor(settings, members, process.cwd()), unlisted);
  const ready = proposals.filter(({ withheld }) => !withheld).length;
  if (ready > 0) parseConfig(text, DEFAULT_CONFIG);
  stdout.write(text);

  const failures = [...unlisted, ...remarks(members, 'failures')];
  const open = remarks(members, 'open').length + proposals.length - ready;
  const asked = members.filter(({ survey }) => survey).length;
  const lines = [
    ...failures.map((failure) => `error: ${failure}`),
    `Found ${plural(ready, 'certificate')} in ${plural(asked, 'cluster')}.`,
    ...(ready === 0 ? ['Add one to the file before you run reconcile.'] : []),
    ...(open > 0 ? [`Could not work out ${plural(open, 'thing')}; see the comments.`] : []),
  ];
  stderr.write(lines.map((line) => `${oneLine(line)}\n`).join(''));
  return failures.length > 0 ? 'failed' : 'fine';
}
