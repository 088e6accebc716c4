// The ways to let a write past a webhook that fails closed, and to take each back exactly.

import { z } from 'zod';
import type { PatchOperation } from '../../../kube/api.js';
import { NAME_LABEL } from '../../../kube/resources/core.js';

export const entrySchema = z.object({
  name: z.string(),
  failurePolicy: z.string().optional(),
  matchConditions: z.array(z.object({ name: z.string() })).optional(),
  namespaceSelector: z
    .object({
      matchExpressions: z.array(z.object({ values: z.array(z.string()).optional() })).optional(),
    })
    .optional(),
});
export type Entry = z.infer<typeof entrySchema>;

/** The writes that have to get through. */
export interface Passage {
  /** Tells one certificate's gap from another's. */
  readonly id: string;
  readonly namespace: string;
  /** In CEL, which of that namespace's requests they are. */
  readonly matches: string;
}

interface Way {
  /** Completes "let … past". Undefined: no more than was asked for. */
  readonly admits: string | undefined;
  /** The field of the entry that it changes. */
  readonly field: string;
  /** Paths start at the webhook's entry. */
  open(entry: Entry, passage: Passage): PatchOperation[];
  /** Nothing, if the entry does not have this gap. */
  close(entry: Entry, id: string): PatchOperation[];
}

function append(
  path: string,
  list: readonly unknown[] | undefined,
  value: unknown,
): PatchOperation[] {
  return [list ? { op: 'add', path: `${path}/-`, value } : { op: 'add', path, value: [value] }];
}

function remove(path: string, index = -1): PatchOperation[] {
  return index < 0 ? [] : [{ op: 'remove', path: `${path}/${index}` }];
}

/** No namespace can have this name. It tells our exclusion from the owner's own. */
const signatureOf = (id: string): string => id.replace('/', '_');
const exclusionOf = ({ id, namespace }: Passage): object => ({
  key: NAME_LABEL,
  operator: 'NotIn',
  values: [namespace, signatureOf(id)],
});

/** The narrowest first. */
export const WAYS = {
  condition: {
    admits: undefined,
    field: 'matchConditions',
    open({ matchConditions }, { id, namespace, matches }) {
      const expression = `!(has(request.namespace) && request.namespace == ${JSON.stringify(namespace)} && ${matches})`;
      return append('/matchConditions', matchConditions, { name: id, expression });
    },
    close: ({ matchConditions }, id) =>
      remove(
        '/matchConditions',
        matchConditions?.findIndex(({ name }) => name === id),
      ),
  },
  namespace: {
    admits: "every request in the Secret's namespace",
    field: 'namespaceSelector',
    open: ({ namespaceSelector }, passage) =>
      append(
        '/namespaceSelector/matchExpressions',
        namespaceSelector?.matchExpressions,
        exclusionOf(passage),
      ),
    close: ({ namespaceSelector }, id) =>
      remove(
        '/namespaceSelector/matchExpressions',
        namespaceSelector?.matchExpressions?.findIndex(({ values }) =>
          values?.includes(signatureOf(id)),
        ),
      ),
  },
  policy: {
    admits: 'every request that it fails to answer',
    field: 'failurePolicy',
    open: () => [{ op: 'add', path: '/failurePolicy', value: 'Ignore' }],
    close: ({ failurePolicy }) =>
      failurePolicy === 'Ignore' ? [{ op: 'add', path: '/failurePolicy', value: 'Fail' }] : [],
  },
} satisfies Record<string, Way>;

export type WayName = keyof typeof WAYS;
