import type { Action, Result } from '../job/result.js';
import { timestamp } from '../util/time.js';
import { formatData } from './data.js';
import { holdingsJson } from './holdings.js';
import { worstFirst } from './summary.js';

/** Fields are picked one by one: whatever is printed here is a public interface. */
export function formatJson(results: readonly Result[], format?: 'json' | 'yaml'): string {
  const published = worstFirst(results).map((result) => ({
    cluster: result.cluster,
    kind: result.kind,
    name: result.name,
    discovered: result.discovered,
    state: result.state,
    reason: result.reason,
    message: result.message,
    warnings: result.warnings,
    notAfter: result.notAfter === undefined ? null : timestamp(result.notAfter),
    resumeAt: result.resumeAt === undefined ? undefined : timestamp(result.resumeAt),
    heldUntil: result.heldUntil === undefined ? undefined : timestamp(result.heldUntil),
    ...holdingsJson(result),
    actions: result.actions.map(actionJson),
  }));
  return formatData({ results: published }, format);
}

export function actionJson({
  verb,
  object,
  reason,
  message,
  requestId,
  undoneWriter,
}: Action): object {
  return { verb, object, reason, message, requestId, undoneWriter };
}
