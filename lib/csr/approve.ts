import type { Run } from '../reconcile/run.js';
import type { Result } from '../report/result.js';
import type { ApprovalRule } from './rule.js';
export function approveRequests(_run: Run, _rules: readonly ApprovalRule[]): Promise<Result[]> {
  return Promise.resolve([]);
}
