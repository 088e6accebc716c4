import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import type { FleetSettings } from '../../lib/clusters/settings.js';
import { type Member, merge } from '../../lib/config/generate/merge.js';
import { printConfiguration, remarks } from '../../lib/config/generate/print.js';
import { sourcesFor } from '../../lib/config/generate/sources.js';
import { parseConfig } from '../../lib/config/load.js';
import { SECOND } from '../../lib/util/time.js';
import { oneLine, plural } from '../../lib/util/words.js';
import { DEFAULT_CONFIG, findConfig } from '../find-config.js';
import type { ExitStatus, Host } from './command.js';
import { type SurveyFlags, surveyFleet } from './survey.js';

const DEFAULTS = { concurrency: 32, requestTimeout: 10 * SECOND };

type Flags = SurveyFlags & { readonly kubeconfig?: string | undefined };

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

export async function discover(flags: Flags, host: Host): Promise<ExitStatus> {
  const { env, stdout, stderr } = host;
  const settings = await findSettings(flags, env);
  const surveyed = await surveyFleet(settings, flags, host);
  const unlisted = surveyed.flatMap(({ cluster }) => cluster.unreadable?.message ?? []);

  const merged = merge(
    surveyed.flatMap(({ cluster: { name, labels, store, unreadable }, survey }): Member[] => {
      const file = settings.clusters && store?.kind === 'file' ? store.path : undefined;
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
