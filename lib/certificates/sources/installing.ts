// An installer makes its objects one by one, and each is an event. What the first of them lacks is
// no fault yet. A sweep takes things as they are.
import type { ResultReason } from '../../job/reasons.js';
import type { Result } from '../../job/result.js';
import { callersIn } from '../../servers/inventory.js';
import { SECOND } from '../../util/time.js';
import { namespaceIn } from './names.js';
import type { Created, SourceRun } from './source.js';

const INSTALL = 30 * SECOND;
const LACKING: readonly ResultReason[] = [
  'IssuerUnavailable',
  'InjectionSourceMissing',
  'CABundleMissing',
  'ServiceMissing',
  'Unavailable',
];

/** `Starting`, for what is missing in a namespace that has just got a caller or one of `others`. */
export async function whileInstalling(
  { view, focus }: SourceRun,
  results: readonly Result[],
  others: readonly Created[],
): Promise<Result[]> {
  const isLacking = ({ state, reason }: Result): boolean =>
    state === 'Broken' && LACKING.includes(reason);
  if (focus?.kind !== 'discovery' || !results.some(isLacking)) return [...results];
  const callers = callersIn(await view.inventory()).map(({ service, source }): Created => ({
    ...source.metadata,
    namespace: service?.namespace,
  }));
  const installing = [...callers, ...others]
    .filter(({ creationTimestamp }) => view.now() - Date.parse(creationTimestamp ?? '') < INSTALL)
    .flatMap(({ namespace }) => namespace ?? []);
  return results.map((result) =>
    isLacking(result) && installing.includes(result.namespace ?? namespaceIn(result.name) ?? '')
      ? {
          ...result,
          state: 'Unknown',
          reason: 'Starting',
          message: `It is still being installed. ${result.message}`,
        }
      : result,
  );
}
