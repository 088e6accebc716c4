/**
 * Shares one run among callers that come together, yet gives each the result of a run that began
 * after its call: at most one is under way, and one more is waiting.
 */
export function latest<T>(work: () => Promise<T>): () => Promise<T> {
  let previous: Promise<unknown> = Promise.resolve();
  let waiting: Promise<T> | undefined;
  return () => {
    waiting ??= previous.then(() => {
      waiting = undefined;
      return work();
    });
    previous = waiting.catch(() => undefined);
    return waiting;
  };
}
