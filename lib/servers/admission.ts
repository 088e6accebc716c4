// Which writes a webhook is asked about, and so refuses while it fails.
import { requestFailure } from '../kube/errors.js';
import { NAME_LABEL, NAMESPACES } from '../kube/resources/core.js';
import { memoize, oncePer } from '../util/memo.js';
import { type Labels, matchesSelector } from '../util/selector.js';
import type { Caller } from './caller.js';
import { type Admission, toSelector } from './kinds.js';
import type { ClusterView } from './view.js';

export interface ApiWrite {
  readonly group: string;
  readonly resources: readonly string[];
  readonly operations: readonly string[];
  /** Undefined for what is in none. */
  readonly namespace: string | undefined;
  readonly labels: Labels;
}

/** `*` is every resource and no subresource. */
function isAbout(pattern: string, resource: string): boolean {
  const [[name, part = ''], [wanted, wantedPart = '']] = [pattern.split('/'), resource.split('/')];
  return ['*', wanted].includes(name) && ['*', wantedPart].includes(part);
}

function hasRuleFor({ rules }: Admission, write: ApiWrite): boolean {
  const { group, operations, resources, namespace } = write;
  return rules.some(
    (rule) =>
      (rule.scope ?? '*') !== (namespace === undefined ? 'Namespaced' : 'Cluster') &&
      rule.apiGroups.some((each) => ['*', group].includes(each)) &&
      rule.operations.some((each) => ['*', ...operations].includes(each)) &&
      rule.resources.some((each) => resources.some((resource) => isAbout(each, resource))),
  );
}

/** Where a namespace may not be read, the one label that every namespace has is all that is known. */
const namespaceLabels = oncePer(({ api }: ClusterView) =>
  memoize(Infinity, async (name): Promise<Labels> => {
    const found = await api
      .get(NAMESPACES, { name })
      .catch((error: unknown) => void requestFailure(error));
    return { [NAME_LABEL]: name, ...found?.metadata.labels };
  }),
);

/** Its `matchConditions` may yet leave that write out. */
export async function failsClosedOn(
  view: ClusterView,
  { admission }: Caller,
  write: ApiWrite,
): Promise<boolean> {
  if (!admission || admission.failurePolicy === 'Ignore' || !hasRuleFor(admission, write))
    return false;
  const { namespace, labels } = write;
  return (
    matchesSelector(toSelector(admission.objectSelector), labels) &&
    (namespace === undefined ||
      matchesSelector(
        toSelector(admission.namespaceSelector),
        await namespaceLabels(view)(namespace),
      ))
  );
}

/** Whether this error says that the API server could not call it. */
export function isBlamedBy(message: string, { webhook }: Caller): boolean {
  return webhook !== undefined && message.includes(`failed calling webhook "${webhook}"`);
}
