import type { Action, Result } from '../job/result.js';
import { timestamp } from '../util/time.js';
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
  // JSON.stringify leaves these as they are, and a terminal would obey them.
  const json = JSON.stringify({ results: published }, null, 2).replace(
    /[\x7f-\x9f\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
  return `${json}\n`;
}
