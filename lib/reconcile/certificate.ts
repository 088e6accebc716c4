import { requestFailure } from '../kube/errors.js';
import { decide } from '../rotation/plan.js';
import type { Policy } from '../rotation/policy.js';
import type { Verdict } from '../rotation/verdict.js';
import { execute, type Progress } from './execute.js';
import { Halt } from './halt.js';
import type { Inventory } from './inventory.js';
import { type Observation, observe, observeAgain } from './observe.js';
import { explainRefusal } from './refused-write.js';
import type { Run } from './run.js';

/** A whole CA rotation takes about ten. */
const MAX_ROUNDS = 40;

export interface Work {
  readonly inventory: Inventory;
  readonly policy: Policy;
  readonly progress: Progress;
  /** Told of each verdict on the way, so that a failure can still report the expiry. */
  readonly onVerdict: (verdict: Verdict) => void;
}

/** Reads, decides and takes one step, until there is nothing left to do now. */
export async function settle(
  run: Run,
  { inventory, policy, progress, onVerdict }: Work,
): Promise<Verdict> {
  const { api, cluster, clock, intent } = run;
  let observation: Observation | undefined = await observe(api, inventory, policy);

  for (let round = 0; round < MAX_ROUNDS; round++) {
    if (observation) {
      const { step, verdict } = decide({
        snapshot: observation.snapshot,
        policy,
        now: clock.now(),
        journal: progress,
        intent,
      });
      onVerdict(verdict);
      if (!step || run.mode === 'status') return verdict;
      // The inventory may have aged while other certificates had their turn. A repair cannot wait.
      if (round > 0 || step.reason === 'TrustRepaired') {
        try {
          await execute({ api, policy, observation, progress }, step);
        } catch (error) {
          const failure = requestFailure(error);
          const deleted =
            failure.code === 'NotFound' && (observation.secret ?? observation.recordSecret);
          if (failure.code !== 'Stale' && !deleted)
            throw explainRefusal(failure, { cluster, policy, observation, verdict });
        }
      }
    }
    observation = await observeAgain(api, inventory, policy);
  }
  throw new Halt(
    'Broken',
    'NotSettled',
    'The objects kept changing during this run. The next one goes on from here.',
  );
}
