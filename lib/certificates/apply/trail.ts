// What an audit asks of a write: who asked for it, and whose work it undid.

import type { Action } from '../../job/result.js';
import { writtenBy } from '../record/record.js';
import type { Snapshot } from '../plan/snapshot.js';
import type { Step } from '../plan/step.js';

/** A request stays in the record until it is done, so a later run's steps carry its ID too. */
function requestBehind(step: Step, { record }: Snapshot): string | undefined {
  const known = ['record' in step ? step.record : undefined, record];
  return known.find((each) => each?.requested)?.requestIds.at(-1);
}

function writerUndone(step: Step, object: string): string | undefined {
  if (!('write' in step) || !step.write.undone) return undefined;
  const update = 'updates' in step && step.updates.find(({ caller }) => caller.object === object);
  const { by, guessed } = update ? writtenBy(update.caller.writer) : step.write;
  return guessed || !(update || object === step.write.object) ? undefined : by;
}

export function withTrail(action: Action, step: Step, snapshot: Snapshot): Action {
  const requestId = requestBehind(step, snapshot);
  const undoneWriter = writerUndone(step, action.object);
  return { ...action, ...(requestId && { requestId }), ...(undoneWriter && { undoneWriter }) };
}
