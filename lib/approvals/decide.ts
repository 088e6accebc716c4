import { isIP } from 'node:net';
import type { V1SubjectAccessReviewSpec } from '@kubernetes/client-node';
import { z } from 'zod';
import { compareReasons } from '../job/reasons.js';
import type { KubeApi, Model, Resource } from '../kube/api.js';
import { type KubeError, requestFailure } from '../kube/errors.js';
import type { Csr } from '../kube/resources/csr.js';
import { canonicalIp, type Names } from '../pki/names.js';
import { createMemo } from '../util/memo.js';
import { check, quote, type Refusal } from './checks.js';
import { type ApprovalRule, NODE_USER, type RequiredAccess } from './rule.js';

export type RuleDecision =
  | { readonly kind: 'approve'; readonly rule: ApprovalRule }
  | { readonly kind: 'deny' | 'leave'; readonly rule: ApprovalRule; readonly refusal: Refusal }
  | { readonly kind: 'unknown'; readonly error: KubeError };

type RuleMismatch = Objection & { readonly concernsRule: boolean };

async function mismatchOf(
  rule: ApprovalRule,
  { spec }: Csr,
  ask: ClusterLookups,
): Promise<RuleMismatch | undefined> {
  const finding = check(rule, spec);
  if (finding.refusal) return { ...finding.refusal, concernsRule: finding.concernsRule };
  const objection =
    (rule.readsNodes ? await ask.node(spec, finding.request.names) : undefined) ??
    (rule.accessReview && (await ask.access(spec, rule.accessReview)));
  return objection && { ...objection, concernsRule: true };
}

/** Undefined if no rule names its signer. Rejects only with a failure of the whole cluster. */
export async function decideRequest(
  csr: Csr,
  rules: readonly ApprovalRule[],
  lookups: ClusterLookups,
): Promise<RuleDecision | undefined> {
  const misses: { rule: ApprovalRule; refusal: RuleMismatch }[] = [];
  let error: KubeError | undefined;
  for (const rule of rules.filter(({ signerName }) => signerName === csr.spec.signerName)) {
    try {
      const refusal = await mismatchOf(rule, csr, lookups);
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

// The two checks that ask the cluster.

const nodeFields = z.object({
  status: z
    .object({ addresses: z.array(z.object({ type: z.string(), address: z.string() })).default([]) })
    .prefault({}),
});
type Node = z.infer<typeof nodeFields>;

const NODES: Resource<Node> = {
  kind: 'Node',
  apiVersion: 'v1',
  plural: 'nodes',
  schema: nodeFields,
};
const REVIEWS: Resource<{ status: { allowed: boolean; evaluationError?: string } }> = {
  kind: 'SubjectAccessReview',
  apiVersion: 'authorization.k8s.io/v1',
  plural: 'subjectaccessreviews',
  isReview: true,
  schema: z.object({
    status: z.object({ allowed: z.boolean(), evaluationError: z.string().optional() }),
  }),
};
const NODE_NAME = /^[a-z\d][a-z\d.-]{0,252}$/;
/** Each token of a service account has its own `extra`, so one user can be any number of identities. */
const MAX_REFUSED_REVIEWS = 10;

/** `unsure`: the answer may well be another in a moment, so nothing is denied on it. */
export type Objection = Refusal & { readonly unsure?: boolean };

export interface ClusterLookups {
  node(spec: Csr['spec'], names: Names): Promise<Objection | undefined>;
  access(spec: Csr['spec'], permission: RequiredAccess): Promise<Objection | undefined>;
}

function nameNotOnNode({ status }: Node, { dns, ip }: Names): string | undefined {
  const listed = (...types: string[]): string[] =>
    status.addresses.filter(({ type }) => types.includes(type)).map(({ address }) => address);
  const hosts = listed('Hostname', 'InternalDNS', 'ExternalDNS').filter(
    (name) => !isIP(name.replace(/\.$/, '')),
  );
  const addresses = listed('Hostname', 'InternalIP', 'ExternalIP').map(canonicalIp);
  return dns.find((name) => !hosts.includes(name)) ?? ip.find((each) => !addresses.includes(each));
}

/** For one run. It asks nothing twice, so that many requests from one requester cost little. */
export function createLookups(api: KubeApi): ClusterLookups {
  const nodes = createMemo<Promise<Node | undefined>>();
  const reviews = createMemo<Promise<Objection | undefined>>();
  const refused = new Map<string, number>();

  async function review(
    asker: string,
    spec: object,
    { verb, resource, subresource }: RequiredAccess,
  ): Promise<Objection | undefined> {
    const reason = 'AccessReviewRefused';
    const count = refused.get(asker) ?? 0;
    if (count >= MAX_REFUSED_REVIEWS)
      return { reason, message: `${count} reviews of this user failed in this run`, unsure: true };
    refused.set(asker, count + 1);
    const { status } = await api.create(REVIEWS, {}, { spec });
    if (status.allowed) return void refused.set(asker, count);
    const what = subresource ? `${resource}/${subresource}` : resource;
    const message = `the requester may not ${verb} ${what}`;
    return { reason, message, unsure: Boolean(status.evaluationError) };
  }

  return {
    async node({ username = '' }, names) {
      const name = username.slice(NODE_USER.length);
      const node = NODE_NAME.test(name)
        ? await nodes(name, () => api.get(NODES, { name }))
        : undefined;
      if (!node)
        return { reason: 'NodeNotFound', message: `there is no Node ${quote(name)}`, unsure: true };
      const foreignName = nameNotOnNode(node, names);
      if (foreignName === undefined) return undefined;
      const message = `${quote(foreignName)} is not an address of Node ${name}`;
      return { reason: 'SanNotOnNode', message, unsure: node.status.addresses.length === 0 };
    },
    access({ username: user, uid, groups, extra }, permission) {
      const spec = {
        user,
        uid,
        groups,
        extra,
        resourceAttributes: permission,
      } satisfies Model<V1SubjectAccessReviewSpec>;
      const asker = JSON.stringify([user, permission]);
      return reviews(JSON.stringify(spec), () => review(asker, spec, permission));
    },
  };
}
