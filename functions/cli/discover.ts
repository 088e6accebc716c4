import { type Member, merge } from '../../lib/inspect/discover/merge.js';
import { printConfiguration, remarks } from '../../lib/inspect/discover/print.js';
import { sourcesFor } from '../../lib/inspect/discover/sources.js';
import { parseConfig } from '../../lib/config/load.js';
import { oneLine, plural } from '../../lib/util/words.js';
import { DEFAULT_CONFIG } from '../find-config.js';
import type { ExitStatus, Host } from './command.js';
import { findSettings } from './fleet-settings.js';
import { type SurveyFlags, surveyFleet } from './survey.js';

export async function discover(flags: SurveyFlags, host: Host): Promise<ExitStatus> {
  const { env, stdout, stderr } = host;
  const scope = await findSettings(flags, env);
  const settings = scope.config;
  const surveyed = await surveyFleet(scope, flags, host);
  const unlisted = surveyed.flatMap(({ cluster }) => cluster.unreadable?.message ?? []);

  const merged = merge(
    surveyed.flatMap(({ cluster: { name, labels, store, unreadable }, survey }): Member[] => {
      const file = settings.clusters && store?.kind === 'file' ? store : undefined;
      return unreadable || (file && !survey) ? [] : [{ name, labels, file, survey }];
    }),
  );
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
