import { compareReasons } from '../job/reasons.js';
import { type KubeError, requestFailure } from '../kube/errors.js';
import type { Csr } from '../kube/resources/csr.js';
import { check } from './checks.js';
import type { ClusterLookups, Objection } from './lookups.js';
import type { Refusal } from './refusal.js';
import type { ApprovalRule } from './rule.js';

export type RuleDecision =
  | { readonly kind: 'approve'; readonly rule: ApprovalRule }
  | { readonly kind: 'deny' | 'leave'; readonly rule: ApprovalRule; readonly refusal: Refusal }
  | { readonly kind: 'unknown'; readonly error: KubeError };

type Miss = Objection & { readonly concernsRule: boolean };

async function missOf(
  rule: ApprovalRule,
  { spec }: Csr,
  ask: ClusterLookups,
): Promise<Miss | undefined> {
  const finding = check(rule, spec);
  if (finding.refusal) return { ...finding.refusal, concernsRule: finding.concernsRule };
  const objection =
    (rule.readsNodes ? await ask.node(spec, finding.request.names) : undefined) ??
    (rule.accessReview && (await ask.access(spec, rule.accessReview)));
  return objection && { ...objection, concernsRule: true };
}

/** Undefined if no rule names its signer. Rejects only with a failure of the whole cluster. */
export async function judge(
  csr: Csr,
  rules: readonly ApprovalRule[],
  lookups: ClusterLookups,
): Promise<RuleDecision | undefined> {
  const misses: { rule: ApprovalRule; refusal: Miss }[] = [];
  let error: KubeError | undefined;
  for (const rule of rules.filter(({ signerName }) => signerName === csr.spec.signerName)) {
    try {
      const refusal = await missOf(rule, csr, lookups);
      if (!refusal) return { kind: 'approve', rule };
      misses.push({ rule, refusal });
    } catch (failure) {
      error = requestFailure(failure);
    }
  }
  if (error) return { kind: 'unknown', error };

  // The rule that it came nearest to meeting says most about what is wrong.
  misses.sort((a, b) => compareReasons(b.refusal.reason, a.refusal.reason));
  const denial = misses.find(({ rule, refusal }) => rule.deny && refusal.concernsRule);
  if (denial && !misses.some(({ refusal }) => refusal.unsure)) return { kind: 'deny', ...denial };
  return misses[0] && { kind: 'leave', ...misses[0] };
}
