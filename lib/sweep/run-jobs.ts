import { statusOf } from '../job/failure.js';
import type { Job, JobItem } from '../job/job.js';
import type { Result } from '../job/result.js';
import type { Run } from '../job/run.js';

/** A job that must wait for other clusters, and the items that read from them. */
export interface Postponed {
  readonly job: Job;
  readonly readers: readonly JobItem[];
}

export interface Round {
  readonly results: Result[];
  readonly postponed: Postponed[];
}

/** The jobs of one cluster, one after another. It never rejects, and no job's failure stops the next. */
export async function runJobs(
  run: Run,
  jobs: readonly Job[],
  { mayPostpone = false } = {},
): Promise<Round> {
  const { name: cluster, unreadable } = run.cluster;
  if (unreadable) {
    const about = { cluster, kind: 'Cluster', name: cluster } as const;
    return { results: [{ ...about, ...statusOf(unreadable), actions: [] }], postponed: [] };
  }

  const results: Result[] = [];
  const postponed: Postponed[] = [];
  for (const job of jobs) {
    let items: readonly JobItem[] = [job.about];
    try {
      await run.withNewDeadline(async (own) => {
        items = await job.items(own);
        const readers = mayPostpone ? items.filter((item) => job.readsFrom?.(item)) : [];
        if (readers.length > 0) postponed.push({ job, readers });
        else if (items.length > 0) results.push(...(await job.reconcile(own, items)));
      });
    } catch (error) {
      const failure = { cluster, kind: job.about.kind, ...statusOf(error), actions: [] };
      results.push(...items.map(({ name }) => ({ ...failure, name })));
    }
  }
  // A status is a dry run too, but it is not asked what would be written.
  const shown = run.mode === 'status' ? results.map((each) => ({ ...each, actions: [] })) : results;
  return { results: shown, postponed };
}
