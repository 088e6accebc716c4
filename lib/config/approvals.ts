import type { ApprovalRule } from '../csr/rule.js';
export const approvalKeys = {};
export function resolveApprovals(_file: object): ApprovalRule[] {
  return [];
}
