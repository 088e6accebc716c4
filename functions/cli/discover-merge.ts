import { statSync } from 'node:fs';
import { withCertificates } from '../../lib/inspect/discover/append.js';
import { merge } from '../../lib/inspect/discover/merge.js';
import { remarks } from '../../lib/inspect/discover/print.js';
import { loadUnfinished } from '../../lib/config/load.js';
import { fileStore } from '../../lib/credentials/store.js';
import { UsageError } from '../../lib/util/errors.js';
import { decodeText } from '../../lib/util/text.js';
import { listOf, oneLine, plural } from '../../lib/util/words.js';
import { DEFAULT_CONFIG, findScope } from '../find-config.js';
import type { ExitStatus, Host } from './command.js';
import { type SurveyFlags, surveyFleet } from './survey.js';

export async function discoverAndMerge(
  flags: SurveyFlags & { readonly dryRun?: boolean | undefined },
  host: Host,
): Promise<ExitStatus> {
  const { env, stdout, stderr, signal } = host;
  const file = flags.config ?? (env.CERTROTOR_CONFIG || DEFAULT_CONFIG);
  if (!statSync(file, { throwIfNoEntry: false })?.size) {
    throw new UsageError(
      `${file} is missing or empty. --merge changes the file in place, and "> ${file}" empties it first. Restore it, or make a new one without --merge`,
    );
  }
  const { text, config, defaults } = await loadUnfinished(file);
  const scope = await findScope(env, { ...flags, config: file }, { mayLackWork: true });
  const surveyed = await surveyFleet(scope, flags, host, config.discovery?.exclude);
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

  const failures = [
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
    added.length > 0
      ? `${verb} ${plural(added.length, 'certificate')} to ${file}. Read the new entries, then run certrotor plan.`
      : `Nothing was added to ${file}.`,
  ];
  stderr.write(lines.map((line) => `${oneLine(line)}\n`).join(''));
  return failures.length > 0 ? 'failed' : 'fine';
}
