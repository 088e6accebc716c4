import { statSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import type { Cluster } from '../../lib/clusters/cluster.js';
import { loadFleet } from '../../lib/clusters/fleet.js';
import { matchingClusters } from '../../lib/clusters/selection.js';
import type { Config } from '../../lib/config/config.js';
import { withCertificates } from '../../lib/inspect/discover/append.js';
import { merge } from '../../lib/inspect/discover/merge.js';
import { remarks } from '../../lib/inspect/discover/print.js';
import { loadUnfinished } from '../../lib/config/load.js';
import { fileStore } from '../../lib/credentials/store.js';
import { messageOf, systemCode, UsageError } from '../../lib/util/errors.js';
import { decodeText } from '../../lib/util/text.js';
import { listOf, oneLine, plural } from '../../lib/util/words.js';
import { configPath, scopeFor, usesDefault } from '../find-config.js';
import type { ExitStatus, Host } from './command.js';
import { draft } from './discover.js';
import { withoutConfig } from './fleet-settings.js';
import { type Surveyed, type SurveyFlags, surveyFleet } from './survey.js';

type Flags = SurveyFlags & { readonly dryRun?: boolean | undefined };

export async function discoverAndMerge(flags: Flags, host: Host): Promise<ExitStatus> {
  const file = configPath(host.env, flags.config);
  const found = statSync(file, { throwIfNoEntry: false });
  if (found?.size === 0) {
    throw new UsageError(
      `${file} is empty. --merge changes the file in place, and "> ${file}" empties it first. Restore it, or delete it to start anew`,
    );
  }
  return (found ? addTo : create)(file, flags, host);
}

function create(file: string, flags: Flags, host: Host): Promise<ExitStatus> {
  const { env, stdout, stderr, signal } = host;
  return draft(withoutConfig(flags, env), flags, host, dirname(resolve(file)), async (text) => {
    if (flags.dryRun) return stdout.write(text);
    signal.throwIfAborted();
    await writeFile(file, text, { flag: 'wx' }).catch((error: unknown) => {
      throw new UsageError(`cannot create ${file} (${systemCode(error) ?? messageOf(error)})`);
    });
    return stderr.write(`Created ${oneLine(file)}. Read it, then run certrotor plan.\n`);
  });
}

/** A context is a listed cluster if it is that very entry, or has its name and its address. */
function identitiesOf(cluster: Cluster): string[] {
  const { name, store, source } = cluster;
  const server = cluster.credentials?.().server;
  return [
    store?.kind === 'file' ? JSON.stringify([store.path, store.context]) : source,
    ...(server ? [JSON.stringify({ name, server })] : []),
  ];
}

/**
 * `clusters` is never changed, so `--kubeconfig` chooses among them, and the rest of it is `unlisted`.
 * Its logins are used, since an enrolled one may not read the Secrets of what is yet to be added.
 */
async function surveyFor(
  config: Config,
  flags: Flags,
  host: Host,
): Promise<{ surveyed: Surveyed[]; unlisted: readonly Cluster[] }> {
  const { env } = host;
  const excluded = config.discovery?.exclude;
  const { kubeconfig, context, selection } = flags;
  if (!kubeconfig || !config.clusters) {
    const scope = kubeconfig
      ? withoutConfig(flags, env)
      : scopeFor(config, env, flags, usesDefault(config));
    return { surveyed: await surveyFleet(scope, flags, host, { excluded }), unlisted: [] };
  }
  const given = withoutConfig({ kubeconfig, context }, env);
  const { chosen } = await loadFleet(given.config, host, given.selection);
  const contexts = new Map(chosen.flatMap((each) => identitiesOf(each).map((id) => [id, each])));
  const loginFor = (cluster: Cluster): Cluster | undefined =>
    identitiesOf(cluster).flatMap((id) => contexts.get(id) ?? [])[0];
  const surveyed = await surveyFleet({ config, env, selection }, flags, host, {
    excluded,
    loginFor,
  });
  const listed = new Set(surveyed.flatMap(({ cluster }) => identitiesOf(cluster)));
  const unlisted = matchingClusters(chosen, { globs: selection.globs }).filter(
    (context) => !identitiesOf(context).some((id) => listed.has(id)),
  );
  return { surveyed, unlisted };
}

async function addTo(file: string, flags: Flags, host: Host): Promise<ExitStatus> {
  const { stdout, stderr, signal } = host;
  const { text, config, defaults } = await loadUnfinished(file);
  const { surveyed, unlisted } = await surveyFor(config, flags, host);
  // The sources stay as they are, so a new entry must keep clear of whatever was not looked at.
  const { members, proposals } = merge(
    surveyed.map(({ cluster: { name, labels }, survey }) => ({ name, labels, survey })),
    {
      certificates: config.certificates,
      defaults,
      excluded: config.discovery?.exclude,
      certManager: config.certManager,
    },
  );
  const added = proposals.filter(({ withheld }) => !withheld);

  await fileStore(file, signal).open(async (stored) => {
    const { bytes } = stored;
    if (decodeText(bytes) !== text)
      throw new UsageError(`${file} changed while the clusters were read; run this again`);
    const merged = added.length > 0 ? withCertificates(bytes, file, added) : bytes;
    if (flags.dryRun) stdout.write(decodeText(merged));
    else if (added.length > 0) await stored.replace(merged);
  });

  const names = listOf(unlisted.map(({ name }) => name));
  const failures = [
    ...(names
      ? [
          `--kubeconfig has ${names}, which ${file} does not list, or lists with another address. Only what is under its "clusters" is read`,
        ]
      : []),
    ...surveyed.flatMap(({ cluster }) => cluster.unreadable?.message ?? []),
    ...remarks(members, 'failures'),
  ];
  const verb = flags.dryRun ? 'Would add' : 'Added';
  const lines = [
    ...failures.map((failure) => `error: ${failure}`),
    ...remarks(members, 'open').map((remark) => `Not worked out: ${remark}`),
    ...proposals.map(({ entry, clusters, withheld }) => {
      const what = `${entry.name} (Secret ${entry.secret}, in ${listOf(clusters)})`;
      const mode = entry.mode ?? defaults.mode ?? 'manage';
      return withheld ? `Left out ${what}: ${withheld}.` : `${verb} ${what} with mode: ${mode}.`;
    }),
    ...(flags.kubeconfig && !config.clusters
      ? [`${file} has no "clusters", so it still applies to kubectl's current context alone.`]
      : []),
    added.length > 0
      ? `${verb} ${plural(added.length, 'certificate')} to ${file}. Read the new entries, then run certrotor plan.`
      : `Nothing was added to ${file}.`,
  ];
  stderr.write(lines.map((line) => `${oneLine(line)}\n`).join(''));
  return failures.length > 0 ? 'failed' : 'fine';
}
