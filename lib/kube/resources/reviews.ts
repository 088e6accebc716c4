import { KubeError } from '../errors.js';
import type { V1SelfSubjectAccessReview } from '@kubernetes/client-node';
import { z } from 'zod';
import type { KubeApi, Model, Resource } from '../api.js';

export interface AccessQuestion {
  readonly verb: string;
  readonly group: string;
  readonly resource: string;
  readonly subresource?: string;
  readonly namespace?: string;
  readonly name?: string;
}

const answer = z.object({
  allowed: z.boolean(),
  /** An authorizer refuses it outright. RBAC never does: it grants, or has no opinion. */
  denied: z.boolean().optional(),
  reason: z.string().optional(),
});
type Answer = z.infer<typeof answer>;

const REVIEWS: Resource<{ status: Answer }> = {
  kind: 'SelfSubjectAccessReview',
  apiVersion: 'authorization.k8s.io/v1',
  plural: 'selfsubjectaccessreviews',
  isReview: true,
  schema: z.object({ status: answer }),
};

/**
 * Stores nothing, and every signed-in user may ask. A rules review would take fewer requests, but
 * it knows nothing of what a webhook authorizer, such as that of EKS, grants or denies.
 */
export async function reviewAccess(api: KubeApi, question: AccessQuestion): Promise<Answer> {
  // To the authorizer, a namespace lies within itself.
  const namespace = question.resource === 'namespaces' ? question.name : question.namespace;
  const review = {
    spec: { resourceAttributes: { ...question, namespace } },
  } satisfies Model<V1SelfSubjectAccessReview>;
  return (await api.create(REVIEWS, {}, review)).status;
}

export async function isAllowed(api: KubeApi, question: AccessQuestion): Promise<boolean> {
  return (await reviewAccess(api, question)).allowed;
}

const VERSIONS = ['v1', 'v1beta1'];

/** Without `extra`, which holds the credential's own serial number. */
const userInfo = z.object({
  username: z.string(),
  uid: z.string().default(''),
  groups: z.array(z.string()).default([]),
});
const schema = z.object({ status: z.object({ userInfo }) });

/** Who the server takes us for. Undefined if it will not say, as before Kubernetes 1.28. */
export async function userInfoOf(api: KubeApi): Promise<z.infer<typeof userInfo> | undefined> {
  for (const version of VERSIONS) {
    const apiVersion = `authentication.k8s.io/${version}`;
    const reviews = {
      kind: 'SelfSubjectReview',
      apiVersion,
      plural: 'selfsubjectreviews',
      schema,
      isReview: true,
    };
    try {
      return (await api.create(reviews, {}, {})).status.userInfo;
    } catch (error) {
      if (!(error instanceof KubeError && ['NotFound', 'Forbidden'].includes(error.code)))
        throw error;
    }
  }
  return undefined;
}
