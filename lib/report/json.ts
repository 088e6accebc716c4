import type { Action, Result } from '../job/result.js';
import { timestamp } from '../util/time.js';
import { escaped } from '../util/words.js';
import { holdingsJson } from './holdings.js';
import { worstFirst } from './summary.js';

/** Fields are picked one by one: whatever is printed here is a public interface. */
export function formatJson(results: readonly Result[]): string {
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
  return resultsJson(published);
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

export function resultsJson(published: readonly object[]): string {
  // JSON.stringify leaves some characters as they are that a terminal would obey.
  return `${escaped(JSON.stringify({ results: published }, null, 2))}\n`;
}
