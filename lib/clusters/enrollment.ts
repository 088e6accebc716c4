// What `enroll` notes in the kubeconfig that it stores, as an extension of the context.

import { z } from 'zod';
import type { Entry } from '../kube/auth/kubeconfig.js';

export const ENROLLMENT = 'certrotor/enrollment';

const enrollment = z.object({
  /** The cluster's name, which a Secret or a file may not be able to bear. */
  cluster: z.string().min(1),
  /** Its UID tells this cluster from any other, whatever their addresses. */
  account: z.object({ namespace: z.string(), name: z.string(), uid: z.string() }),
  /** The cluster holds this very credential, and is reached at the hub's address. */
  isHub: z.boolean().default(false),
  /** In a file. A Secret has labels of its own. */
  labels: z.record(z.string(), z.string()).default({}),
});
export type Enrollment = z.infer<typeof enrollment>;

const extensions = z.object({
  extensions: z.array(z.object({ name: z.unknown(), extension: z.unknown() })).catch([]),
});

/** Undefined for a context that `enroll` did not write. Throws `BadCredentials`. */
export function enrollmentIn(context: Entry): Enrollment | undefined {
  const ours = context.read(extensions).extensions.find(({ name }) => name === ENROLLMENT);
  return enrollment.safeParse(ours?.extension).data;
}
