import type { FleetSettings } from '../../lib/clusters/settings.js';
import { hasKubectlFlags, listCurrentContext } from '../../lib/clusters/sources/current-context.js';
import { type Member, merge } from '../../lib/inspect/discover/merge.js';
import { printConfiguration, remarks } from '../../lib/inspect/discover/print.js';
import { type Origin, sourcesFor } from '../../lib/inspect/discover/sources.js';
import { parseConfig } from '../../lib/config/load.js';
import { oneLine, plural } from '../../lib/util/words.js';
import { DEFAULT_CONFIG, type Scope } from '../find-config.js';
import type { ExitStatus, Host } from './command.js';
import { findSettings } from './fleet-settings.js';
import { type SurveyFlags, surveyFleet } from './survey.js';

export async function discover(flags: SurveyFlags, host: Host): Promise<ExitStatus> {
  const scope = await findSettings(flags, host.env);
  return draft(scope, flags, host, process.cwd(), (text) => host.stdout.write(text));
}

/** Makes a new configuration whose paths start from `folder`, and hands it to `deliver`. */
export async function draft(
  scope: Scope<FleetSettings>,
  flags: SurveyFlags,
  host: Host,
  folder: string,
  deliver: (text: string) => unknown,
): Promise<ExitStatus> {
  const origin = await originOf(scope);
  const surveyed = await surveyFleet(scope, flags, host);
  const unlisted = surveyed.flatMap(({ cluster }) => cluster.unreadable?.message ?? []);

  const merged = merge(
    surveyed.flatMap(({ cluster: { name, labels, store, unreadable }, survey }): Member[] => {
      const file = origin.clusters && store?.kind === 'file' ? store : undefined;
      return unreadable || (file && !survey) ? [] : [{ name, labels, file, survey }];
    }),
  );
  const { members, proposals } = merged;
  const listed = surveyed.map(({ cluster }) => cluster);
  const text = printConfiguration(merged, sourcesFor(origin, members, folder, listed), unlisted);
  const ready = proposals.filter(({ withheld }) => !withheld).length;
  if (ready > 0) parseConfig(text, DEFAULT_CONFIG);
  await deliver(text);

  const failures = [...unlisted, ...remarks(members, 'failures')];
  const open = remarks(members, 'open').length + proposals.length - ready;
  const asked = members.filter(({ survey }) => survey).length;
  const lines = [
    ...failures.map((failure) => `error: ${failure}`),
    `Found ${plural(ready, 'certificate')} in ${plural(asked, 'cluster')}.`,
    ...(ready === 0 ? ['Add one to the file before you run reconcile.'] : []),
    ...(open > 0 ? [`Could not work out ${plural(open, 'thing')}; see the comments.`] : []),
  ];
  host.stderr.write(lines.map((line) => `${oneLine(line)}\n`).join(''));
  return failures.length > 0 ? 'failed' : 'fine';
}

/** Where `--context` stood for the sole cluster or the hub, the file names it, or it would reach another. */
async function originOf({ config, env }: Scope<FleetSettings>): Promise<Origin> {
  const store = hasKubectlFlags(env) ? (await listCurrentContext(env)).store : undefined;
  if (store?.kind !== 'file') return config;
  const { clusters } = config;
  const { path, context } = store;
  return clusters ? { clusters, hub: { type: 'kubeconfig', path, context } } : { clusters: [] };
}
