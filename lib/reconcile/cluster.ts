import { dryRun } from '../kube/dry-run.js';
import { isClusterWide, KubeError } from '../kube/errors.js';
import { leaveEvents } from '../kube/events.js';
import type { Result } from '../report/result.js';
import type { Policy } from '../rotation/policy.js';
import type { Verdict } from '../rotation/verdict.js';
import { settle } from './certificate.js';
import { noProgress } from './execute.js';
import { Halt } from './halt.js';
import { type Inventory, takeInventory } from './inventory.js';
import type { Run } from './run.js';

type Outcome = Pick<Result, 'state' | 'reason' | 'message'>;

/** One result for each certificate, whatever goes wrong with the cluster. */
export async function reconcileCertificates(
  given: Run,
  policies: readonly Policy[],
): Promise<Result[]> {
  const run = given.mode === 'plan' ? { ...given, api: dryRun(given.api) } : given;
  const results: Result[] = [];
  try {
    const inventory = await takeInventory(run.api, policies);
    for (const policy of policies) {
      const { result, error } = await reconcileOne(run, inventory, policy);
      results.push(result);
      if (error instanceof KubeError && isClusterWide(error)) throw error;
    }
  } catch (error) {
    const outcome = outcomeOf(error);
    for (const { name } of policies.slice(results.length)) {
      results.push({ cluster: run.cluster, kind: 'Certificate', name, ...outcome, actions: [] });
    }
  }
  return results;
}

async function reconcileOne(
  run: Run,
  inventory: Inventory,
  policy: Policy,
): Promise<{ result: Result; error?: unknown }> {
  const progress = noProgress();
  const verdicts: Verdict[] = [];
  const about = {
    cluster: run.cluster,
    kind: 'Certificate',
    name: policy.name,
    actions: progress.actions,
  } as const;
  try {
    const last = await settle(run, {
      inventory,
      policy,
      progress,
      onVerdict: (verdict) => verdicts.push(verdict),
    });
    return {
      result: {
        ...about,
        ...(run.mode === 'plan' ? { ...(verdicts[0] ?? last), resumeAt: undefined } : last),
      },
    };
  } catch (error) {
    const { notBefore, notAfter } = verdicts.at(-1) ?? {};
    return { result: { ...about, ...outcomeOf(error), notBefore, notAfter }, error };
  } finally {
    if (run.mode === 'apply') {
      const happenings = progress.actions
        .filter(({ reason }) => reason !== 'RecordUpdated')
        .map(({ reason, object, message }) => ({
          reason,
          message: `${object}: ${message}`,
          at: run.clock.now(),
        }));
      await leaveEvents(
        run.api,
        { apiVersion: 'v1', kind: 'Secret', ...policy.secret },
        happenings,
      );
    }
  }
}

function outcomeOf(error: unknown): Outcome {
  if (error instanceof Halt)
    return { state: error.state, reason: error.reason, message: error.message };
  if (error instanceof KubeError)
    return { state: 'Unreachable', reason: error.code, message: error.message };
  return {
    state: 'Broken',
    reason: 'InternalError',
    message: `This is a bug in certrotor: ${error instanceof Error ? error.message : 'unknown error'}`,
  };
}
