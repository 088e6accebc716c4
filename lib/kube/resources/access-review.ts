import type { V1SelfSubjectAccessReview } from '@kubernetes/client-node';
import { z } from 'zod';
import type { KubeApi, Model, Resource } from '../api.js';

export interface AccessQuestion {
  readonly verb: string;
  readonly group: string;
  readonly resource: string;
  readonly namespace?: string;
  readonly name?: string;
}

const REVIEWS: Resource<{ status: { allowed: boolean } }> = {
  kind: 'SelfSubjectAccessReview',
  apiVersion: 'authorization.k8s.io/v1',
  plural: 'selfsubjectaccessreviews',
  isReview: true,
  schema: z.object({ status: z.object({ allowed: z.boolean() }) }),
};

/**
 * Stores nothing, and every signed-in user may ask. A rules review would take fewer requests, but
 * it knows nothing of what a webhook authorizer, such as that of EKS, grants or denies.
 */
export async function isAllowed(api: KubeApi, question: AccessQuestion): Promise<boolean> {
  // To the authorizer, a namespace lies within itself.
  const namespace = question.resource === 'namespaces' ? question.name : question.namespace;
  const review = {
    spec: { resourceAttributes: { ...question, namespace } },
  } satisfies Model<V1SelfSubjectAccessReview>;
  return (await api.create(REVIEWS, {}, review)).status.allowed;
}
