import { type Survey, surveyCluster } from '../../lib/inspect/discover/survey.js';
import type { Cluster } from '../../lib/clusters/cluster.js';
import { loadFleet } from '../../lib/clusters/fleet.js';
import type { FleetSettings } from '../../lib/clusters/settings.js';
import type { CommonFlags, Host } from './command.js';

export type SurveyFlags = CommonFlags & { readonly targets?: boolean | undefined };

/** Every cluster of the sources, with a survey of each that is selected. */
export async function surveyFleet(
  settings: FleetSettings,
  { selection, targets }: SurveyFlags,
  { env, clock, signal }: Host,
): Promise<{ cluster: Cluster; survey?: Survey }[]> {
  const { all, chosen, sessions } = await loadFleet(settings, { env, clock }, selection);
  const selected = new Set(chosen);
  const visit = sessions.visitor({ signal });
  return Promise.all(
    all.map(async (cluster) => {
      if (cluster.unreadable || !selected.has(cluster)) return { cluster };
      const survey = await visit(cluster, ({ api }) =>
        surveyCluster(api, { listTargets: targets }),
      );
      return { cluster, survey };
    }),
  );
}
