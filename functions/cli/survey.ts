import type { Cluster } from '../../lib/clusters/cluster.js';
import { loadFleet } from '../../lib/clusters/fleet.js';
import type { FleetSettings } from '../../lib/clusters/settings.js';
import { type Survey, surveyCluster } from '../../lib/inspect/discover/survey.js';
import { forCluster } from '../../lib/job/remedy.js';
import { inspectEach } from '../../lib/job/run.js';
import { createView } from '../../lib/servers/view.js';
import type { Scope } from '../find-config.js';
import type { CommonFlags, Host } from './command.js';

export type SurveyFlags = CommonFlags & { readonly targets?: boolean | undefined };

export interface Surveyed {
  readonly cluster: Cluster;
  readonly survey?: Survey;
}

interface Limits {
  readonly excluded?: readonly string[] | undefined;
  /** The login with which to look at a selected cluster. One with none is not looked at. */
  readonly loginFor?: (cluster: Cluster) => Cluster | undefined;
}

/** Every cluster of the sources, with a survey of each that is selected. */
export async function surveyFleet(
  { config, env, selection }: Scope<FleetSettings>,
  { targets }: SurveyFlags,
  { clock, signal }: Host,
  { excluded, loginFor = (cluster) => cluster }: Limits = {},
): Promise<Surveyed[]> {
  const listed = await loadFleet(config, { env, clock }, selection);
  const looks = listed.chosen.flatMap((cluster) => {
    const login = loginFor(cluster);
    return login ? [{ cluster, login: { ...login, name: cluster.name } }] : [];
  });
  const fleet = { ...listed, chosen: looks.map(({ login }) => login) };
  const surveys = await inspectEach(fleet, { kind: 'status' }, signal, async (run) => {
    if (run.cluster.unreadable) return undefined;
    const survey = await surveyCluster(createView(run, clock), { listTargets: targets, excluded });
    const addressed = (message: string): string =>
      forCluster({ message }, run.cluster, env).message;
    const findings = survey.findings.map((each) => ({ ...each, notes: each.notes.map(addressed) }));
    return { ...survey, findings };
  });
  const byCluster = new Map(looks.map(({ cluster }, index) => [cluster, surveys[index]]));
  return fleet.all.map((cluster) => ({ cluster, survey: byCluster.get(cluster) }));
}
