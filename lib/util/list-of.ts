const LONGEST = 600;

/** A name from a cluster, fit for a sentence. Any valid one is shorter than the cut. */
export function brief(text: string): string {
  const line = text.slice(0, LONGEST).replace(/\s/g, ' ');
  return text.length > LONGEST ? `${line}…` : line;
}

/** The first few for a message, each once: `a, b and 3 more`. */
export function listOf(items: readonly string[], shown = 4): string {
  const distinct = [...new Set(items)];
  const more = distinct.length - shown;
  return distinct.slice(0, shown).map(brief).join(', ') + (more > 0 ? ` and ${more} more` : '');
}
