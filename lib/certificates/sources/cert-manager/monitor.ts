// Beside a real cert-manager nothing is written, not even a status.

import { reconcileCertificates } from '../../apply/reconcile.js';
import { type FindingRun, resultOf, unmanaged } from '../source.js';
import { readAhead } from '../../observe/first-look.js';
import type { Result } from '../../../job/result.js';
import type { Entry } from './catalogue.js';
import { calledSpecs, datesOf } from './serve.js';
import type { CertManager } from './settings.js';
import { monitoredSpec } from './specs.js';
import type { Survey } from './survey.js';

/** Only those that a webhook depends on are judged: the others may be from issuers that are not known here. */
export async function monitorAll(
  run: FindingRun,
  entries: readonly Entry[],
  survey: Survey,
  settings: CertManager,
): Promise<Result[]> {
  const called = calledSpecs(survey, settings);
  const specs = called.filter(({ name }) =>
    entries.some((entry) => entry.name === name && !entry.isCa),
  );
  readAhead(
    survey.look.api,
    specs.map(({ secret }) => secret),
  );
  const own = { ...run, intent: undefined, neighbours: [...run.neighbours, ...called] };
  const judged = await reconcileCertificates(own, specs, survey.look);

  const note = `cert-manager runs here, as ${survey.rival ?? ''} shows, so certrotor only monitors.`;
  return entries
    .map((entry): Result => {
      const { name } = entry;
      const result = judged.find((each) => each.name === name);
      if (!result)
        return resultOf(run, {
          name,
          state: 'Skipped',
          reason: 'ManagedElsewhere',
          message: note,
          ...datesOf(entry),
        });
      // The planner's first line would advise settings that a Certificate does not have.
      const message =
        result.state === 'Healthy'
          ? `Every caller accepts it. ${note}`
          : `${result.message}\n${note}`;
      return { ...result, message };
    })
    .map((result) => (run.intent ? unmanaged(result) : result));
}

/** For `verify`, which asks what every Secret holds, whether or not its Certificate is served. */
export function judgeSecrets(
  run: FindingRun,
  entries: readonly Entry[],
  survey: Survey,
  settings: CertManager,
): Promise<Result[]> {
  const specs = entries.flatMap((entry) =>
    entry.secret ? monitoredSpec(entry, entry.secret, survey, settings) : [],
  );
  return reconcileCertificates(run, specs, survey.look);
}
