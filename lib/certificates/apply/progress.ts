import type { Action } from '../../job/result.js';
import type { Write } from '../record/record.js';

/** What one run has done for one certificate. The planner sees it as its `Journal`. */
export interface Progress {
  readonly actions: Action[];
  readonly writes: Write[];
  readonly unrecorded: Write[];
  readonly refusals: Map<string, string>;
  readonly restartFailures: Map<string, string>;
  /** The revision at which each target last refused a write. */
  readonly refusedAt: Map<string, string>;
  caEntryRefusedAfter?: number;
  /** What this run wrote while someone else applied it. Our write may have taken all their fields. */
  readonly applied: Set<string>;
}

export function noProgress(): Progress {
  return {
    actions: [],
    writes: [],
    unrecorded: [],
    refusals: new Map(),
    restartFailures: new Map(),
    refusedAt: new Map(),
    applied: new Set(),
  };
}
